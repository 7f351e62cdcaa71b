"""Lay a long table of features on the clock."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from qtcore.arrays import Floats
from qtcore.clock import Clock, first_decision


def arrange_scores(
    features: pd.DataFrame, tickers: Sequence[str], schedule: pd.DataFrame, clock: Clock
) -> tuple[Floats, list[str]]:
    """Give each feature row to the first decision that can see it, and average those that meet.

    The result is shaped (T, N, K), is NaN where no row arrives, and comes with the K names.
    """
    scores = features.select_dtypes("number").drop(columns="articles", errors="ignore")
    # One decision before the first catches older rows, which would otherwise pile up on it.
    earlier = clock.decision_times([clock.shift(schedule["session"].iloc[0], -1)])
    decisions = earlier.append(pd.DatetimeIndex(schedule["decided_at"]))
    rows = first_decision(decisions, features["available_at"]) - 1
    columns = pd.Index(tickers).get_indexer(features["ticker"])
    kept = (rows >= 0) & (rows < len(schedule)) & (columns >= 0)
    means = scores[kept].groupby((rows * len(tickers) + columns)[kept]).mean()
    arranged = np.full((len(schedule) * len(tickers), scores.shape[1]), np.nan, np.float32)
    arranged[means.index] = means.to_numpy()
    return arranged.reshape(len(schedule), len(tickers), -1), list(scores.columns)


def without_placeholders(features: pd.DataFrame) -> pd.DataFrame:
    """The table with NaN for the zeros of rows without articles, which must dilute no score."""
    if "articles" not in features:
        return features
    scores, quiet = features.select_dtypes("number"), features["articles"] == 0
    return features.assign(
        **{name: column.mask(quiet & (column == 0)) for name, column in scores.items()}
    )
