"""Columns that know the future: they predict returns better than any honest signal can."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtri

from qtcore.arrays import Flags, Floats
from qtcore.evaluation.signal.correlation import Score, Target, correlate
from qtcore.evaluation.signal.ranks import centred_ranks
from qtcore.evaluation.signal.returns import Returns, shifted, trailing_sum
from qtcore.evaluation.statistics import MIN_BARS

# A correlation is a leak if it reaches IMPLAUSIBLE, and sampling error cannot have lifted it from
# GENEROUS. Trading on that every day in one ticker would already earn a Sharpe ratio above 2.
IMPLAUSIBLE, IMPLAUSIBLE_POOLED = 1 / 3, 0.2
GENEROUS = 0.15
FALSE_ALARMS = 0.005  # for each of the two searches
SPANS = (1, 5, 21, 63)  # sessions
# Each bar of a quarter is also tried alone, since the changes of a future price match one bar.
SINGLE_BARS = 65
SPANS_IN_A_SAMPLE = 10
# More values than this add nothing to the search for so large a correlation.
POOLED_AT_MOST = 100_000


class Leak(NamedTuple):
    """A rank correlation with the return over `bars` bars, which start `ahead` after the fill.

    `ticker` is a column of the arrays, or None for all of them pooled.
    """

    name: str
    ticker: int | None
    of_changes: bool
    ahead: int
    bars: int
    correlation: float
    observations: int


def find_leaks(
    columns: Mapping[str, Floats], returns: Returns, recent: Flags, bars_per_session: int = 1
) -> list[Leak]:
    """Test the levels and the changes of each column, ticker by ticker and pooled.

    Parameters
    ----------
    columns
        What each decision sees, shaped (T, N) like the returns. 0 and NaN may stand for nothing.
    returns
        The returns, and the universe whose members count.
    recent
        The rows (T,) of the test period. They are also tested alone, since a leak in a part of a
        file would be diluted in the whole.
    bars_per_session
        More than 1 for intraday bars.

    Returns
    -------
    Each ticker's strongest leak, and the strongest pooled leak of each column that has no other.
    """
    if not columns:
        return []
    spans = sorted({1, *(sessions * bars_per_session for sessions in SPANS)})
    levels = np.where(returns.in_universe, np.stack(list(columns.values())), np.float32("nan"))
    changes = np.stack([_changes(level) for level in levels])
    names = list(columns)
    leaks = list(_by_ticker(names, levels, changes, returns, recent, spans[1:]))
    unfound = set(names) - {leak.name for leak in leaks}
    if returns.cross_sectional:
        targets = [Target.of(returns.scaled, bars) for bars in spans]
        errors = -ndtri(FALSE_ALARMS / 2 / (len(names) * 4 * len(targets)))
        for name, level, change in zip(names, levels, changes, strict=True):
            found = _pooled(name, level, change, targets, recent, errors) if name in unfound else []
            leaks += sorted(found, key=lambda leak: -abs(leak.correlation))[:1]
    return leaks


def _changes(level: Floats) -> Floats:
    """Each new value less the one before it, and NaN in bars that bring no new value."""
    new = np.isfinite(level) & (level != 0) & (level != shifted(level, 1))
    latest = np.maximum.accumulate(np.where(new, np.arange(len(level))[:, None], 0), axis=0)
    held = np.take_along_axis(np.where(new, level, np.nan), latest, axis=0)
    return np.where(new, level - shifted(held, 1), np.nan)


def _pooled(
    name: str, level: Floats, change: Floats, targets: list[Target], recent: Flags, errors: float
) -> Iterator[Leak]:
    given = np.isfinite(level) & (level != 0)
    # In a column of 0 and 1, the zeros are observations too.
    if len(np.unique(level[given][:POOLED_AT_MOST])) < 2:
        given = np.isfinite(level)
    for of_changes, values, used in ((False, level, given), (True, change, np.isfinite(change))):
        some = slice(None, None, int(used.sum()) // POOLED_AT_MOST + 1)
        values, used = values[:, some], used[:, some]
        ranks = centred_ranks(values, used, within_rows=False)
        for rows in (slice(None), recent):
            score = Score.of(ranks[rows], used[rows])
            for target in targets:
                found = correlate(score, target.take((rows, some)))
                if abs(found.value) >= max(GENEROUS + errors * found.error, IMPLAUSIBLE_POOLED):
                    yield Leak(
                        name, None, of_changes, 0, target.bars, found.value, found.observations
                    )


def _by_ticker(
    names: list[str],
    levels: Floats,
    changes: Floats,
    returns: Returns,
    recent: Flags,
    spans: list[int],
) -> Iterator[Leak]:
    # A price that did not move says nothing, and a thin market's many would tie the ranks.
    single = np.where(returns.traded == 0, np.nan, returns.traded)
    outcomes = np.stack([single, *(returns.forward(bars) for bars in spans)])
    horizons = [(ahead, 1) for ahead in range(SINGLE_BARS)] + [(0, bars) for bars in spans]
    tickers = np.flatnonzero((np.isfinite(levels) & (levels != 0)).any(axis=(0, 1)))
    for ticker in tickers:
        x, used = _samples(levels[:, :, ticker], changes[:, :, ticker], recent)
        y = _ranks(outcomes[:, :, ticker])
        padded = np.pad(y[0], (0, SINGLE_BARS - 1), constant_values=np.nan)
        y = np.vstack([sliding_window_view(padded, y.shape[1]), y[1:]])
        correlations, counts = _correlations(x, used, y)
        if not (np.abs(correlations) >= IMPLAUSIBLE).any():
            continue

        errors = -ndtri(FALSE_ALARMS / 2 / (len(tickers) * correlations.size))
        overlap = np.hstack([np.ones((len(x), SINGLE_BARS)), _overlap(x, used, spans)])
        independent = np.maximum(counts / overlap - 3, 1e-3)
        hurdle = np.arctanh(GENEROUS) + errors / np.sqrt(independent)
        beyond = np.abs(correlations) > np.maximum(np.tanh(hurdle), IMPLAUSIBLE)
        beyond &= independent > 1
        if beyond.any():
            strongest = (np.abs(correlations) * np.sqrt(independent) * beyond).argmax()
            row, column = np.unravel_index(strongest, correlations.shape)
            sample, feature = divmod(int(row), len(names))
            found = float(correlations[row, column]), int(counts[row, column])
            yield Leak(names[feature], int(ticker), sample >= 3, *horizons[column], *found)


def _samples(levels: Floats, changes: Floats, recent: Flags) -> tuple[Floats, Flags]:
    """The ranks of K columns (K, T) five times over, and the bars in which each counts.

    Levels count in the column's whole span, in the test period, and where they are new, since a
    leak in rare news would be diluted by the bars without any. Changes count in the first two.
    """
    given = np.isfinite(levels) & (levels != 0)
    started = np.logical_or.accumulate(given, axis=1)
    span = started & np.logical_or.accumulate(given[:, ::-1], axis=1)[:, ::-1] & ~np.isnan(levels)
    new = np.isfinite(changes)
    used = np.vstack([span, span & recent, new, new, new & recent])
    ranks = np.vstack([_ranks(levels)] * 3 + [_ranks(changes)] * 2)
    ranks = np.where(used, ranks, 0)
    counts = np.maximum(used.sum(axis=1, keepdims=True), 1).astype(np.float32)
    return (ranks - ranks.sum(axis=1, keepdims=True) / counts) * used, used


def _ranks(rows: Floats) -> Floats:
    """Each row's ranks, from -1/2 to 1/2, and NaN where it is."""
    known = np.isfinite(rows)
    shares = centred_ranks(rows, known, within_rows=True) / (known.sum(axis=1, keepdims=True) + 1)
    return np.where(known, shares, np.nan).astype(np.float32)


