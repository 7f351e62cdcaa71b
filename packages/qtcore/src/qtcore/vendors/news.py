"""Fetching articles: only the days that a file does not cover yet are asked for."""

import os
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import partial
from pathlib import Path

import pandas as pd

from qtcore.errors import InputError
from qtcore.reading import read_news
from qtcore.reading.sources import Source
from qtcore.storage.writing import write_table
from qtcore.vendors.archive import UNSETTLED, Archive, Download
from qtcore.vendors.calls import NoData, VendorError
from qtcore.vendors.interface import Page
from qtcore.vendors.periods import DAY, Span, checked_period, days_in, spans_of, today
from qtcore.vendors.registry import news_vendor
from qtcore.vendors.tickers import chosen_tickers, file_stem, run_downloads

Feed = Callable[[str, date, date], Iterator[Page]]

_LONG_SILENCE = 7 * DAY


def fetch_news(
    tickers: Sequence[str] | None,
    out: str | os.PathLike[str],
    *,
    universe: Source | None = None,
    vendor: str = "finnhub",
    start: date | str | None = None,
    end: date | str | None = None,
    press_releases: bool = False,
    force: bool = False,
) -> pd.DataFrame:
    """Download articles to one JSON Lines file for each ticker, or add to those files.

    Finnhub also provides each company's profile, which goes to the folder `companies`.

    Parameters
    ----------
    tickers
        The tickers, or None if `universe` is given.
    out
        The folder of the files.
    universe
        A source for `read_universe`. Every member of the period is fetched.
    vendor
        "finnhub", "alpaca" or "alphavantage".
    start, end
        The first and the last day. The default period is the last year.
    press_releases
        Also fetch Finnhub's press releases, which need a paid plan.
    force
        Replace the files instead of adding to them.

    Returns
    -------
    DataFrame
        Everything that the tickers' files now hold, as `read_news` returns it.

    Raises
    ------
    VendorError
        If any ticker fails. The others are fetched first, and the message names each failure.
    """
    client = news_vendor(vendor)
    if press_releases and not hasattr(client, "press_releases"):
        raise InputError(f"{client.name} has no press releases. Leave out --press-releases.")
    first, last = checked_period(start, end, today() - 365 * DAY)
    period = first, max(first, min(last, today()))
    folder, chosen = Path(out), chosen_tickers(tickers, universe, period)
    archives: list[Archive] = []

    def archive(ticker: str, kind: str = "news", suffix: str = "") -> Archive:
        path = folder / f"{file_stem(ticker)}{suffix}.jsonl"
        archives.append(Archive(path, f"{client.name}'s {kind}", read_news, force))
        return archives[-1]

    with client() as source:
        downloads: dict[str, Callable[[], str]] = {}
        news = {ticker: archive(ticker) for ticker in chosen}
        for ticker in sorted(news, key=lambda ticker: news[ticker].updated_at()):
            downloads[ticker] = partial(_update, news[ticker], source.news, ticker, period)
            profile = folder / "companies" / f"{file_stem(ticker)}.csv"
            if hasattr(source, "profile") and (force or not profile.exists()):
                downloads[f"{ticker} profile"] = partial(_profile, source.profile, ticker, profile)
            if press_releases and hasattr(source, "press_releases"):
                releases = archive(ticker, "press releases", "_releases")
                downloads[f"{ticker} press releases"] = partial(
                    _update, releases, source.press_releases, ticker, period, needed=False
                )
        run_downloads(downloads, absent_ok=universe is not None)
    if paths := [one.path for one in archives if one.path.exists()]:
        return read_news(paths)
    raise VendorError(f"{client.name} has news for none of the members. Check their tickers.")


def _update(archive: Archive, feed: Feed, ticker: str, period: Span, *, needed: bool = True) -> str:
    stored = archive.stored()
    if stored and days_in(*period) <= _surely_covered(stored):
        return "up to date"
    download = Download(*period)
    for earlier in filter(None, [stored, archive.drafted()]):
        download.start = min(download.start, earlier.start)
        download.end = max(download.end, earlier.end)
        download.covered |= _surely_covered(earlier)
        download.parts += earlier.parts
    missing = spans_of(days_in(download.start, download.end) - download.covered)
    archive.extend(download, (page for span in missing for page in feed(ticker, *span)))

    if not download.parts:
        nothing = f"{archive.origin} has nothing from {download.start} to {download.end}"
        if needed:
            raise NoData(f"{nothing}. Check the ticker, and how far back your plan reaches.")
        return nothing
    added = len(archive.rows(download)) - (len(stored.parts[0]) if stored else 0)
    report = f"{added:,} new articles in {archive.path}"
    settled = days_in(download.start, min(download.end, today() - UNSETTLED))
    for first, last in spans_of(settled - download.covered):
        if last - first >= _LONG_SILENCE:
            report += (
                f"; your plan may not reach {first} to {last}, which is not counted as fetched"
            )
    # Days before the first that was served are asked for again only if a command names them.
    oldest = download.parts[0]["published_at"].min().date()
    download.start = max(download.start, min([oldest, *download.covered]))
    archive.publish(download)
    return report


def _surely_covered(download: Download) -> set[date]:
    """Format 1 counted days beyond a plan's reach as covered, so its long silences do not count."""
    if download.format_version > 1:
        return download.covered
    silent = download.covered.difference(download.parts[0]["published_at"].dt.date)
    long = [days_in(*span) for span in spans_of(silent) if span[1] - span[0] >= _LONG_SILENCE]
    return download.covered.difference(*long)


def _profile(ask: Callable[[str], dict[str, str]], ticker: str, path: Path) -> str:
    if not (facts := ask(ticker)):
        return "the vendor has none"
    # Nothing says since when a profile has been true, so it counts from today.
    write_table(pd.DataFrame([{"ticker": ticker, "as_of": today(), **facts}]), path)
    return f"saved in {path}"
