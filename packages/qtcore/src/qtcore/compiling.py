"""Numba's decorators, with the options that all of Primo's compiled loops share."""

import numba

kernel = numba.njit(cache=True, error_model="numpy")
inlined = numba.njit(inline="always", error_model="numpy")
