"""How a ticker has traded lately. Row k of each result uses the bars up to k alone."""

import bottleneck
import numpy as np
import pandas as pd

from qtcore.arrays import Flags, Floats

TRAILING_BARS = 20
# As in FinRL, turbulence is measured against the past year.
TURBULENCE_BARS = 252
# Beyond so many tickers, its covariance is renewed each month, and not at every bar.
RENEWED_DAILY, MONTH = 50, 21


def trailing_median(values: Floats) -> Floats:
    """The median (T, N) of the last 20 bars that have a value, carried over longer gaps."""
    window = min(TRAILING_BARS, len(values))
    return bottleneck.push(bottleneck.move_median(values, window, min_count=1, axis=0), axis=0)


def trailing_volatility(close: Floats) -> Floats:
    """The standard deviation (T, N) of the returns of the last 20 bars."""
    closes = pd.DataFrame(close)
    returns = closes / closes.ffill().shift() - 1
    return returns.rolling(TRAILING_BARS, min_periods=2).std().ffill().to_numpy()


def turbulence(close: Floats, included: Flags) -> Floats:
    """Kritzman and Li's index (T,): the squared Mahalanobis distance of each bar's returns.

    It is measured against the year before, among the `included` (T, N) tickers that have that
    whole year. It is NaN until there is one.
    """
    returns = close[1:] / close[:-1] - 1
    index = np.full(len(close), np.nan)
    every = 1 if close.shape[1] <= RENEWED_DAILY else MONTH
    for row in range(TURBULENCE_BARS, len(returns), every):
        past = returns[row - TURBULENCE_BARS : row]
        usable = np.isfinite(past).all(axis=0) & included[row + 1]
        if usable.any():
            mean = past[:, usable].mean(axis=0)
            whitening = np.linalg.pinv(past[:, usable] - mean, rtol=1e-8)
            distances = (returns[row : row + every, usable] - mean) @ whitening
            index[row + 1 : row + 1 + every] = (TURBULENCE_BARS - 1) * (distances**2).sum(axis=1)
    return index
