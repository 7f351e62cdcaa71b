"""Tests of the difference between two strategies, and of one Sharpe ratio."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from qtcore.arrays import Floats, Integers
from qtcore.errors import InputError
from qtcore.evaluation.metrics import FLAT, Rate, excess_returns, sharpe_ratio

LEVEL = 0.05
POWER = 0.8
RESAMPLES = 2_000
# With fewer bars a bootstrap has too little to draw from, and no difference is declared.
MIN_BARS = 20
# Longer series are resampled in runs of neighbouring bars, which bounds time and memory.
MAX_RUNS = 1_000
SAME_SHARPE = 1e-9


class Sharpes(NamedTuple):
    """Each seed's Sharpe ratio as `observed` (S,), and on `resampled` bars (RESAMPLES, S).

    All series of one length are resampled on the same bars, which pairs their comparison.
    """

    observed: Floats
    resampled: Floats
    bars: int


class Difference(NamedTuple):
    """A difference between two Sharpe ratios, with its confidence interval.

    Attributes
    ----------
    estimate
        The difference in annualised Sharpe ratio, averaged over seeds.
    low
        The lower end of the 95% confidence interval.
    high
        The upper end of that interval.
    p_value
        The two-sided p-value, without a correction for multiple comparisons.
    days_error
        The part of the standard error that comes from the sample of days.
    seeds_error
        The part that comes from the variance between seeds. The squares of the two parts add up.
    """

    estimate: float
    low: float
    high: float
    p_value: float
    days_error: float
    seeds_error: float


class Significance(NamedTuple):
    """The result of a hypothesis test.

    Attributes
    ----------
    statistic
        The test statistic.
    p_value
        Its two-sided p-value.
    """

    statistic: float
    p_value: float


def compare_sharpes(
    returns: Floats, against: Floats, periods_per_year: float, risk_free: Rate = 0.0
) -> Difference:
    """Test whether two strategies' Sharpe ratios differ.

    Both are resampled on the same bars by a circular block bootstrap. Welch's t-test then combines
    that sampling error with the variance between seeds.

    Parameters
    ----------
    returns, against
        Simple returns of the same T bars, shaped (T,) or (seeds, T). NaN is refused.
    periods_per_year
        The number of bars in a year, such as 252.
    risk_free
        The yearly risk-free rate as a fraction, either one number or one for each bar.

    Returns
    -------
    Difference
        The Sharpe ratio of `returns` minus that of `against`. With fewer than 20 bars the interval
        is infinite, and the p-value is 1.

    Examples
    --------
    >>> returns = np.random.default_rng(0).normal(0, 0.01, (6, 500))
    >>> difference = qtcore.compare_sharpes(returns[:5], returns[5], 252)
    """
    ours, theirs = (
        resample_sharpes(side, periods_per_year, np.asarray(risk_free))
        for side in _paired(returns=returns, against=against)
    )
    return sharpe_difference(ours, theirs)


def _paired(**series: ArrayLike) -> list[Floats]:
    """The series as arrays of one length. A NaN would pass for a Sharpe ratio of 0."""
    arrays = {name: np.atleast_1d(np.asarray(one, np.float64)) for name, one in series.items()}
    for name, values in arrays.items():
        if missing := np.count_nonzero(~np.isfinite(values)):
            raise InputError(
                f"`{name}` has {missing:,} missing or infinite value(s). Drop those bars, such as "
                "the first one after pct_change()."
            )
    lengths = {name: values.shape[-1] for name, values in arrays.items()}
    if len(set(lengths.values())) > 1:
        found = " and ".join(f"`{name}` has {bars:,}" for name, bars in lengths.items())
        raise InputError(f"The series must cover the same bars on their last axis, but {found}.")
    return list(arrays.values())


def resample_sharpes(returns: Floats, periods_per_year: float, risk_free: Rate = 0.0) -> Sharpes:
    """Circular block bootstrap of the Sharpe ratio of `returns`, shaped (T,) or (seeds, T)."""
    returns = np.atleast_2d(np.asarray(returns, np.float64))
    bars = returns.shape[1]
    starts, counts = _resampling(bars)
    excess = excess_returns(returns, periods_per_year, risk_free)
    excess *= returns.std(axis=1, keepdims=True) > FLAT  # a flat account's ratio is 0
    powers = np.vstack([np.ones(bars), excess, excess**2])
    sums = counts @ np.add.reduceat(powers, starts, axis=1).T
    mean, mean_square = np.hsplit(sums[:, 1:] / sums[:, :1], 2)
    variance = (mean_square - mean**2) * bars / (bars - 1)
    moves = variance > FLAT * mean_square + FLAT**2
    resampled = np.where(moves, mean * np.sqrt(periods_per_year / np.where(moves, variance, 1)), 0)
    return Sharpes(sharpe_ratio(returns, periods_per_year, risk_free), resampled, bars)


def sharpe_difference(ours: Sharpes, theirs: Sharpes) -> Difference:
    """Welch's t-test, on the bootstrap's variance over days plus the variance over seeds."""
    if ours.bars != theirs.bars:
        raise ValueError(f"Returns of {ours.bars} and {theirs.bars} bars cannot be paired.")
    estimate = float(ours.observed.mean() - theirs.observed.mean())
    if ours.bars < MIN_BARS:
        return Difference(estimate, -math.inf, math.inf, 1.0, math.inf, 0.0)

    blocks = ours.bars / _block_length(ours.bars)
    resampled = ours.resampled.mean(axis=1) - theirs.resampled.mean(axis=1)
    days = float(resampled.var()) * blocks / (blocks - 1)
    seeds, welch_terms = 0.0, days**2 / (blocks - 1)
    for side in (ours, theirs):
        if (count := len(side.observed)) > 1:
            between = side.observed.var(ddof=1) / count
            # Seeds also differ by their own sampling error, which `days` has counted already.
            own_error = (side.resampled - side.resampled.mean(axis=0)).var(axis=1, ddof=1).mean()
            seeds += max(between - own_error / count, 0.0)
            welch_terms += between**2 / (count - 1)

    error = math.sqrt(days + seeds)
    if error < SAME_SHARPE:
        return Difference(estimate, estimate, estimate, 1.0, 0.0, 0.0)
    freedom = max(error**4 / welch_terms, 1.0)
    margin = float(stdtrit(freedom, 1 - LEVEL / 2)) * error
    p_value = float(2 * stdtr(freedom, -abs(estimate) / error))
    return Difference(
        estimate, estimate - margin, estimate + margin, p_value, days**0.5, seeds**0.5
    )


def holm(p_values: ArrayLike) -> Floats:
    """P-values at which the chance of any false alarm among them is no more than the level."""
    # statsmodels' version collects garbage on each call, which takes long once torch is loaded.
    raw = np.asarray(p_values, np.float64)
    order = raw.argsort()
    stepped = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1))
    return np.minimum(stepped, 1)[order.argsort()]


def evidence_needed(estimate: float, error: float, comparisons: int = 1) -> float:
    """How many times the data it takes to show a true difference of `estimate`, 4 times in 5."""
    if abs(estimate) < SAME_SHARPE:
        return math.inf
    return float((ndtri(1 - LEVEL / 2 / comparisons) + ndtri(POWER)) * error / estimate) ** 2


def diebold_mariano(loss: Floats, other_loss: Floats, horizon: int = 1) -> Significance:
    """Test whether two series of losses have the same mean.

    This is the Diebold-Mariano test, with the small-sample correction of Harvey, Leybourne and
    Newbold (1997).

    Parameters
    ----------
    loss, other_loss
        The losses of the same T bars, shaped (T,). NaN is refused.
    horizon
        The forecast horizon in bars. Autocovariances up to one lag fewer are included.

    Returns
    -------
    Significance
        The statistic is negative when `loss` is the smaller. If the differences do not vary, it is
        0 and the p-value is 1.
    """
    gap = np.subtract(*_paired(loss=loss, other_loss=other_loss))
    bars, centred = len(gap), gap - gap.mean()
    covariances = [centred[lag:] @ centred[: bars - lag] / bars for lag in range(horizon)]
    variance = (covariances[0] + 2 * sum(covariances[1:])) / bars
    if variance <= FLAT**2:
        return Significance(0.0, 1.0)
    correction = (bars + 1 - 2 * horizon + horizon * (horizon - 1) / bars) / bars
    statistic = float(gap.mean() * math.sqrt(correction / variance))
    return Significance(statistic, float(2 * stdtr(bars - 1, -abs(statistic))))


def deflated_sharpe(
    returns: Floats,
    periods_per_year: float,
    trial_sharpes: Sequence[float] = (),
    risk_free: Rate = 0.0,
) -> float:
    """Compute the deflated Sharpe ratio of Bailey and López de Prado (2014).

    Parameters
    ----------
    returns
        Simple returns, shaped (T,). NaN is refused.
    periods_per_year
        The number of bars in a year, such as 252.
    trial_sharpes
        The annualised Sharpe ratio of every setting that was tried. With fewer than two, the ratio
        to beat is 0.
    risk_free
        The yearly risk-free rate as a fraction, either one number or one for each bar.

    Returns
    -------
    float
        The confidence, from 0 to 1, that the true Sharpe ratio exceeds the expected best of that
        many trials without skill. It is 0 for returns that do not vary.
    """
    [returns], rates = _paired(returns=returns), np.asarray(risk_free)
    if returns.std() <= FLAT:
        return 0.0
    sharpe = float(sharpe_ratio(returns, periods_per_year, rates)) / periods_per_year**0.5
    standard = (returns - returns.mean()) / returns.std()
    skew, kurtosis = np.mean(standard**3), np.mean(standard**4)
    variance = max(1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2, FLAT) / (len(returns) - 1)
    hurdle = luckiest_sharpe(trial_sharpes) / periods_per_year**0.5
    return float(ndtr((sharpe - hurdle) / math.sqrt(variance)))


def luckiest_sharpe(trial_sharpes: Sequence[float]) -> float:
    """The expected best of as many trials without skill, with the same variance."""
    if (trials := len(trial_sharpes)) < 2:
        return 0.0
    gamma = np.euler_gamma
    best = (1 - gamma) * ndtri(1 - 1 / trials) + gamma * ndtri(1 - 1 / (trials * math.e))
    return float(np.std(trial_sharpes, ddof=1) * best)


def _block_length(bars: int) -> int:
    """About the cube root of the length, in whole runs."""
    run = math.ceil(bars / MAX_RUNS)
    return run * max(round(bars ** (1 / 3) / run), 1)


@lru_cache(maxsize=2)
def _resampling(bars: int) -> tuple[Integers, Floats]:
    """The first bar of each run, and how often each resample draws each run."""
    from arch.bootstrap import CircularBlockBootstrap  # it takes over a second to import

    run = math.ceil(bars / MAX_RUNS)
    starts = np.arange(0, bars, run)
    bootstrap = CircularBlockBootstrap(_block_length(bars) // run, starts, seed=0)
    draws = (bootstrap.update_indices() for _ in range(RESAMPLES))
    return starts, np.array([np.bincount(drawn, minlength=len(starts)) for drawn in draws], float)
