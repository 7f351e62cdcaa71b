"""Alpha Vantage's bars and news. It sends every failure as HTTP 200."""

import re
from collections.abc import Iterator
from datetime import date
from typing import Any

import httpx
import pandas as pd

from qtcore.progress import console
from qtcore.reading.cells.times import NEW_YORK, localize
from qtcore.vendors.calls import Blocked, Service, Throttled, VendorError
from qtcore.vendors.interface import NewsVendor, Page, PriceVendor
from qtcore.vendors.periods import DAY, Span, today

# The 100 bars of a compact reply reach at least the first of these days back, and may the second.
_COMPACT_SURELY, _COMPACT_PERHAPS = 135 * DAY, 160 * DAY
_COLUMNS = {
    "adjusted close": "adj_close",
    "split coefficient": "split",
    "dividend amount": "dividend",
}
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


class AlphaVantage(Service, PriceVendor, NewsVendor):
    name = "Alpha Vantage"
    address = "https://www.alphavantage.co"
    variable = "ALPHAVANTAGE"
    seconds_between_calls = 1.1

    def __init__(self, interval: str = "1d", adjusted: bool = True) -> None:
        Service.__init__(self)
        PriceVendor.__init__(self, interval, adjusted)
        if interval == "1d" and not adjusted:
            self.default_start = today() - _COMPACT_SURELY

    def bars(self, ticker: str, start: date, end: date) -> Iterator[Page]:
        if self.interval == "1d":
            yield self._daily(ticker, (start, end))
            return
        for month in pd.period_range(start, max(start, min(end, today())), freq="M"):
            bars = self._series(
                "TIME_SERIES_INTRADAY",
                ticker,
                interval=self.interval,
                month=str(month),
                outputsize="full",
                adjusted=str(self.adjusted).lower(),
            )
            days = max(month.start_time.date(), start), min(month.end_time.date(), end)
            yield self.bar_page(ticker, bars, days)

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
            articles = self.articles(ticker, feed, NEW_YORK)
            if articles is None or len(feed) < _SMALLEST_PAGE:
                yield Page(articles, (start, end))
                return
            # Not from the articles: the reader may have put their times later.
            newest = pd.Timestamp(max(str(article.get("time_published")) for article in feed))
            yield Page(articles, (start, min(newest.date() - DAY, end)))
            if newest.floor("min") <= since:
                console.print(f"{ticker}: one minute fills a reply; {since} may be incomplete.")
            since = max(newest.floor("min"), since + pd.Timedelta(minutes=1))
        yield Page(None, (start, end))

    def _daily(self, ticker: str, days: Span) -> Page:
        if (coin := ticker.removeprefix("CRYPTO:")) != ticker:
            bars = self._series("DIGITAL_CURRENCY_DAILY", coin, market="USD")
            return self.bar_page(ticker, bars, days, close=pd.Timedelta(days=1))
        function = "TIME_SERIES_DAILY_ADJUSTED" if self.adjusted else "TIME_SERIES_DAILY"
        age = today() - days[0]
        # The full history is paid for, so it is asked for only if the last 100 bars fall short.
        if age <= _COMPACT_PERHAPS:
            bars = self._series(function, ticker, outputsize="compact")
            if age <= _COMPACT_SURELY or len(bars) < 100 or bars.index.min().date() <= days[0]:
                return self.bar_page(ticker, bars, days)
        return self.bar_page(ticker, self._series(function, ticker, outputsize="full"), days)

    def _series(self, function: str, symbol: str, **params: str) -> pd.DataFrame:
        reply = self._query(function, symbol=symbol, **params)
        series = [bars for label, bars in reply.items() if label.startswith("Time Series")]
        if not series:
            raise VendorError(f"{self.name}'s reply holds no time series.")
        try:
            about = reply.get("Meta Data", {})
            zone = next((about[key] for key in about if key.endswith("Time Zone")), NEW_YORK)
            bars = pd.DataFrame.from_dict(series[0], orient="index").astype(float)
            bars.index = localize(pd.to_datetime(bars.index), zone).tz_convert(zone)
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise VendorError(
                f"{self.name}'s bars are unreadable ({self.quoted(error)})."
            ) from None
        # Its names are numbered, as in "4. close".
        return bars.rename(columns=lambda name: name.partition(". ")[2]).rename(columns=_COLUMNS)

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
        if "paid" in cause and function == "TIME_SERIES_DAILY":
            # Other tickers may need no more than a free key gets.
            return VendorError(
                f"{message} A free key gets the last 100 bars, which do not reach the start or "
                "join the file. Give a later --start, with another --out or --force."
            )
        if "paid" in cause and function.startswith("TIME_SERIES"):
            message += " Yahoo needs no key, and --unadjusted gets a free key 100 daily bars."
        return failure(message)
