"""Daily and intraday bars."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from qtcore.errors import InputError
from qtcore.reading.merging import merge
from qtcore.reading.names import PRICES, key
from qtcore.reading.numbers import Floats, read_numbers
from qtcore.reading.request import DateOrder, DecimalMark, Request
from qtcore.reading.sources import Source, read_tables, source_name
from qtcore.reading.table import Table
from qtcore.reading.tickers import with_tickers
from qtcore.reading.times import Stamps, read_stamps

_OHLC = ["open", "high", "low", "close"]
# Adjusting a flat bar can leave its high a rounding error below its low.
_ROUNDING = 1e-9
# Daily bars are a day apart, less an early close or a change of the clocks.
_SHORTEST_DAY = np.timedelta64(20, "h")


class ImpossibleBars(InputError):
    """Bars that no market printed: a high below the low, or a price that is not positive."""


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
    """
    request = Request(PRICES, ticker, tickers, timezone, date_order, decimal, columns, exchange)
    return merge_bars(read_tables(source, request), request, source_name(source))


def merge_bars(tables: Iterable[Table], request: Request, name: str) -> pd.DataFrame:
    bars = merge(tables, _bars, request, name, unique=True)
    volume = bars["volume"].to_numpy()
    if (volume == np.floor(volume)).all() and volume.max() < 2**53:
        bars["volume"] = volume.astype(np.int64)
    return bars


def _bars(table: Table) -> pd.DataFrame | None:
    for field in ("date", *_OHLC):
        table.column(field)
    table, tickers = with_tickers(table)
    found = {field: table.find(field) for field in (*_OHLC, "adj_close", "volume")}
    present = {field: column for field, column in found.items() if column is not None}
    values = dict(zip(present, read_numbers(table, list(present.values())), strict=True))

    # Vendors write a row without prices for a day on which a ticker did not trade.
    traded = ~np.all([np.isnan(values[field]) for field in _OHLC], axis=0)
    if not traded.any():
        return None
    if not traded.all():
        table, tickers = table.only(traded), tickers[traded]
        present = {field: column[traded] for field, column in present.items()}
        values = {field: numbers[traded] for field, numbers in values.items()}
    _check(table, present, values)

    name, times = _bar_times(read_stamps(table, "date"), tickers)
    volume = np.nan_to_num(values.pop("volume", np.zeros(len(times))))
    values.setdefault("adj_close", values["close"])
    bars = {name: times, "ticker": tickers.array, **values, "volume": volume}
    return pd.DataFrame(bars, index=table.cells.index, copy=False)


def _check(table: Table, cells: dict[str, pd.Series], values: dict[str, Floats]) -> None:
    for field, numbers in values.items():
        if field == "volume":
            table.refuse(cells[field], numbers < 0, "is negative. Correct it.", ImpossibleBars)
            continue
        table.refuse(cells[field], np.isnan(numbers), "is empty. Fill it in, or remove the row.")
        cause = "is not a positive price. Correct it, or remove the row."
        table.refuse(cells[field], numbers <= 0, cause, ImpossibleBars)
    inverted = values["high"] < values["low"] * (1 - _ROUNDING)
    cause = (
        f"is below the low, {values['low'][inverted.argmax()]}. "
        "Correct the row, or the header if the price columns are mislabelled."
    )
    table.refuse(cells["high"], inverted, cause, ImpossibleBars)


def _bar_times(stamps: Stamps, tickers: pd.Series) -> tuple[str, pd.DatetimeIndex]:
    """Dates for bars of a day or longer, and moments for shorter ones."""
    if stamps.all_midnight:
        return "date", stamps.local
    if _is_intraday(stamps, tickers):
        return "timestamp", stamps.moments()
    if stamps.offset.isna().all():
        return "date", stamps.local.normalize()
    # Midnight in Tokyo is the day before in UTC, so the date depends on the market's zone.
    request = stamps.table.request
    local = stamps.moments(~stamps.timeless).tz_convert(request.timezone or request.exchange_zone)
    local = local.tz_localize(None).where(~stamps.timeless, stamps.local)
    if request.timezone is None:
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
