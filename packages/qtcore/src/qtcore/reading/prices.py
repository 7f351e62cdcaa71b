"""Daily and intraday bars."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from qtcore.arrays import Flags, Floats
from qtcore.errors import InputError
from qtcore.reading.corporate_actions import (
    ACTION_COLUMNS,
    action_cells,
    take_actions,
    with_adjusted_close,
)
from qtcore.reading.merging import Objector, merge, refuse_conflict
from qtcore.reading.names import PRICES, key
from qtcore.reading.numbers import read_numbers
from qtcore.reading.options import DateOrder, DecimalMark, ReadingOptions
from qtcore.reading.sources import Source, read_tables, source_name
from qtcore.reading.table import RawTable
from qtcore.reading.tickers import with_tickers
from qtcore.reading.times import Stamps, read_stamps

_OHLC = ["open", "high", "low", "close"]
# Adjusting a flat bar can leave its high a rounding error below its low.
_ROUNDING = 1e-9
# Daily bars are a day apart, less an early close or a change of the clocks.
_SHORTEST_DAY = np.timedelta64(20, "h")


class ImpossibleBars(InputError):
    """Bars that no market printed: a high below the low, or a price that is not positive."""


class ScreenedPrices(NamedTuple):
    """The sound bars of a source, and its faulty rows as `ticker, date, message`."""

    bars: pd.DataFrame
    faults: pd.DataFrame


def read_prices(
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
    """Read bars from a file, a folder, a list of either, or a DataFrame.

    Parameters
    ----------
    ticker
        The ticker of files that do not name one. Of files that do, only this one is kept.
    tickers
        Keep only these. One that has no rows is an error.
    timezone
        The zone of times that have none.
    date_order
        "dmy", "mdy" or "ymd", for dates like 01/02/2024.
    decimal
        "point" or "comma", for numbers like 1,234.
    columns
        The file's names for Primo's columns, such as `{"close": "Schluss"}`.
    exchange
        The exchange in whose zone a day begins and ends.

    Returns
    -------
    `date, ticker, open, high, low, close, adj_close, volume`, sorted by date and ticker. Intraday
    bars have `timestamp`, their start in UTC, in place of `date`. Tickers are in upper case.
    `split` (new shares for each old one) and `dividend` follow if the source has them.
    """
    options = ReadingOptions(
        PRICES, ticker, tickers, timezone, date_order, decimal, columns, exchange
    )
    return merge_bars(read_tables(source, options), options, source_name(source))


def screen_prices(source: Source, *, adjust: bool = True, **options: Any) -> ScreenedPrices:
    """Read bars, and set aside the rows that `read_prices` refuses.

    Parameters
    ----------
    source
        A file, a folder, a list of either, or a DataFrame.
    adjust
        Whether `adj_close` will be used. If not, a faulty one is replaced by the close.
    **options
        The options of `read_prices`.

    Returns
    -------
    The sound `bars`, and the `faults` as `ticker, date, message`, oldest first. The date of an
    intraday bar is its day at the exchange.
    """
    asked = ReadingOptions(PRICES, **options)
    faults: list[tuple[str, pd.Timestamp, str]] = []

    def set_aside(ticker: str, time: pd.Timestamp, message: str) -> None:
        local = time.tz_convert(asked.exchange_zone).tz_localize(None) if time.tz else time
        faults.append((ticker, local.normalize(), message))

    bars = merge_bars(read_tables(source, asked), asked, source_name(source), set_aside, adjust)
    kinds = {"ticker": "str", "date": "datetime64[ns]", "message": "str"}
    listed = pd.DataFrame(faults, columns=list(kinds)).astype(kinds)
    return ScreenedPrices(bars, listed.sort_values(["date", "ticker"], ignore_index=True))


def merge_bars(
    tables: Iterable[RawTable],
    options: ReadingOptions,
    name: str,
    set_aside: Objector | None = None,
    adjust: bool = True,
) -> pd.DataFrame:
    """The bars of all the tables. A faulty row is refused, unless it can be `set_aside`."""
    bars = merge(
        tables,
        partial(_bars, strict=set_aside is None, adjust=adjust),
        options,
        name,
        unique=True,
        optional=(*ACTION_COLUMNS, "fault", *(() if adjust else ["adj_close"])),
        on_conflict=set_aside or refuse_conflict,
    )
    if set_aside and "fault" in bars:
        faults = bars.pop("fault").dropna()
        rows = bars.loc[faults.index]
        for fault in zip(rows["ticker"], rows.iloc[:, 0], faults, strict=True):
            set_aside(*fault)
        bars = bars.drop(faults.index).reset_index(drop=True)
    volume = bars["volume"].to_numpy()
    if (volume == np.floor(volume)).all() and volume.max(initial=0) < 2**53:
        bars["volume"] = volume.astype(np.int64)
    return with_adjusted_close(bars)


def _bars(table: RawTable, strict: bool, adjust: bool) -> pd.DataFrame | None:
    for field in ("date", *_OHLC):
        table.column(field)
    table, tickers = with_tickers(table)
    found = {field: table.find(field) for field in (*_OHLC, "adj_close", "volume")}
    cells = {field: column for field, column in found.items() if column is not None}
    cells |= action_cells(table)
    values = dict(zip(cells, read_numbers(table, list(cells.values())), strict=True))

    # Vendors write a row without prices for a day on which a ticker did not trade.
    traded = ~np.all([np.isnan(values[field]) for field in _OHLC], axis=0)
    if not traded.any():
        return None
    if not traded.all():
        table, tickers = table.only(traded), tickers[traded]
        cells = {field: column[traded] for field, column in cells.items()}
        values = {field: numbers[traded] for field, numbers in values.items()}
    actions = take_actions(table, values)
    if not adjust and "adj_close" in values:
        values["adj_close"] = np.where(
            values["adj_close"] > 0, values["adj_close"], values["close"]
        )
    causes: dict[int, str] = {}
    for field, faulty, cause, error in _checks(values):
        for row in np.flatnonzero(faulty).tolist():
            worded = cause.format(low=values["low"][row])
            if strict:
                table.refuse(cells[field], faulty, worded, error)
            causes.setdefault(row, f"{table.cell(cells[field], row)} {worded}")

    name, times = _bar_times(read_stamps(table, "date"), tickers)
    volume = np.nan_to_num(values.pop("volume", np.zeros(len(times))))
    values.setdefault("adj_close", values["close"])
    columns = {name: times, "ticker": tickers.array, **values, "volume": volume, **actions}
    if causes:
        columns["fault"] = pd.Series(causes).reindex(range(len(times))).array
    return pd.DataFrame(columns, index=table.cells.index, copy=False)


def _checks(values: dict[str, Floats]) -> Iterator[tuple[str, Flags, str, type[InputError]]]:
    """Each way in which rows can be faulty: the field, the rows, the cause and its error."""
    for field, numbers in values.items():
        if field == "volume":
            yield field, numbers < 0, "is negative. Correct it.", ImpossibleBars
            continue
        yield field, np.isnan(numbers), "is empty. Fill it in, or remove the row.", InputError
        cause = "is not a positive price. Correct it, or remove the row."
        yield field, numbers <= 0, cause, ImpossibleBars
    inverted = values["high"] < values["low"] * (1 - _ROUNDING)
    cause = (
        "is below the low, {low}. Correct the row, or the header if the price columns are "
        "mislabelled."
    )
    yield "high", inverted, cause, ImpossibleBars


def _bar_times(stamps: Stamps, tickers: pd.Series) -> tuple[str, pd.DatetimeIndex]:
    """Dates for bars of a day or longer, and moments for shorter ones."""
    if stamps.all_midnight:
        return "date", stamps.local
    if _is_intraday(stamps, tickers):
        return "timestamp", stamps.moments()
    if stamps.offset.isna().all():
        return "date", stamps.local.normalize()
    # Midnight in Tokyo is the day before in UTC, so the date depends on the market's zone.
    options = stamps.table.options
    local = stamps.moments(~stamps.timeless).tz_convert(options.timezone or options.exchange_zone)
    local = local.tz_localize(None).where(~stamps.timeless, stamps.local)
    if options.timezone is None:
        cause = "is a daily bar whose date depends on the market's zone. Name it with --timezone."
        stamps.table.refuse(stamps.column, local != local.normalize(), cause)
    return "date", local.normalize()


def _is_intraday(stamps: Stamps, tickers: pd.Series) -> bool:
    codes, _ = pd.factorize(tickers)
    times = stamps.local.to_numpy()
    order = np.lexsort((times, codes))
    gaps = np.diff(times[order])[np.diff(codes[order]) == 0]
    gaps = gaps[gaps > np.timedelta64(0)]
    if len(gaps) == 0:
        return key(str(stamps.column.name)) != "date"
    return bool(gaps.min() < _SHORTEST_DAY)
