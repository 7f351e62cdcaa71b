"""Fetching bars: new ones are added, and history that the vendor has adjusted is replaced."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from qtcore.errors import unknown_name
from qtcore.reading import read_prices
from qtcore.reading.sources import Source
from qtcore.vendors.archive import Archive, Download
from qtcore.vendors.calls import NoData, VendorError
from qtcore.vendors.interface import INTERVALS, Page, PriceVendor
from qtcore.vendors.periods import DAY, checked_period, days_in
from qtcore.vendors.registry import price_vendor
from qtcore.vendors.tickers import chosen_tickers, file_stem, run_downloads

_OVERLAP = 5 * DAY
# Above the noise in Yahoo's adjusted closes, and below a dividend of a cent on a $1,000 share.
_SAME_PRICE = 5e-6

_read_bars = partial(read_prices, bar_stamp="start")


class _HistoryChanged(Exception):
    """The vendor's bars differ from those at hand, so the two cannot be joined."""


def fetch_prices(
    tickers: Sequence[str] | None,
    out: str | os.PathLike[str],
    *,
    universe: Source | None = None,
    vendor: str = "yahoo",
    start: date | str | None = None,
    end: date | str | None = None,
    interval: str = "1d",
    adjusted: bool = True,
    force: bool = False,
) -> pd.DataFrame:
    """Download bars to one CSV file for each ticker, or bring those files up to date.

    Parameters
    ----------
    tickers
        The tickers, or None if `universe` is given.
    out
        The folder of the files.
    universe
        A source for `read_universe`. Every member of the period is fetched, and it is not an error
        if the vendor lacks some of them.
    vendor
        "yahoo", "alpaca" or "alphavantage".
    start, end
        The first and the last day at the ticker's exchange. By default, daily bars run from 2000 to
        today, and intraday bars cover the last 30 days.
    interval
        "1d", "1min", "5min", "15min", "30min" or "60min".
    adjusted
        False asks Alpha Vantage for prices as traded, which are all that its free key gets.
    force
        Replace the files instead of adding to them.

    Returns
    -------
    DataFrame
        Everything that the tickers' files now hold, as `read_prices` returns it.

    Raises
    ------
    VendorError
        If any ticker fails. The others are fetched first, and the message names each failure.
    """
    if interval not in INTERVALS:
        raise unknown_name("interval", interval, INTERVALS)
    with price_vendor(vendor)(interval, adjusted) as source:
        first, last = checked_period(start, end, source.default_start)
        if last < source.earliest:
            raise VendorError(f"{_depth(source)}. Ask for later days, or choose another --vendor.")
        chosen = chosen_tickers(tickers, universe, (max(first, source.earliest), last))
        origin = f"{source.name}'s {'' if adjusted else 'unadjusted '}{interval} bars"
        archives = {
            ticker: Archive(Path(out) / f"{file_stem(ticker)}.csv", origin, _read_bars, force)
            for ticker in chosen
        }
        queue = sorted(chosen, key=lambda ticker: archives[ticker].updated_at())
        source.expect({ticker: chosen[ticker] for ticker in queue})
        run_downloads(
            {one: partial(_update, archives[one], source, one, first, last) for one in queue},
            absent_ok=universe is not None,
        )
    if paths := [archive.path for archive in archives.values() if archive.path.exists()]:
        return _read_bars(paths)
    raise VendorError(f"{source.name} has bars for none of the members. Check their tickers.")


