"""Feature files: Primo's own, PrimoGPT's, and any table of numbers that a user brings."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from qtcore.arrays import Floats
from qtcore.errors import InputError
from qtcore.reading.cells.bar_ends import rows_known_at
from qtcore.reading.cells.numbers import is_numeric, read_numbers
from qtcore.reading.cells.tickers import with_tickers
from qtcore.reading.cells.times import read_stamps
from qtcore.reading.merging import merge
from qtcore.reading.names import MOODS, ROW_NUMBER, SCORES, key
from qtcore.reading.options import ReadingOptions
from qtcore.reading.sources import Source, read_tables, source_name
from qtcore.reading.table import RawTable, as_text, is_missing
from qtcore.scales import FEATURES, SCALES

# Beside its scores, a PrimoGPT file holds the day's price and return.
_PRIMOGPT = {"adjcloseprice", "returns", "binlabel"}
_OHLC = {"open", "high", "low", "close"}
_BAR = _OHLC | {"adjclose", "adjcp", "volume", "day"}
_FLAGS = {"true": "1", "false": "0"}
# Polygon and Alpha Vantage list an article's sentiment for each of its tickers.
_FOR_EACH_TICKER = ("insights", "ticker_sentiment")
_LARGEST = float(np.finfo(np.float32).max)
# A mean of scores at the end of a scale can overshoot it by a rounding error.
_ROUNDING = 1e-6


def read_features(source: Source, **options: Any) -> pd.DataFrame:
    """Read news scores, or any other numeric features.

    Parameters
    ----------
    source
        A file, a folder, a list of either, or a DataFrame.
    **options
        The options of `read_prices`.

    Returns
    -------
    DataFrame
        The columns are `ticker`, `available_at` in UTC, the numeric features, and `articles` if the
        source has it. The oldest row comes first. An empty score is NaN, which means that there was
        no news. A row that has only a date is available when that day ends.
    """
    asked = ReadingOptions(SCORES, **options)
    rows = merge(read_tables(source, asked), _rows, asked, source_name(source), unique=True)
    rows = rows.drop(
        columns=[name for name in rows if name not in SCALES and rows[name].isna().all()]
    )
    if not set(rows.columns) - {"ticker", "available_at", "articles"}:
        raise InputError(
            f"{source_name(source)} has no numeric column to use as a feature. Add one."
        )
    return rows


def numeric_columns(table: RawTable, taken: set[str]) -> Iterator[tuple[str, pd.Series]]:
    """The columns that are empty or hold numbers or true and false, unless their key is `taken`."""
    for label, column in table.cells.items():
        if key(str(label)) in taken or ROW_NUMBER.fullmatch(key(str(label))):
            continue
        column = _as_numbers(column, _FLAGS)
        if is_numeric(column) or is_missing(as_text(column)).all():
            yield str(label), column


def read_figures(table: RawTable, cells: dict[str, pd.Series]) -> dict[str, Floats]:
    """Columns as numbers that a panel's 32 bits can hold."""
    values = dict(zip(cells, read_numbers(table, list(cells.values())), strict=True))
    for name, numbers in values.items():
        cause = f"is beyond {_LARGEST:.1e}. Correct it, or give the column in larger units."
        table.refuse(cells[name], np.abs(numbers) > _LARGEST, cause)
    return values


