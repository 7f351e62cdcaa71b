"""How a signal unfolds: around its bar, over the next bars, and over the years."""

import numpy as np
import pandas as pd

from qtcore.arrays import Floats
from qtcore.evaluation.signal.correlation import Score, Target, correlate
from qtcore.evaluation.signal.ranks import Groups
from qtcore.evaluation.signal.returns import Returns

BARS_BEFORE, BARS_AFTER = 10, 20
ESTIMATE = ["ic", "standard_error"]


def mean_paths(groups: Groups, returns: Returns) -> pd.DataFrame:
    """Each group's mean excess return from its fill, from 10 bars before it to 20 after."""
    padding = [(BARS_BEFORE, BARS_AFTER), (0, 0)]
    excess = np.pad(np.nan_to_num(returns.excess), padding).astype(np.float32)
    chosen = (groups.of.ravel() == np.arange(len(groups.names))[:, None]).astype(np.float32)
    counts = chosen.sum(axis=1)
    steps = [
        chosen @ excess[start : start + len(groups.of)].ravel()
        for start in range(BARS_BEFORE + BARS_AFTER)
    ]
    paths = np.cumsum([0 * counts, *steps], axis=0) / np.maximum(counts, 1)
    bars = range(-BARS_BEFORE, BARS_AFTER + 1)
    return pd.DataFrame(paths - paths[BARS_BEFORE], bars, groups.names).loc[:, counts > 0]


def decay(score: Score, target: Target) -> pd.DataFrame:
    """The correlation with the return of each single bar after the fill, from 1 to 20."""
    length, rows = len(score.values), {}
    power = np.sqrt(np.vdot(score.values, score.values) * target.squares.sum(where=score.observed))
    for later in range(min(BARS_AFTER, length) if power else 0):
        terms = np.einsum("tn,tn->t", score.values[: length - later], target.each_bar[later:])
        rows[later + 1] = (terms.sum() / power, np.linalg.norm(terms) / power)
    return pd.DataFrame.from_dict(rows, orient="index", columns=ESTIMATE)


def by_year(score: Score, target: Target, dates: pd.DatetimeIndex) -> pd.DataFrame:
    """The correlation with the first bar's return in each year that has enough scores."""
    rows = {}
    for year in dates.year.unique():
        part = slice(*dates.year.searchsorted([year, year + 1]))
        own = Score(score.values[part], score.observed[part])
        rows[year] = correlate(own, target.take(part))[:2]
    return pd.DataFrame.from_dict(rows, orient="index", columns=ESTIMATE).dropna()


def coverage(scores: Floats, returns: Returns, dates: pd.DatetimeIndex) -> pd.Series:
    """In each month, the share of the members' bars that have a score."""
    counts = {
        "scored": (np.isfinite(scores) & returns.in_universe).sum(axis=1),
        "members": returns.in_universe.sum(axis=1),
    }
    months = pd.DataFrame(counts, dates).resample("MS").sum()
    return months["scored"] / months["members"]
