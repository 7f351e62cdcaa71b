"""What a plain rule that trades a score would earn, and what it could afford to pay."""

import math
from typing import NamedTuple

import numpy as np

from qtcore.evaluation.signal.correlation import ROUNDING, Score
from qtcore.evaluation.signal.returns import Returns, trailing_sum

BASIS_POINT = 1e-4


class LongShort(NamedTuple):
    """`turnover` is the value traded in a bar over the mean gross exposure.

    `break_even_bps` is the cost of trading that would take the whole profit, and
    `break_even_error` is its standard error.
    """

    turnover: float
    break_even_bps: float
    break_even_error: float


def trade_long_short(score: Score, returns: Returns, bars: int, direction: float) -> LongShort:
    """Take a position in proportion to each score, in the sign of `direction`, for `bars` bars.

    With enough tickers, equal amounts of all members hedge the net position.
    """
    held = trailing_sum(score.values, bars) * returns.in_universe
    if returns.cross_sectional:
        members = np.maximum(returns.in_universe.sum(axis=1, keepdims=True), 1)
        held -= returns.in_universe * (held.sum(axis=1, keepdims=True) / members)
    gross = np.abs(held).sum()
    if math.isnan(direction) or gross <= ROUNDING * np.abs(score.values).sum():
        return LongShort(math.nan, math.nan, math.nan)
    traded = np.abs(held[0]).sum() + np.abs(held[1:] - held[:-1]).sum()
    profits = np.nansum(held * returns.excess, axis=1) * math.copysign(1, direction)
    return LongShort(
        float(traded / gross),
        float(profits.sum() / traded / BASIS_POINT),
        float(np.linalg.norm(profits) / traded / BASIS_POINT),
    )