def _rows(table: RawTable) -> pd.DataFrame | None:
    table.column("available_at")
    table, tickers = with_tickers(_one_row_for_each_ticker(table), lists=True)
    if len(tickers) == 0:
        return None
    cells = _feature_columns(table)
    values = read_figures(table, cells)
    for name in filter(SCALES.__contains__, values):
        low, high = SCALES[name]
        cause = (
            f"is off its scale, {low} to {high}. "
            "Correct it, or rename the column if it is a feature of your own."
        )
        off_scale = (values[name] < low - _ROUNDING) | (values[name] > high + _ROUNDING)
        table.refuse(cells[name], off_scale, cause)
    if "articles" in values:
        count = np.nan_to_num(values["articles"])
        uncountable = (count < 0) | (count > 2**53) | (count != np.floor(count))
        table.refuse(cells["articles"], uncountable, "is not a count. Correct it.")
        # Scores beside an empty count are news, and a count of 0 would say that there was none.
        scored = np.isfinite(list(values.values())).any(axis=0)
        values["articles"] = np.where(np.isnan(values["articles"]), scored, count).astype(np.int64)
    stamps = read_stamps(table, "available_at")
    known = rows_known_at(stamps, tickers.array)
    columns = {"ticker": tickers.array, "available_at": known, **values}
    rows = pd.DataFrame(columns, index=table.cells.index)
    # Primo's own rows each sum up a session, so two that disagree are a mistake to report.
    is_own = "articles" in rows and key(str(stamps.column.name)) == "availableat"
    return rows if is_own else _averaged(rows, table)


def _averaged(rows: pd.DataFrame, table: RawTable) -> pd.DataFrame:
    """One row for the articles that share a ticker and a moment."""
    identity = ["ticker", "available_at"]
    tickers, moments = (pd.factorize(rows[name])[0] for name in identity)
    if pd.Index(moments * (tickers.max() + 1) + tickers).is_unique:
        return rows
    content = [not ROW_NUMBER.fullmatch(name) for name in table.keys]
    cells = table.cells.iloc[:, content].astype(str).assign(_ticker=rows["ticker"].array)
    rows = rows[~cells.duplicated().to_numpy()]
    ways = {name: "sum" if name == "articles" else "mean" for name in rows.columns.drop(identity)}
    articles = rows.groupby(identity)
    merged = rows.assign(
        **{name: articles[name].transform(way).array for name, way in ways.items()}
    )
    return merged.drop_duplicates(identity)


def _one_row_for_each_ticker(table: RawTable) -> RawTable:
    for name in _FOR_EACH_TICKER:
        if name in table.cells and table.cells[name].dtype == object:
            entries = table.cells[name].explode()
            entries = entries[entries.map(lambda entry: isinstance(entry, dict))]
            if len(entries):
                when = table.column("available_at").loc[entries.index]
                cells = pd.DataFrame(list(entries), entries.index)
                return replace(table, cells=cells.assign(**{str(when.name): when.array}))
    return table


def _feature_columns(table: RawTable) -> dict[str, pd.Series]:
    keys = set(table.keys)
    if len(keys & _PRIMOGPT) >= 2:
        return {name: table.column(name) for name in FEATURES}
    features = {name: column for name in FEATURES if (column := table.find(name)) is not None}
    labels = [column for column in table.columns if _is_sentiment_in_words(column)]
    if (sentiment := features.get("sentiment", labels[0] if labels else None)) is not None:
        features["sentiment"] = numbers = _as_numbers(sentiment, MOODS)
        if numbers is not sentiment:
            cause = "is no known word. Write a number, or positive, neutral or negative."
            table.refuse(sentiment, numbers.str.contains(r"^\D+$") & ~is_missing(numbers), cause)
    taken = table.options.known_keys | (_BAR if keys >= _OHLC else set())
    for label, column in numeric_columns(table, taken):
        name = "_".join(label.lower().split())
        if name in features:
            raise InputError(f"{table.name}: two columns are named {name!r}. Rename one.")
        features[name] = column
    if (articles := table.find("articles")) is not None:
        features["articles"] = articles
    return features


def _is_sentiment_in_words(column: pd.Series) -> bool:
    name = key(str(column.name))
    return ("sentiment" in name or name == "label") and _as_numbers(column, MOODS) is not column


def _as_numbers(column: pd.Series, meanings: dict[str, str]) -> pd.Series:
    """The column with numbers for its words, if one of its first cells is such a word."""

    def words(cells: pd.Series) -> pd.Series:
        return as_text(cells).str.lower().str.replace("[ _-]", "", regex=True)

    if column.dtype.kind in "iuf" or not words(column.dropna()[:20]).isin(meanings).any():
        return column
    return words(column).map(meanings).fillna(as_text(column))