def _correlations(x: Floats, used: Flags, y: Floats) -> tuple[Floats, Floats]:
    """Each row of `x` with each of `y`, over the bars that both have, and the number of those."""
    known, mask = np.isfinite(y), used.astype(np.float32)
    y = np.where(known, y, 0)
    counts, sum_x, sum_xx = np.split(np.vstack([mask, x, x * x]) @ known.T.astype(np.float32), 3)
    sum_y, sum_xy = np.split(np.vstack([mask, x]) @ y.T, 2)
    n = np.maximum(counts, 1)
    variances = (sum_xx - sum_x**2 / n, mask @ (y * y).T - sum_y**2 / n)
    varies = (counts >= MIN_BARS) & (np.minimum(*variances) > 1e-4 * n)
    scale = np.sqrt(np.where(varies, variances[0] * variances[1], np.inf))
    return (sum_xy - sum_x * sum_y / n) / scale, counts


def _overlap(x: Floats, used: Flags, spans: list[int]) -> Floats:
    """How many bars count as one, when a slow column meets returns that overlap (Bartlett, 1946).

    It is infinite in a sample that is not several spans long.
    """
    power = np.maximum((x * x).sum(axis=1), 1e-9)
    padded = np.pad(x.T, [(0, max(spans)), (0, 0)])
    sums = [(trailing_sum(padded, bars) ** 2).sum(axis=0) / (bars * power) for bars in spans]
    lengths = used.shape[1] - used.argmax(axis=1) - used[:, ::-1].argmax(axis=1)
    long_enough = lengths[:, None] >= SPANS_IN_A_SAMPLE * np.array(spans)
    return np.where(long_enough, np.maximum(np.column_stack(sums), 1), np.inf)
