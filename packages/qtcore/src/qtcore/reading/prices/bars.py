"""Daily and intraday bars."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from qtcore.arrays import Floats
from qtcore.errors import InputError
from qtcore.reading.cells.numbers import read_numbers
from qtcore.reading.cells.tickers import with_tickers
from qtcore.reading.cells.times import read_stamps
from qtcore.reading.merging import FAULT, merge
from qtcore.reading.names import PRICES
from qtcore.reading.options import BarStamp, DateOrder, DecimalMark, Overlap, ReadingOptions
from qtcore.reading.prices.bar_times import bar_times
from qtcore.reading.prices.corporate_actions import (
    ACTION_COLUMNS,
    action_cells,
    take_actions,
    with_adjusted_close,
)
from qtcore.reading.prices.volumes import volume_cells, volume_unit
from qtcore.reading.sources import Source, read_tables, source_name
from qtcore.reading.table import RawTable, as_text

_OHLC = ["open", "high", "low", "close"]
# Adjusting a flat bar can leave its high a rounding error below its low.
_ROUNDING = 1e-9


class ImpossibleBars(InputError):
    """Bars that no market printed: a high below the low, or a price that is not positive."""


class ScreenedPrices(NamedTuple):
    """The sound bars of a source, and its faulty rows.

    Attributes
    ----------
    bars
        A table as `read_prices` returns it.
    faults
        The `ticker`, `date` and `message` of each faulty row, oldest first. The date of an intraday
        bar is its day at the exchange.
    """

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
    bar_stamp: BarStamp | None = None,
    overlap: Overlap | None = None,
) -> pd.DataFrame:
    """Read daily or intraday bars. A file that could be read in two ways is refused.

    Parameters
    ----------
    source
        A file, a folder, a list of either, or a DataFrame.
    ticker
        The ticker of files that do not name one. From files that do, only this one is kept.
    tickers
        Keep only these tickers. One that has no rows is an error.
    timezone
        The time zone of times that have none, such as "America/New_York".
    date_order
        "dmy", "mdy" or "ymd", for dates like 01/02/2024.
    decimal
        "point" or "comma", for numbers like 1,234.
    columns
        The file's names for Primo's columns, such as `{"close": "Schluss"}`.
    exchange
        The exchange whose time zone and hours the times follow.
    bar_stamp
        Whether intraday bars are stamped with their "start" or their "end". By default this is
        inferred from the exchange's hours.
    overlap
        By default, files that disagree about a bar are refused. With "newer", the file that reaches
        further wins, and the older rows are rescaled to its adjustment.

    Returns
    -------
    DataFrame
        The columns are `date`, `ticker`, `open`, `high`, `low`, `close`, `adj_close` and `volume`,
        followed by `split` (new shares for each old one) and `dividend` if the source has them.
        Rows are sorted by date and ticker, and tickers are in upper case. Intraday bars have
        `timestamp`, their start in UTC, in place of `date`.

    Examples
    --------
    >>> prices = qtcore.read_prices("prices/", tickers=["CRM"])
    """
    options = ReadingOptions(
        PRICES,
        ticker,
        tickers,
        timezone,
        date_order,
        decimal,
        columns,
        exchange,
        bar_stamp,
        overlap,
    )
    tables, name = read_tables(source, options), source_name(source)
    return _finished(merge(tables, _bars, options, name, unique=True, optional=ACTION_COLUMNS))


def screen_prices(source: Source, *, adjust: bool = True, **options: Any) -> ScreenedPrices:
    """Read bars, and set aside the faulty rows for which `read_prices` would refuse the file.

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
    ScreenedPrices
        The sound bars and the faults.
    """
    asked = ReadingOptions(PRICES, **options)
    rows = merge(
        read_tables(source, asked),
        lambda table: _bars(replace(table, faults={}), adjust),
        asked,
        source_name(source),
        unique=True,
        optional=(*ACTION_COLUMNS, FAULT, *(() if adjust else ["adj_close"])),
    )
    messages = rows.pop(FAULT).dropna() if FAULT in rows else rows["ticker"][:0]
    faulty = rows.loc[messages.index]
    days = faulty.iloc[:, 0]
    if "timestamp" in rows:
        days = days.dt.tz_convert(asked.exchange_zone).dt.tz_localize(None).dt.normalize()
    faults = pd.DataFrame({"ticker": faulty["ticker"], "date": days, "message": messages})
    bars = rows.drop(messages.index).reset_index(drop=True) if len(messages) else rows
    return ScreenedPrices(_finished(bars), faults.reset_index(drop=True))


def _finished(bars: pd.DataFrame) -> pd.DataFrame:
    volume = bars["volume"].to_numpy()
    if (volume == np.floor(volume)).all() and volume.max(initial=0) < 2**53:
        bars["volume"] = volume.astype(np.int64)
    return with_adjusted_close(bars)


def _bars(table: RawTable, adjust: bool = True) -> pd.DataFrame | None:
    for field in ("date", *_OHLC):
        table.column(field)
    if "complete" in table.keys:  # OANDA's last bar is still under way.
        table = table.only(
            as_text(table.columns[table.keys.index("complete")]).str.lower() != "false"
        )
    table, tickers = with_tickers(table)
    found = {field: table.find(field) for field in (*_OHLC, "adj_close")}
    found["volume"] = volume_cells(table)
    cells = {field: column for field, column in found.items() if column is not None}
    cells |= action_cells(table)
    values = dict(zip(cells, read_numbers(table, list(cells.values())), strict=True))

    # Vendors write a row without prices for a day on which a ticker did not trade.
    traded = ~np.all([np.isnan(values[field]) for field in _OHLC], axis=0)
    if table.faults:
        traded |= table.cells.index.isin(table.faults)
    if not traded.any():
        return None
    if not traded.all():
        table, tickers = table.only(traded), tickers[traded]
        cells = {field: column[traded] for field, column in cells.items()}
        values = {field: numbers[traded] for field, numbers in values.items()}
    actions = take_actions(table, values)
    if not adjust and "adj_close" in values:
        given = values["adj_close"]
        values["adj_close"] = np.where(given > 0, given, values["close"])
    _check(table, cells, values)

    volume: Floats = np.zeros(len(tickers))
    if "volume" in values:
        volume = np.nan_to_num(values.pop("volume")) * volume_unit(cells["volume"])
    name, times = bar_times(read_stamps(replace(table, faults=None), "date"), tickers, volume)
    values.setdefault("adj_close", values["close"])
    bars = {name: times, "ticker": tickers.array, **values, "volume": volume, **actions}
    if table.faults:
        bars[FAULT] = table.cells.index.map(table.faults)
    return pd.DataFrame(bars, index=table.cells.index, copy=False)


def _check(table: RawTable, cells: dict[str, pd.Series], values: dict[str, Floats]) -> None:
    for field, numbers in values.items():
        if field == "volume":
            table.refuse(cells[field], numbers < 0, "is negative. Correct it.", ImpossibleBars)
            continue
        table.refuse(cells[field], np.isnan(numbers), "is empty. Fill it in, or remove the row.")
        cause = "is not a positive price. Correct it, or remove the row."
        table.refuse(cells[field], numbers <= 0, cause, ImpossibleBars)
    table.refuse(
        cells["high"],
        values["high"] < values["low"] * (1 - _ROUNDING),
        lambda row: (
            f"is below the low, {values['low'][row]}. "
            "Correct the row, or the header if the price columns are mislabelled."
        ),
        ImpossibleBars,
    )
