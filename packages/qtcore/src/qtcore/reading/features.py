"""Feature files: Primo's own, PrimoGPT's, and any table of numbers that a user brings."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from qtcore.errors import InputError
from qtcore.reading.merging import merge
from qtcore.reading.names import ROW_NUMBER, SCORES, key
from qtcore.reading.numbers import is_numeric, read_numbers
from qtcore.reading.options import DateOrder, DecimalMark, ReadingOptions
from qtcore.reading.sources import Source, read_tables, source_name
from qtcore.reading.table import RawTable, as_text
from qtcore.reading.tickers import with_tickers
from qtcore.reading.times import read_stamps
from qtcore.scales import FEATURES, SCALES

# Beside its scores, a PrimoGPT file holds the day's price and return.
_PRIMOGPT = {"adjcloseprice", "returns", "binlabel"}
_OHLC = {"open", "high", "low", "close"}
_BAR = _OHLC | {"adjclose", "adjcp", "volume", "day"}
_FLAGS = {"true": "1", "false": "0"}
# A mean of scores at the end of a scale can overshoot it by a rounding error.
_ROUNDING = 1e-6


def read_features(
    source: Source,
    *,
    ticker: str | None = None,
    tickers: Sequence[str] | None = None,
    timezone: str | None = None,
    date_order: DateOrder | None = None,
    decimal: DecimalMark | None = None,
    columns: Mapping[str, str] | None = None,
    exchange: str = "XNYS",
) -> pd.DataFrame:
    """Read features from a file, a folder, a list of either, or a DataFrame.

    The options are those of `read_prices`. The result has `ticker`, `available_at` in UTC, any of
    the seven scores, the other numeric columns, and `articles` if the source has it; oldest first.
    A row that has only a date is available when that day ends.
    """
    options = ReadingOptions(
        SCORES, ticker, tickers, timezone, date_order, decimal, columns, exchange
    )
    return merge(read_tables(source, options), _rows, options, source_name(source), unique=True)


def _rows(table: RawTable) -> pd.DataFrame | None:
    table.column("available_at")
    table, tickers = with_tickers(table)
    if len(tickers) == 0:
        return None
    cells = _feature_columns(table)
    values = dict(zip(cells, read_numbers(table, list(cells.values())), strict=True))
    for name, numbers in values.items():
        table.refuse(cells[name], np.isnan(numbers), "is empty. Fill it in, or remove the row.")
        if name in SCALES:
            low, high = SCALES[name]
            cause = (
                f"is off its scale, {low} to {high}. "
                "Correct it, or rename the column if it is a feature of your own."
            )
            off_scale = (numbers < low - _ROUNDING) | (numbers > high + _ROUNDING)
            table.refuse(cells[name], off_scale, cause)
    if "articles" in values:
        count = values["articles"]
        uncountable = (count < 0) | (count > 2**53) | (count != np.floor(count))
        table.refuse(cells["articles"], uncountable, "is not a count. Correct it.")
        values["articles"] = count.astype(np.int64)
    available = read_stamps(table, "available_at").known_at()
    rows = {"ticker": tickers.array, "available_at": available, **values}
    return pd.DataFrame(rows, index=table.cells.index)


def _feature_columns(table: RawTable) -> dict[str, pd.Series]:
    keys = set(table.keys)
    if len(keys & _PRIMOGPT) >= 2:
        return {name: table.column(name) for name in FEATURES}
    features = {name: column for name in FEATURES if (column := table.find(name)) is not None}
    taken = {name for names in table.options.keys.values() for name in names}
    if keys >= _OHLC:
        taken |= _BAR
    for label, column in numeric_columns(table, taken):
        name = "_".join(label.lower().split())
        if name in features:
            raise InputError(f"{table.name}: two columns are named {name!r}. Rename one.")
        features[name] = column
    if not features:
        raise InputError(f"{table.name} has no numeric column to use as a feature. Add one.")
    if (articles := table.find("articles")) is not None:
        features["articles"] = articles
    return features


def numeric_columns(table: RawTable, taken: set[str]) -> Iterator[tuple[str, pd.Series]]:
    """The columns of numbers or of true and false, but for those whose key is `taken`."""
    for label, column in table.cells.items():
        if key(str(label)) in taken or ROW_NUMBER.fullmatch(key(str(label))):
            continue
        if as_text(column.dropna()[:1]).str.lower().isin(_FLAGS).any():
            column = as_text(column).str.lower().replace(_FLAGS)
        if is_numeric(column):
            yield str(label), column
