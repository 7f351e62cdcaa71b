"""The paper's measure of a feature: how often its sign matched each ticker's next move."""

from typing import Unpack

import numpy as np
import pandas as pd

from primogpt.grading.sample import Sample, read_sample
from primogpt.grading.scope import Scope, features_in
from qtcore.arrays import Flags, Floats
from qtcore.errors import InputError
from qtcore.evaluation.signal.returns import shifted
from qtcore.reading import Source
from qtcore.reading.sources import source_name


def grade_prices(features: Source, prices: Source, **scope: Unpack[Scope]) -> pd.DataFrame:
    """Measure each feature against each ticker's price moves, as the paper does.

    `primolab.grade_signal` is the test of whether a feature holds a signal.

    Parameters
    ----------
    features, prices
        Files, folders or DataFrames.
    **scope
        `tickers`, `universe`, `start`, `end`, `fill`, `exchange` and `timezone`, as for
        `select_days`.

    Returns
    -------
    DataFrame
        One row for each ticker and feature. `accuracy` is how often the sign of the score matched
        the move from the last known close to the next. `past_correlation` is with the move that the
        prompt stated, and `tradable_correlation` is with the return from this decision's fill to
        the next. A correlation with a constant is NaN.
    """
    table = features_in(features, scope)
    return accuracy_table(table, read_sample(prices, [table], scope), source_name(features))


def accuracy_table(features: pd.DataFrame, sample: Sample, name: str) -> pd.DataFrame:
    """`grade_prices` for features that have been read from the file `name`."""
    scores, returns, lag = sample.scores(features), sample.returns, sample.bars.clock.bar_lag
    closes = returns.candles.close
    moves = closes / shifted(closes, 1) - 1
    past, coming = (shifted(moves, rows)[returns.first :] for rows in (lag, lag - 1))
    # A day counts if both of its closes lie inside the period.
    days = np.isfinite(shifted(closes[returns.first :], lag) + coming) & returns.in_universe
    days &= np.any([np.isfinite(score) for score in scores.values()], axis=0)
    if not days.any():
        raise InputError(
            f"{name} has no row between two closes of its ticker's prices. Add prices, widen "
            "--start and --end, or check the universe."
        )

    # The authors' conventions: no change counts as up, and a score of zero repeats the last move
    # of the row before, which for the first row is up.
    went_up = coming >= 0
    repeated = pd.DataFrame(np.where(days, past >= 0, np.nan)).ffill().shift().to_numpy() != 0
    if {"sentiment", "trend_direction"} <= scores.keys():
        relevant = scores.get("news_relevance", 1) != 0
        scores["combined"] = (scores["sentiment"] + scores["trend_direction"]) * relevant

    counts, kept = days.sum(axis=0), days.any(axis=0)
    columns = {}
    for feature, score in scores.items():
        right = (np.where(np.nan_to_num(score) == 0, repeated, score > 0) == went_up) & days
        columns[feature] = {
            "accuracy": np.nan if feature == "news_relevance" else right.sum(axis=0),
            "past_correlation": _correlations(score, past, days),
            "tradable_correlation": _correlations(score, returns.traded, days),
        }
    columns["always up"] = {"accuracy": (went_up & days).sum(axis=0)}
    parts = {
        feature: pd.DataFrame(figures, sample.tickers).assign(days=counts)[kept]
        for feature, figures in columns.items()
    }
    table = pd.concat(parts, names=["feature", "ticker"]).swaplevel()
    table["accuracy"] /= table["days"]
    return table.sort_values("ticker", kind="stable")


def _correlations(scores: Floats, moves: Floats, days: Flags) -> Floats:
    """Pearson's correlation for each ticker, NaN where either side is constant."""
    both = days & np.isfinite(scores) & np.isfinite(moves)
    counts = np.maximum(both.sum(axis=0), 1)
    x, y = (np.where(both, side, np.float64(0)) for side in (scores, moves))
    x, y = (side - both * (side.sum(axis=0) / counts) for side in (x, y))
    scale = np.sqrt(np.einsum("tn,tn->n", x, x) * np.einsum("tn,tn->n", y, y))
    return np.einsum("tn,tn->n", x, y) / np.where(scale > 0, scale, np.nan)
