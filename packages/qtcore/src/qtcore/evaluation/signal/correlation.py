"""The pooled correlation of a score with later returns, and its standard error."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtri, stdtr

from qtcore.arrays import Flags, Floats
from qtcore.evaluation.signal.returns import trailing_sum
from qtcore.evaluation.statistics import LEVEL, MIN_BARS, POWER

OUTLYING_SHARE = 0.001
# With fewer tickers than this, a standard error cannot be clustered by ticker.
ENOUGH_TICKERS = 20
ROUNDING = 1e-7


class Score(NamedTuple):
    """A feature made ready for testing: `values` (T, N) are centred, and 0 unless `observed`."""

    values: Floats
    observed: Flags

    @classmethod
    def of(cls, raw: Floats, counted: Flags) -> Self:
        """Winsorise `raw`, which is NaN without a score, and centre it.

        The centre is the mean so far. The mean of the whole sample would tell a slow feature
        where it is going, and so would predict returns where the feature follows the price.
        """
        observed = counted & np.isfinite(raw)
        values = np.zeros(raw.shape)
        given: Floats = raw[observed].astype(np.float64)
        if len(given) and given.min() < given.max():
            # Starting from the first score keeps the sums exact for a feature with a large level.
            given = _winsorised(given)
            values[observed] = given - given[0]
            counts = np.maximum(observed.sum(axis=1).cumsum(), 1)
            values -= observed * (values.sum(axis=1).cumsum() / counts)[:, None]
        return cls(values, observed)

    def less(self, controls: Floats) -> Self:
        """What a pooled regression on `controls` (C, T, N) leaves of this score."""
        known = controls[:, self.observed]
        slopes = np.linalg.lstsq(known @ known.T, known @ self.values[self.observed])[0]
        left = (self.values - np.tensordot(slopes, controls, 1)) * self.observed
        explained = np.vdot(left, left) < ROUNDING * np.vdot(self.values, self.values)
        return type(self)(left * (not explained), self.observed)

    def delayed(self, bars: int) -> Self:
        """This score as if it arrived so many bars later."""
        padding, length = [(bars, 0), (0, 0)], len(self.values)
        return type(self)(
            np.pad(self.values, padding)[:length], np.pad(self.observed, padding)[:length]
        )


class Target(NamedTuple):
    """Scaled returns over `bars` bars, prepared once for any number of scores. Each is (T, N)."""

    each_bar: Floats  # 0 where there is none
    squares: Floats  # of the sum over `bars` bars
    known: Flags
    bars: int

    @classmethod
    def of(cls, scaled: Floats, bars: int = 1) -> Self:
        each_bar = np.nan_to_num(scaled)
        return cls(each_bar, trailing_sum(each_bar[::-1], bars)[::-1] ** 2, ~np.isnan(scaled), bars)

    def take(self, index: Any) -> Self:
        return type(self)(self.each_bar[index], self.squares[index], self.known[index], self.bars)


class Estimate(NamedTuple):
    """A correlation and its standard error, from so many observations and bars with a score."""

    value: float
    error: float
    observations: int
    bars: int

    @property
    def t_statistic(self) -> float:
        return self.value / self.error

    @property
    def p_value(self) -> float:
        """Two-sided, and NaN if no test could be made."""
        return float(2 * stdtr(self.bars - 1, -abs(self.t_statistic)))

    def detectable(self, tests: int = 1) -> float:
        """The smallest true correlation that is found four times in five, among so many tests."""
        return float(ndtri(1 - LEVEL / 2 / tests) + ndtri(POWER)) * self.error


def correlate(score: Score, target: Target) -> Estimate:
    """Correlate a score with the returns that start in its bar, over all tickers and bars.

    The sum of each score times its next returns is also the sum of each return times the scores
    before it (Hodrick, 1992). In that form the bars' terms are uncorrelated if the score predicts
    nothing, however slow it is and however the horizons overlap. Summing each bar over its
    tickers first allows for whatever they share.
    """
    used = score.observed & target.known
    observations, bars = int(used.sum()), int(used.any(axis=1).sum())
    values = score.values * used
    weights = np.einsum("tn,tn->n", values, values)
    scale = math.sqrt(weights.sum() * target.squares.sum(where=used))
    if not scale:
        return Estimate(math.nan, math.nan, observations, bars)
    terms = trailing_sum(values, target.bars) * target.each_bar / scale
    by_bar, by_ticker = terms.sum(axis=1), terms.sum(axis=0)
    value, variance = float(by_bar.sum()), float(by_bar @ by_bar)
    if (tickers := np.count_nonzero(weights)) >= ENOUGH_TICKERS:
        # Tickers differ in their mean returns, which a slow score can match by chance. So take the
        # largest of the variances from clustering by bar, by ticker and both ways.
        unexpected = by_ticker - value * weights / weights.sum()
        of_tickers = float(unexpected @ unexpected) * tickers / (tickers - 1)
        variance = max(variance, of_tickers, variance + of_tickers - float(np.vdot(terms, terms)))
    testable = bars >= MIN_BARS and math.sqrt(variance) > ROUNDING
    return Estimate(value, math.sqrt(variance) if testable else math.nan, observations, bars)


def compare_scores(ours: Score, theirs: Score, target: Target) -> tuple[float, float, Estimate]:
    """Two scores' correlations where both are observed, and by how much the first is stronger."""
    shared = ours.observed & theirs.observed & target.known
    sides = [Score(side.values * shared, shared) for side in (ours, theirs)]
    first, second = (correlate(side, target).value for side in sides)
    if math.isnan(first + second):
        return first, second, Estimate(math.nan, math.nan, int(shared.sum()), 0)
    # Each takes the sign of its own correlation, so that only their strengths are compared.
    a, b = (
        math.copysign(1, own) * side.values / np.linalg.norm(side.values)
        for side, own in zip(sides, (first, second), strict=True)
    )
    size = float(np.linalg.norm(a - b))
    gap = correlate(Score((a - b) * (size > ROUNDING), shared), target)
    return first, second, gap._replace(value=abs(first) - abs(second), error=gap.error * size)


def _winsorised(values: Floats) -> Floats:
    """Clip values that lie far beyond all but a few others, such as -999 for "missing"."""
    # Zeros are left out, or the scores of rare news would all be outliers.
    others = values[values != 0]
    few = math.ceil(OUTLYING_SHARE * len(others))
    if len(others) < MIN_BARS:
        return values
    low, high = np.partition(others, [few, -1 - few])[[few, -1 - few]]
    if len(others) < len(values):
        low, high = min(low, 0), max(high, 0)
    return values.clip(2 * low - high, 2 * high - low) if low < high else values
