"""Which tickers are members of a universe in each session."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from qtcore.arrays import Flags


def membership(spells: pd.DataFrame, sessions: ArrayLike, tickers: Sequence[str]) -> Flags:
    """Lay the spells of `read_universe` on sessions.

    Parameters
    ----------
    spells
        `ticker, start_date, end_date`. A ticker is a member from its start up to, but not
        including, its end.
    sessions
        T dates in order. A date may repeat, as it does for intraday bars.
    tickers
        N tickers. One without a spell is never a member.

    Returns
    -------
    Flags shaped (T, N).
    """
    days = pd.DatetimeIndex(sessions).as_unit("ns")
    columns = pd.Index(tickers).get_indexer(spells["ticker"])
    starts = days.searchsorted(spells["start_date"])
    ends = np.where(spells["end_date"].isna(), len(days), days.searchsorted(spells["end_date"]))
    members = np.zeros((len(days), len(tickers)), dtype=bool)
    for column, start, end in zip(columns, starts, ends, strict=True):
        if column >= 0:
            members[start:end, column] = True
    return members
