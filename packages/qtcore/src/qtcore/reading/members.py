"""The members of a universe: spells for each ticker, or a list of members for each date."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from qtcore.errors import InputError
from qtcore.reading.cells.tickers import with_tickers
from qtcore.reading.cells.times import read_stamps
from qtcore.reading.names import MEMBERS
from qtcore.reading.options import ReadingOptions
from qtcore.reading.sources import Source, read_tables, source_name
from qtcore.reading.table import RawTable, as_text, is_missing

_STILL_A_MEMBER = r"(?i)present|current|.*9999.*"


def read_universe(source: Source, **options: Any) -> pd.DataFrame:
    """Read the dated membership of an index or another universe.

    Parameters
    ----------
    source
        A file, a folder, a list of either, or a DataFrame. It has either the columns `ticker`,
        `start_date` and `end_date`, or the columns `date` and `ticker`. In the second form each
        date lists all the members, and that list holds until the next date.
    **options
        The options of `read_prices`, such as `date_order` and `columns`.

    Returns
    -------
    DataFrame
        One row for each spell of membership, with `ticker`, `start_date` and `end_date`. The end is
        the first day on which the ticker is no longer a member, or NaT if it still is one.
    """
    spells, lists, name = [], [], source_name(source)
    asked = ReadingOptions(MEMBERS, **options)
    # A list that names none of the wanted tickers still ends their spells.
    for table in read_tables(source, replace(asked, ticker=None, tickers=None)):
        table.column("ticker")
        if table.find("start_date") is None and table.find("date") is not None:
            lists.append(_listed(table))
        else:
            spells.append(_spells(table))
    if lists:
        spells.append(_spells_of_lists(pd.concat(lists), name))
    if not sum(map(len, spells)):
        raise InputError(f"{name} names no members. Add rows of ticker, start_date and end_date.")
    universe = pd.concat(spells).drop_duplicates()
    if asked.wanted:
        universe = universe[universe["ticker"].isin(asked.wanted)]
    return universe.sort_values(list(universe.columns), ignore_index=True)


def _days(table: RawTable, field: str) -> np.ndarray:
    if len(table.cells) == 0:
        return np.array([], "datetime64[ns]")
    return read_stamps(table, field).local.normalize().to_numpy()


def _spells(table: RawTable) -> pd.DataFrame:
    table.column("start_date")
    table, tickers = with_tickers(table)
    starts = _days(table, "start_date")
    ends = np.full_like(starts, np.datetime64("NaT"))
    if (column := table.find("end_date")) is not None:
        text = as_text(column)
        ended = ~(is_missing(text) | text.str.fullmatch(_STILL_A_MEMBER)).to_numpy()
        ends[ended] = _days(table.only(ended), "end_date")
        table.refuse(column, ends < starts, "lies before the start. Correct one of the two.")
    return pd.DataFrame({"ticker": tickers.array, "start_date": starts, "end_date": ends})


def _listed(table: RawTable) -> pd.DataFrame:
    if {"action", "event"} & set(table.keys):
        raise InputError(
            f"{table.name} lists changes and not members. Give ticker, start_date and end_date."
        )
    if (flags := table.find("is_member")) is not None:
        table = table.only(as_text(flags).str.fullmatch(r"(?i)1(\.0)?|true|yes"))
    dated = table.cells.index, _days(table, "date")
    table, tickers = with_tickers(table, lists=True)
    dates = dated[1][dated[0].get_indexer(table.cells.index)]
    return pd.DataFrame({"ticker": tickers.array, "date": dates})


def _spells_of_lists(members: pd.DataFrame, name: str) -> pd.DataFrame:
    """A spell is a run of lists that name a ticker, and ends with the first that does not."""
    row, dates = pd.factorize(members["date"], sort=True)
    column, tickers = pd.factorize(members["ticker"])
    listed = np.zeros((len(tickers), len(dates)), np.int8)
    listed[column, row] = 1
    if len(dates) > 3 and listed.sum(axis=1).max() == 1:
        raise InputError(
            f"{name} names each ticker once, so its dates are no lists of members. If they are the "
            "dates of joining, name the column start_date, and add end_date."
        )
    changes = np.diff(listed, prepend=0, append=0)
    (owners, starts), (_, ends) = np.nonzero(changes > 0), np.nonzero(changes < 0)
    dates = dates.insert(len(dates), pd.NaT)
    return pd.DataFrame(
        {"ticker": tickers[owners], "start_date": dates[starts], "end_date": dates[ends]}
    )
