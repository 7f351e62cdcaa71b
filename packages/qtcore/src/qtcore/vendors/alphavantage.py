"""Alpha Vantage's bars and news. It sends every failure as HTTP 200."""

import re
from collections.abc import Iterator
from datetime import date
from typing import Any

import httpx
import pandas as pd

from qtcore.progress import console
from qtcore.reading.times import NEW_YORK
from qtcore.vendors.archive import DAY, Page, now
from qtcore.vendors.calls import Blocked, Service, Throttled, VendorError
from qtcore.vendors.replies import articles_in, bars_in

# The 100 bars of a compact reply reach at least this far back.
COMPACT_DAYS = 135
# A page of news holds 1,000 articles, or 50 where that limit is not honoured.
_SMALLEST_PAGE = 50
_MINUTE = "%Y%m%dT%H%M"

# Tried in order, because the notice about bursts also names the daily quota and the paid plans.
_NOTICES: dict[str, tuple[type[VendorError], str]] = {
    r"per (second|minute)|spreading out|burst": (Throttled, "rate limit was reached"),
    r"per day|rate limit": (Blocked, "daily quota is spent; continue tomorrow"),
    r"premium": (Blocked, "endpoint needs a paid plan"),
    r"apikey|api key": (Blocked, "key was refused; check ALPHAVANTAGE_API_KEY"),
    r"": (VendorError, "reply is an error; check the ticker"),
}


class AlphaVantage(Service):
    name = "Alpha Vantage"
    address = "https://www.alphavantage.co"
    variable = "ALPHAVANTAGE"
    seconds_between_calls = 1.1

    def __init__(self, interval: str = "1d", adjusted: bool = True) -> None:
        super().__init__()
        self.interval = interval
        self.adjusted = adjusted

    def bars(self, ticker: str, start: date, end: date) -> Iterator[Page]:
        if self.interval == "1d":
            function = "TIME_SERIES_DAILY_ADJUSTED" if self.adjusted else "TIME_SERIES_DAILY"
            size = "compact" if (now().date() - start).days <= COMPACT_DAYS else "full"
            yield self._series(function, ticker, outputsize=size), end
            return
        for month in pd.period_range(start, end, freq="M"):
            bars = self._series(
                "TIME_SERIES_INTRADAY",
                ticker,
                interval=self.interval,
                month=str(month),
                outputsize="full",
                adjusted=str(self.adjusted).lower(),
            )
            yield bars, min(month.end_time.date(), end)

    def news(self, ticker: str, start: date, end: date) -> Iterator[Page]:
        """Pages from the oldest on. There is no cursor, so each starts where the last ended."""
        since, until = pd.Timestamp(start), pd.Timestamp(end + DAY)
        while since <= until:
            feed = self._query(
                "NEWS_SENTIMENT",
                tickers=ticker,
                time_from=since.strftime(_MINUTE),
                time_to=until.strftime(_MINUTE),
                sort="EARLIEST",
                limit="1000",
            ).get("feed")
            if not isinstance(feed, list):
                raise VendorError(f"{self.name}'s reply holds no news feed.")
            # The zone is not documented. Of UTC and New York, this is the later reading.
            articles = articles_in(feed, self.name, ticker, NEW_YORK)
            if articles is None or len(feed) < _SMALLEST_PAGE:
                yield articles, end
                return
            newest = articles["published_at"].max().tz_convert(NEW_YORK).tz_localize(None)
            yield articles, min(newest.date() - DAY, end)
            if newest.floor("min") <= since:
                console.print(f"{ticker}: one minute fills a reply; {since} may be incomplete.")
            since = max(newest.floor("min"), since + pd.Timedelta(minutes=1))
        yield None, end

    def _series(self, function: str, ticker: str, **params: str) -> pd.DataFrame | None:
        reply = self._query(function, symbol=ticker, **params)
        series = [bars for label, bars in reply.items() if label.startswith("Time Series")]
        if not series:
            raise VendorError(f"{self.name}'s reply holds no time series.")
        return bars_in(reply, self.name, ticker) if series[0] else None

    def _query(self, function: str, **params: str) -> dict[str, Any]:
        def interpret(response: httpx.Response) -> dict[str, Any]:
            reply = self.document(response)
            if not isinstance(reply, dict):
                raise VendorError(f"{self.name}'s reply is not a JSON object.")
            notice = reply.get("Error Message") or reply.get("Information") or reply.get("Note")
            if notice is None:
                return reply
            if str(notice).startswith("No articles found"):
                return {"feed": []}
            raise self._failure(function, str(notice))

        return self.get("/query", interpret, {"function": function, **params, "apikey": self.key})

    def _failure(self, function: str, notice: str) -> VendorError:
        failure, cause = next(
            meaning for words, meaning in _NOTICES.items() if re.search(words, notice, re.I)
        )
        message = f'{self.name}\'s {cause} ({function}: "{self.quoted(notice)}").'
        if "paid" in cause and function.startswith("TIME_SERIES"):
            message += " Yahoo needs no key, and --unadjusted gets a free key 100 daily bars."
        return failure(message)
