"""Numba's decorators, with the options that all of Primo's compiled loops share."""

import numba

kernel = numba.njit(cache=True, error_model="numpy")
# Its sums may be taken in any order, so that they vectorise. NaN still spreads.
vectorised = numba.njit(cache=True, error_model="numpy", fastmath={"contract", "reassoc"})
inlined = numba.njit(inline="always", error_model="numpy")
