"""What is graded, and on which clock."""

from collections.abc import Sequence
from typing import TypedDict

import pandas as pd

from primogpt.datasets.periods import check_period
from qtcore.clock import Clock, Day, Fill
from qtcore.errors import unknown_name
from qtcore.reading import Source, read_features


class Scope(TypedDict, total=False):
    """Meanings and defaults are those of `select_days`."""

    tickers: Sequence[str] | None
    universe: Source | None
    start: Day | None
    end: Day | None
    fill: Fill
    exchange: str
    timezone: str | None


def clock_of(scope: Scope) -> Clock:
    return Clock(scope.get("exchange", "XNYS"), scope.get("fill", "next-open"))


def period_of(scope: Scope) -> tuple[pd.Timestamp | None, pd.Timestamp | None]:
    _refuse_unknown(scope)
    return check_period(scope.get("start"), scope.get("end"))


def features_in(features: Source, scope: Scope) -> pd.DataFrame:
    _refuse_unknown(scope)
    return read_features(
        features,
        tickers=scope.get("tickers"),
        timezone=scope.get("timezone"),
        exchange=clock_of(scope).exchange,
    )


def _refuse_unknown(scope: Scope) -> None:
    for name in scope.keys() - Scope.__optional_keys__:
        raise unknown_name("option", name, Scope.__optional_keys__)
