"""Context: figures that hold until their next row, for the whole market or for one ticker."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from qtcore.errors import InputError
from qtcore.reading.cells.bar_ends import rows_known_at
from qtcore.reading.cells.numbers import is_numeric
from qtcore.reading.cells.tickers import subject_of_name, with_tickers
from qtcore.reading.cells.times import read_stamps
from qtcore.reading.features import numeric_columns, read_figures
from qtcore.reading.merging import merge
from qtcore.reading.names import CONTEXT, PRICES, key
from qtcore.reading.options import ReadingOptions
from qtcore.reading.sources import Source, read_tables, source_name
from qtcore.reading.table import RawTable

_BAR_FIELDS = ("open", "high", "low", "close", "adj_close", "volume")
_BAR_LIKE = {key(name) for field in _BAR_FIELDS for name in PRICES[field]} | {"value"}
# Fama and French write these for a missing value.
_MISSING_CODES = [-99.99, -999.0]
# FRED's names for interest rates, which it gives in percent.
IN_PERCENT = r"dtb\d|dgs\d|tb\dms|dff|fedfunds|effr|sofr|.*(percent|pct)"


def read_context(source: Source, **options: Any) -> pd.DataFrame:
    """Read one file of context, such as the VIX, an interest rate or quarterly figures.

    Parameters
    ----------
    source
        A file or a DataFrame.
    **options
        The options of `read_prices`. Here some of the `tickers` may have no rows.

    Returns
    -------
    DataFrame
        The columns are `available_at` in UTC, `ticker` if the source has it, and the numeric
        columns in lower snake case, with NaN for an empty cell. A name like `close` gets the file's
        name in front, as in `vix_close`. The oldest row comes first, and a row that has only a date
        is available when that day ends.
    """
    asked = ReadingOptions(CONTEXT, **options)
    every, name = replace(asked, ticker=None, tickers=None), source_name(source)
    subject = "" if isinstance(source, pd.DataFrame) else subject_of_name(name)
    interpret = partial(_rows, subject=subject)
    rows = merge(read_tables(source, every), interpret, every, name, unique=True)
    if (rows["ticker"] == "").all():
        return rows.drop(columns="ticker")
    return rows[rows["ticker"].isin(asked.wanted)].reset_index(drop=True) if asked.wanted else rows


def _rows(table: RawTable, subject: str) -> pd.DataFrame:
    stamps = read_stamps(table, "available_at")
    # FRED has called the column both of these.
    days, dated = stamps.local, key(str(stamps.column.name)) in ("observationdate", "date")
    if dated and days.nunique() > 2 and days.day.max() == 1:
        raise InputError(
            f"{table.name}: each figure bears the first day of the period that it describes, when "
            "it was not yet known. Add a column available_at with the dates of publication."
        )
    cells: dict[str, pd.Series] = {}
    for label, column in numeric_columns(table, table.options.known_keys):
        words = f"{subject} {label}" if key(label) in _BAR_LIKE else label
        name = "_".join(re.findall(r"[^\W_]+", words.lower()))
        if name in cells:
            raise InputError(f"{table.name}: two columns are named {name!r}. Rename one.")
        if re.match(IN_PERCENT, name):  # its unit is the percent, so 5% is 5 and not 0.05
            column = column.replace(r"\s*%\s*$", "", regex=True)
        cells[name] = column
    if not any(map(is_numeric, cells.values())):
        raise InputError(f"{table.name} has no numeric column to use as context. Add one.")
    values = {
        name: np.where(np.isin(numbers, _MISSING_CODES), np.nan, numbers)
        for name, numbers in read_figures(table, cells).items()
    }
    tickers = "" if table.find("ticker") is None else with_tickers(table)[1].array
    rows = {"available_at": rows_known_at(stamps, tickers), "ticker": tickers, **values}
    return pd.DataFrame(rows, index=table.cells.index)
