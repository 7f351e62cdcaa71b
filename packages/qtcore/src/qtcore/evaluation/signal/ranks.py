"""Rank correlations, and returns by quantile, defined as alphalens defines them."""

from typing import NamedTuple

import numpy as np

from qtcore.arrays import Flags, Floats, Integers
from qtcore.evaluation.signal.returns import CROSS_SECTION, mean

QUANTILES = 5
# A feature with no more values than this is grouped by value.
FEW_VALUES = 7


class Groups(NamedTuple):
    """The group of each score (T, N), from 0 for the lowest and -1 for none, and their names."""

    of: Integers
    names: list[str]


def by_bar(observed: Flags) -> bool:
    """Whether a usual bar has enough scores to rank them among themselves."""
    counts = observed.sum(axis=1)
    return bool(counts.any() and np.median(counts[counts > 0]) >= CROSS_SECTION)


def centred_ranks(values: Floats, used: Flags, within_rows: bool) -> Floats:
    """Ranks less their mean, within each row or over all. They are 0 where not `used`."""
    if not within_rows:
        ranks: Floats = np.zeros(values.shape)
        if used.any():
            ranks[used] = _average_ranks(values[used][None])[0] - (used.sum() + 1) / 2
        return ranks
    ranks = _average_ranks(np.where(used, values, np.inf))
    return (ranks - (used.sum(axis=1, keepdims=True) + 1) / 2) * used


def _average_ranks(rows: Floats) -> Floats:
    """As SciPy's `rankdata`, whose stable sort takes several times as long and gains nothing."""
    width = rows.shape[1]
    order = (rows.argsort(axis=1) + width * np.arange(len(rows))[:, None]).ravel()
    ordered = rows.ravel()[order]
    opens_a_tie = np.concatenate([[True], ordered[1:] != ordered[:-1]])
    opens_a_tie[::width] = True
    starts = np.flatnonzero(opens_a_tie)
    sizes = np.diff(starts, append=rows.size)
    ranks = np.empty(rows.size)
    ranks[order] = np.repeat(starts % width + (sizes + 1) / 2, sizes)
    return ranks.reshape(rows.shape)


def rank_correlation(first: Floats, second: Floats, within_bars: bool) -> float:
    """Spearman's correlation from `centred_ranks`: the mean of the bars' own, or that of all."""
    sums = "tn,tn->t" if within_bars else "tn,tn->"
    scale = np.sqrt(np.einsum(sums, first, first) * np.einsum(sums, second, second))
    correlations = np.einsum(sums, first, second) / np.where(scale > 0, scale, np.nan)
    return mean(np.atleast_1d(correlations), axis=None).item()


def group_scores(scores: Floats, observed: Flags) -> Groups:
    """Group by value if there are few, around one value that is common, and else into fifths."""
    groups = np.full(scores.shape, -1)
    given = scores[observed]
    values, counts = np.unique(given, return_counts=True)
    if len(values) <= FEW_VALUES or counts.max() > len(given) / QUANTILES:
        tops = values if len(values) <= FEW_VALUES else _tops_around(given, values[counts.argmax()])
        groups[observed] = tops.searchsorted(given)
        bottoms = values[np.append(0, values.searchsorted(tops, "right"))[:-1]]
        ranges = (
            dict.fromkeys(f"{end:z.3g}" for end in ends) for ends in zip(bottoms, tops, strict=True)
        )
        names = [" to ".join(ends) for ends in ranges]
        # Values that differ only in later digits are written out.
        return Groups(groups, names if len(set(names)) == len(names) else list(map(str, tops)))
    within_bars = by_bar(observed)
    last = np.maximum(observed.sum(axis=1 if within_bars else None, keepdims=True) - 1, 1)
    places = (centred_ranks(scores, observed, within_bars) + last / 2) * QUANTILES / last
    groups[observed] = np.maximum(np.ceil(places[observed]) - 1, 0)
    return Groups(groups, [f"Q{number}" for number in range(1, QUANTILES + 1)])


def _tops_around(scores: Floats, common: float) -> Floats:
    """The top of each half of the scores under a common one, that one, and the same above it."""
    sides = [side for side in (scores[scores < common], scores[scores > common]) if len(side)]
    tops = [np.quantile(side, [0.5, 1], method="lower") for side in sides]
    return np.unique(np.hstack([common, *tops]))


def group_means(groups: Groups, returns: Floats) -> tuple[Floats, Integers]:
    """Each group's mean return, in which every bar counts alike, and its number of returns."""
    used = (groups.of >= 0) & np.isfinite(returns)
    shape = (len(returns), len(groups.names))
    cells = (groups.of + shape[1] * np.arange(shape[0])[:, None])[used]
    sums, counts = (
        np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape)
        for weights in (returns[used], None)
    )
    return mean(sums / np.where(counts, counts, np.nan), axis=0)[0], counts.sum(axis=0)
