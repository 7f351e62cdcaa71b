"""Measures of a series of returns."""

import numpy as np

from qtcore.arrays import Floats


def sharpe_ratio(returns: Floats, periods_per_year: float) -> Floats:
    """Annualised, over the last axis. A flat account's is 0."""
    mean, spread = returns.mean(axis=-1), returns.std(axis=-1, ddof=1)
    return (
        np.divide(mean, spread, out=np.zeros_like(mean), where=spread > 0) * periods_per_year**0.5
    )
