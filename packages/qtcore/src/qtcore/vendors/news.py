"""Fetching articles: only the days that a file does not cover yet are asked for."""

import os
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import partial
from itertools import chain
from pathlib import Path

import pandas as pd

from qtcore.errors import InputError, unknown_name
from qtcore.reading import read_news
from qtcore.storage.writing import write_table
from qtcore.vendors.alphavantage import AlphaVantage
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
from qtcore.vendors.finnhub import Finnhub

Feed = Callable[[str, date, date], Iterator[Page]]

VENDORS: dict[str, type[Finnhub | AlphaVantage]] = {
    "finnhub": Finnhub,
    "alphavantage": AlphaVantage,
}
# Vendors index some articles a day or two late, so the newest days are asked for again.
_UNSETTLED = 3 * DAY
_LONG_SILENCE = 31 * DAY


def fetch_news(
    tickers: Sequence[str],
    out: str | os.PathLike[str],
    *,
    vendor: str = "finnhub",
    start: date | str | None = None,
    end: date | str | None = None,
    press_releases: bool = False,
    force: bool = False,
) -> pd.DataFrame:
    """Download articles to `out/TICKER.jsonl`, or add to those files, and return them.

    The default period is the last year. Finnhub also gives each company's profile and, on a paid
    plan, its press releases. Failures and `force` are as in `fetch_prices`.
    """
    if vendor not in VENDORS:
        raise unknown_name("vendor of news", vendor, VENDORS)
    if press_releases and vendor != "finnhub":
        raise InputError("Only Finnhub has press releases. Leave out --press-releases.")
    first, last = checked_period(start, end, now().date() - 365 * DAY)
    folder, names = Path(out), checked_tickers(tickers)

    jobs: dict[str, Callable[[], str]] = {}
    paths = []
    with VENDORS[vendor]() as source:

        def job(ticker: str, feed: Feed, kind: str, name: str) -> Callable[[], str]:
            paths.append(folder / f"{name}.jsonl")
            archive = Archive(paths[-1], f"{source.name}'s {kind}", read_news, force)
            return partial(_update, archive, feed, ticker, first, last, needed=kind == "news")

        for ticker in names:
            jobs[ticker] = job(ticker, source.news, "news", ticker)
            if not isinstance(source, Finnhub):
                continue
            profile = folder / "companies" / f"{ticker}.csv"
            if force or not profile.exists():
                jobs[f"{ticker} profile"] = partial(_save_profile, source, ticker, profile)
            if press_releases:
                releases = job(
                    ticker, source.press_releases, "press releases", f"{ticker}_releases"
                )
                jobs[f"{ticker} press releases"] = releases
        run_jobs(jobs)
    return read_news([path for path in paths if path.exists()])


def _update(
    archive: Archive, feed: Feed, ticker: str, start: date, end: date, *, needed: bool
) -> str:
    stored = archive.stored()
    if stored and stored.start <= start and end <= stored.end:
        return "up to date"
    before = list(stored.parts) if stored else []
    if stored:
        start, end = min(start, stored.start), max(end, stored.end)

    holding = archive.drafted()
    if holding is None or holding.start > start:
        holding = Holding(start, start - DAY)
    holding.parts += before
    since = holding.end + DAY
    if stored and since <= stored.end:
        covered: list[Page] = [(None, stored.end)]
        earlier = feed(ticker, since, stored.start - DAY) if since < stored.start else []
        later = feed(ticker, stored.end + DAY, end) if stored.end < end else []
        pages: Iterator[Page] = chain(earlier, covered, later)
    else:
        pages = feed(ticker, since, end)
    archive.extend(holding, pages, settled=now().date() - _UNSETTLED)

    if not holding.parts:
        nothing = f"{archive.origin} has nothing from {start} to {end}"
        if needed:
            raise VendorError(f"{nothing}. Check the ticker, and how far back your plan reaches.")
        return nothing
    articles = archive.rows(holding)
    archive.publish(holding)
    report = f"{len(articles) - sum(map(len, before)):,} new articles in {archive.path}"
    oldest = articles["published_at"].min().date()
    if needed and oldest - start > _LONG_SILENCE:
        report += f"; none is older than {oldest}, and your plan may reach no further back"
    return report


def _save_profile(finnhub: Finnhub, ticker: str, path: Path) -> str:
    profile = finnhub.profile(ticker)
    if not profile:
        return "Finnhub has none"
    # Finnhub does not say since when a profile has been true, so it counts from today.
    write_table(pd.DataFrame([{"ticker": ticker, "as_of": now().date(), **profile}]), path)
    return f"saved in {path}"