def _update(archive: Archive, source: PriceVendor, ticker: str, start: date, end: date) -> str:
    stored = archive.stored()
    before = stored.parts[0] if stored else pd.DataFrame()
    note = f"; {_depth(source)}" if start < source.earliest and not stored else ""
    if stored:
        asked = days_in(max(start, source.earliest), end)
        if asked <= stored.covered and end <= _complete_through(stored):
            return "up to date"
        start, end = min(start, stored.start), max(end, _days(before, stored.zone).max())
    start = max(start, source.earliest)

    download = archive.drafted() or (
        stored and replace(stored, covered={*stored.covered}, parts=[before])
    )
    if not download or start not in download.covered:
        download = Download(start, end)
    end = max(end, download.end)
    try:
        archive.extend(download, _pages(source, ticker, download, end))
    except _HistoryChanged:
        archive.discard_draft()
        download, note = Download(start, end), "; the history had changed and was fetched again"
        archive.extend(download, _pages(source, ticker, download, end))
    if not download.parts:
        raise NoData(f"{source.name} has no bars from {start} to {end}. Check the ticker.")

    bars = archive.rows(download)
    if source.interval != "1d" and "date" in bars:
        raise NoData(f"{source.name} has so few bars that they would read as daily. Ask for more.")
    if stored and _keep_older_bars(bars, download, stored, source):
        bars = archive.rows(download)
    archive.publish(download)
    return f"{len(bars) - len(before):,} new bars in {archive.path}{note}"


def _pages(source: PriceVendor, ticker: str, download: Download, end: date) -> Iterator[Page]:
    """The bars that follow those at hand, once a few days of overlap show that they match."""
    if not download.parts:
        yield from source.bars(ticker, download.start, end)
        return
    held = download.parts[0]
    time, newest = held.columns[0], _days(held, download.zone).max()
    # Every plan reaches the default start, so the overlap alone never asks for more.
    overlap = max(newest - _OVERLAP, min(newest, source.default_start))
    since = max(overlap, download.start, source.earliest)
    joined = False
    for page in source.bars(ticker, since, end):
        if page.rows is not None:
            same = _same_prices(held, page.rows)
            joined = joined or len(same) > 0
            # Prices as traded are never adjusted, so there a difference is a correction.
            changed = source.adjusted and not same.all()
            if changed or not joined or not page.rows.columns.isin(held.columns).all():
                raise _HistoryChanged
            # The vendor's latest word on a bar's volume and range replaces the earlier one.
            held = download.parts[0] = held[~held[time].isin(page.rows[time])]
        if joined:
            yield page
    if not joined:
        raise NoData(f"{source.name} sent no bars from {since} on, though it had some before.")


def _keep_older_bars(
    bars: pd.DataFrame, download: Download, stored: Download, source: PriceVendor
) -> bool:
    """Keep the stored bars that the vendor no longer has, if they are on the scale of its own."""
    before = stored.parts[0]
    time = before.columns[0]
    gone = before[~before[time].isin(bars[time])]
    if gone.empty:
        return False
    same = _same_prices(before, bars)
    # An adjustment changes all bars before its day, and a correction only a few.
    days = _days(before[before[time].isin(bars[time])], download.zone)
    if len(same) and same[days == days[0]].mean() >= 0.5:
        download.parts.append(gone)
        download.start = min(download.start, stored.start)
        download.covered |= stored.covered
        return True
    if len(lost := _days(gone, download.zone).difference(_days(bars, download.zone))):
        cause = "its prices have been adjusted since" if len(same) else "there would be a gap"
        raise VendorError(
            f"{source.name} no longer has {len(lost):,} of the file's days, the first being "
            f"{lost[0]}, and {cause}. Choose another --out, or pass --force to give them up."
        )
    return False


def _same_prices(old: pd.DataFrame, new: pd.DataFrame) -> np.ndarray:
    """For each bar that both have, oldest first, whether its closes are the same."""
    both = old.merge(new, on=old.columns[0], suffixes=("", "_now"))
    then, now = both[["close", "adj_close"]], both[["close_now", "adj_close_now"]]
    return np.isclose(then, now, rtol=_SAME_PRICE, atol=0).all(axis=1)


def _complete_through(download: Download) -> date:
    """The last day before one on which the vendor may yet have a bar that the file lacks."""
    days = _days(download.parts[0], download.zone)
    rests_on_weekends = days.max().weekday() == 4 and all(day.weekday() < 5 for day in set(days))
    return days.max() + 2 * DAY * rests_on_weekends


def _days(bars: pd.DataFrame, zone: str) -> pd.Index:
    times = pd.DatetimeIndex(bars.iloc[:, 0])
    return pd.Index((times if times.tz is None else times.tz_convert(zone)).date)


def _depth(source: PriceVendor) -> str:
    return f"{source.name}'s {source.interval} bars reach back only to {source.earliest}"
