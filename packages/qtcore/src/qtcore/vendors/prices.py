"""Fetching bars: new ones are added, and history that the vendor has adjusted is replaced."""

import os
from collections.abc import Iterator, Sequence
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from qtcore.errors import InputError, unknown_name
from qtcore.reading import read_prices
from qtcore.vendors.alphavantage import COMPACT_DAYS, AlphaVantage
from qtcore.vendors.archive import (
    DAY,
    Archive,
    Holding,
    Page,
    checked_period,
    checked_tickers,
    now,
    run_jobs,
)
from qtcore.vendors.calls import VendorError
from qtcore.vendors.yahoo import DEPTH, Yahoo

VENDORS = ("yahoo", "alphavantage")
INTERVALS = ("1d", *DEPTH)

_FIRST_DAY = date(2000, 1, 1)
_OVERLAP = 5 * DAY
# Above the noise in Yahoo's adjusted closes, and below a dividend of a cent on a $1,000 share.
_SAME_PRICE = 5e-6
# Quotes are delayed by a quarter of an hour, and a bar can change until they have caught up.
_DELAY = pd.Timedelta(minutes=20)
_CLOSE = pd.Timedelta(hours=16)


class _Readjusted(Exception):
    """The vendor's bars differ from those at hand, so the two cannot be joined."""


def fetch_prices(
    tickers: Sequence[str],
    out: str | os.PathLike[str],
    *,
    vendor: str = "yahoo",
    start: date | str | None = None,
    end: date | str | None = None,
    interval: str = "1d",
    adjusted: bool = True,
    force: bool = False,
) -> pd.DataFrame:
    """Download bars to `out/TICKER.csv`, or bring those files up to date, and return them.

    `adjusted=False` asks Alpha Vantage for prices as traded, the only kind that its free key
    gets. `force` replaces the files instead of adding to them. If a ticker fails, the others are
    still fetched, and then `VendorError` names each failure.
    """
    if vendor not in VENDORS:
        raise unknown_name("vendor of prices", vendor, VENDORS)
    if interval not in INTERVALS:
        raise unknown_name("interval", interval, INTERVALS)
    if vendor == "yahoo" and not adjusted:
        raise InputError("Yahoo's prices are always adjusted for splits. Leave out --unadjusted.")
    first, last = checked_period(start, end, _default_start(vendor, interval, adjusted))
    paths = {ticker: Path(out) / f"{ticker}.csv" for ticker in checked_tickers(tickers)}

    with Yahoo(interval) if vendor == "yahoo" else AlphaVantage(interval, adjusted) as source:
        origin = f"{source.name}'s {'' if adjusted else 'unadjusted '}{interval} bars"
        run_jobs(
            {
                ticker: partial(
                    _update, Archive(path, origin, read_prices, force), source, ticker, first, last
                )
                for ticker, path in paths.items()
            }
        )
    return read_prices(list(paths.values()))


def _default_start(vendor: str, interval: str, adjusted: bool) -> date:
    today = now().date()
    if interval != "1d":
        return today - (DEPTH[interval] if vendor == "yahoo" else 30) * DAY
    return _FIRST_DAY if adjusted else today - COMPACT_DAYS * DAY


def _update(
    archive: Archive, source: Yahoo | AlphaVantage, ticker: str, start: date, end: date
) -> str:
    stored = archive.stored()
    before = stored.parts[0] if stored else pd.DataFrame()
    if stored:
        if stored.start <= start and end <= stored.end:
            return "up to date"
        start, end = min(start, stored.start), max(end, _days(before).max())

    holding, note = archive.drafted() or stored, ""
    if holding is None or holding.start > start or holding.end < holding.start:
        holding = Holding(start, start - DAY)
    end = max(end, holding.end)
    settled = now().date() - DAY
    try:
        archive.extend(holding, _pages(source, ticker, holding, end), settled)
    except _Readjusted:
        archive.discard_draft()
        holding, note = Holding(start, start - DAY), "; adjusted history changed and was refreshed"
        archive.extend(holding, _pages(source, ticker, holding, end), settled)
    if not holding.parts:
        raise VendorError(f"{source.name} has no bars from {start} to {end}. Check the ticker.")

    bars = archive.rows(holding)
    if stored and (lost := _days(before).difference(_days(bars))).size:
        raise VendorError(
            f"The history had to be fetched again, but {source.name} no longer has {len(lost):,} "
            f"of its days, the first being {lost[0]}. Pass --force to give them up."
        )
    archive.publish(holding)
    return f"{len(bars) - len(before):,} new bars in {archive.path}{note}"


def _pages(
    source: Yahoo | AlphaVantage, ticker: str, holding: Holding, end: date
) -> Iterator[Page]:
    """The bars that follow those at hand, once a few days of overlap show that they match."""
    held = holding.parts[0] if holding.parts else None
    since = holding.start if held is None else max(holding.start, _days(held).max() - _OVERLAP)
    matched = held is None
    for bars, through in source.bars(ticker, since, end):
        if bars is not None:
            days = _days(bars)
            bars = bars[(days >= since) & (days <= end) & _finished(bars, source.interval)]
        if held is not None and bars is not None and len(bars):
            time = held.columns[0]
            both = held.merge(bars, on=time, suffixes=("", "_now"))
            old, new = both[["close", "adj_close"]], both[["close_now", "adj_close_now"]]
            matched = matched or len(both) > 0
            if not matched or not np.allclose(old, new, rtol=_SAME_PRICE, atol=0):
                raise _Readjusted
            # The vendor's latest word on a bar's volume and range replaces the earlier one.
            held = holding.parts[0] = held[~held[time].isin(bars[time])]
        if matched:
            yield bars, through
    if not matched:
        raise VendorError(f"{source.name} sent no bars from {since} on, though it had some before.")


def _days(bars: pd.DataFrame) -> pd.Index:
    times = pd.DatetimeIndex(bars.iloc[:, 0])
    return pd.Index((times if times.tz is None else times.tz_convert("America/New_York")).date)


def _finished(bars: pd.DataFrame, interval: str) -> pd.Series:
    """Which bars have ended. Markets in Asia and Europe close a date before New York does."""
    if interval == "1d":
        return bars["date"] + _CLOSE + _DELAY <= now().tz_localize(None)
    return bars["timestamp"] + pd.Timedelta(interval) + _DELAY <= now()
