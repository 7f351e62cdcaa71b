"""Finnhub's news, press releases and company profiles."""

from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime
from typing import Any

import httpx

from qtcore.progress import console
from qtcore.reading.cells.times import NEW_YORK
from qtcore.reading.outlets import PRESS_RELEASE
from qtcore.vendors.calls import Blocked, Service, VendorError
from qtcore.vendors.interface import NewsVendor, Page
from qtcore.vendors.periods import DAY, Span, today, windows

Records = list[dict[str, Any]]

_WINDOW_DAYS = 30
# A free key reaches back a year, give or take the margin. Older days come back empty.
_FREE_DEPTH, _MARGIN = 365 * DAY, 2 * DAY
# Replies are cut off without a word near 250 articles, and for some users sooner.
_SURELY_WHOLE = 50
_NEARLY_FULL = 200
# The market value and share count are today's, so in any back-test they come from the future.
_PROFILE = {
    "name": "name",
    "industry": "finnhubIndustry",
    "exchange": "exchange",
    "country": "country",
    "currency": "currency",
    "ipo": "ipo",
}


class Finnhub(Service, NewsVendor):
    name = "Finnhub"
    address = "https://finnhub.io/api/v1"
    variable = "FINNHUB"
    seconds_between_calls = 1.05

    def news(self, ticker: str, start: date, end: date) -> Iterator[Page]:
        def ask(first: date, last: date) -> Records:
            return self._records(self._span("/company-news", ticker, first, last))

        for records, days in _served(ask, ticker, start, end):
            # These two keys tell the reader that the stamps are Finnhub's, and need correcting.
            marked = [{"related": "", "source": ""} | record for record in records]
            yield Page(self.articles(ticker, marked, "UTC"), days)

    def press_releases(self, ticker: str, start: date, end: date) -> Iterator[Page]:
        def ask(first: date, last: date) -> Records:
            reply = self._span("/press-releases", ticker, first, last)
            listed = reply.get("majorDevelopment") or [] if isinstance(reply, dict) else None
            return [record | {"source": PRESS_RELEASE} for record in self._records(listed)]

        for days in windows(start, end, _WINDOW_DAYS):
            yield Page(self.articles(ticker, _all_records(ask, ticker, *days), NEW_YORK), days)

    def profile(self, ticker: str) -> dict[str, str]:
        """What Finnhub says about a company. It is empty for funds and unknown tickers."""
        reply = self._ask("/stock/profile2", symbol=ticker)
        known = reply if isinstance(reply, dict) else {}
        return {ours: str(known[theirs]) for ours, theirs in _PROFILE.items() if known.get(theirs)}

    def _span(self, path: str, ticker: str, first: date, last: date) -> Any:
        return self._ask(path, **{"symbol": ticker, "from": str(first), "to": str(last)})

    def _records(self, listed: object) -> Records:
        if not isinstance(listed, list) or not all(isinstance(one, dict) for one in listed):
            raise VendorError(f"{self.name}'s reply is not a list of articles.")
        return listed

    def _ask(self, path: str, **params: str) -> Any:
        def interpret(response: httpx.Response) -> Any:
            status = response.status_code
            if status == 401 and "key" in response.text.lower():
                raise Blocked(f"{self.name} refused the key. Check FINNHUB_API_KEY.")
            if status in (401, 403):
                raise VendorError(
                    f"{self.name}'s {path} needs a paid plan for this ticker "
                    f"(HTTP {status}: {self.quoted(response.text)})."
                )
            reply = self.document(response)
            if isinstance(reply, dict) and "error" in reply:
                raise VendorError(f"{self.name}'s reply is an error: {self.quoted(reply['error'])}")
            return reply

        return self.get(path, interpret, params, {"X-Finnhub-Token": self.key})


def _served(
    ask: Callable[[date, date], Records], ticker: str, start: date, end: date
) -> Iterator[tuple[Records, Span]]:
    """The records of each window, and those of its days that the plan is known to reach."""
    horizon = today() - _FREE_DEPTH
    reached = horizon + _MARGIN
    for first, last in windows(start, end, _WINDOW_DAYS):
        records = _all_records(ask, ticker, first, last)
        if older := [day for day in map(_day, records) if day and day < horizon - _MARGIN]:
            reached = min(reached, *older)
        yield records, (max(first, reached), last)


def _all_records(
    ask: Callable[[date, date], Records], ticker: str, first: date, last: date
) -> Records:
    """A reply that is cut off keeps its newest records.

    So a large one is followed by a request that ends on its oldest day, which finds the rest
    wherever the cap lies.
    """
    records: Records = []
    while last >= first:
        reply = ask(first, last)
        dated = [(day, record) for record in reply if (day := _day(record))]
        records += [record for _, record in dated]
        if len(reply) < _SURELY_WHOLE or not dated:
            break
        oldest = min(day for day, _ in dated)
        if oldest >= last and len(reply) >= _NEARLY_FULL:
            console.print(f"{ticker}: one day fills a reply, so {last} may be incomplete.")
        last = max(oldest, first) if last > max(oldest, first) else last - DAY
    return records


def _day(record: dict[str, Any]) -> date | None:
    """The day of a record, or None if it has no usable time and so cannot be placed."""
    stamp = record.get("datetime")
    try:
        if isinstance(stamp, int | float):
            return datetime.fromtimestamp(stamp, UTC).date() if stamp > 1e8 else None
        return date.fromisoformat(str(stamp)[:10])
    except (ValueError, OverflowError):
        return None
