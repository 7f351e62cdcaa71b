"""What a vendor's client provides, and how its replies become rows in Primo's form."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from datetime import date
from typing import Any, NamedTuple

import pandas as pd

from qtcore.errors import InputError
from qtcore.reading import read_news
from qtcore.reading.cells.times import NEW_YORK
from qtcore.vendors.calls import VendorError
from qtcore.vendors.periods import DAY, Span, today

INTERVALS = ("1d", "1min", "5min", "15min", "30min", "60min")
US_CLOSE = pd.Timedelta(hours=16)
# Quotes are delayed by a quarter of an hour, and a bar can change until they have caught up.
_DELAY = pd.Timedelta(minutes=20)


class Page(NamedTuple):
    """Rows in Primo's form, or None, and the days in `zone` that are complete once they are in."""

    rows: pd.DataFrame | None
    days: Span
    zone: str = NEW_YORK


class Vendor(AbstractContextManager[Any]):
    name: str

    def __exit__(self, *_: object) -> None:
        pass


class PriceVendor(Vendor):
    """A source of bars. `adjusted=False` asks for them without an adjusted close."""

    def __init__(self, interval: str = "1d", adjusted: bool = True) -> None:
        self.interval, self.adjusted = interval, adjusted
        self.default_start = date(2000, 1, 1) if interval == "1d" else today() - 30 * DAY
        # No request may begin before this day.
        self.earliest = date.min

    @abstractmethod
    def bars(self, ticker: str, start: date, end: date) -> Iterator[Page]:
        """The bars of these days at the ticker's exchange, oldest page first. See `bar_page`."""

    def expect(self, tickers: Mapping[str, date | None]) -> None:
        """Learn which tickers will be asked for, and the last day of each in a universe it left."""

    def bar_page(
        self, ticker: str, bars: pd.DataFrame, days: Span, close: pd.Timedelta = US_CLOSE
    ) -> Page:
        """The page of those bars that belong to the days, have ended, and hold a trade.

        `bars` has Primo's column names, and is indexed by times in the exchange's zone. `close` is
        the time on the exchange's clock at which a daily bar ends.
        """
        if bars.empty:
            return Page(None, days)
        if not {"open", "high", "low", "close"} <= set(bars):
            raise VendorError(f"{self.name}'s bars lack an open, a high, a low or a close.")
        bars = bars.sort_index()
        times = pd.DatetimeIndex(bars.index)
        dates, now = times.tz_localize(None).normalize(), pd.Timestamp.now(times.tz)
        if self.interval == "1d":
            time = {"date": dates}
            ended = dates + close + _DELAY <= now.tz_localize(None)
        else:
            time = {"timestamp": times.tz_convert("UTC")}
            ended = times + pd.Timedelta(self.interval) + _DELAY <= now
        adjusted = bars.get("adj_close", bars["close"])
        bars = pd.DataFrame(time, bars.index).assign(
            ticker=ticker, **bars.assign(adj_close=adjusted)
        )
        bars = bars[ended & (dates.date >= days[0]) & (dates.date <= days[1])]

        # Zeros or blanks stand for a bar that is not in yet, or in which nothing traded.
        values = bars.reindex(columns=["open", "high", "low", "close", "volume"]).fillna(0)
        blank = (values.drop(columns="volume") == 0).any(axis=1)
        trailing = blank[::-1].cummin()[::-1]
        bars = bars[~(trailing | (blank & (values["volume"] == 0)))]
        return Page(bars.reset_index(drop=True) if len(bars) else None, days, str(times.tz))


class NewsVendor(Vendor):
    """A source of articles.

    It may also have `press_releases`, which is like `news`, and `profile(ticker)`, which gives a
    mapping of facts about the company.
    """

    @abstractmethod
    def news(self, ticker: str, start: date, end: date) -> Iterator[Page]:
        """The articles of these days, oldest page first. See `articles`."""

    def articles(
        self, ticker: str, records: list[dict[str, Any]], zone: str
    ) -> pd.DataFrame | None:
        """Records as news of the ticker, whichever others they mention.

        Their keys are any that `read_news` knows, and `zone` is that of times which name none.
        """
        if not records:
            return None
        cells = pd.DataFrame(records).drop(columns="ticker_sentiment", errors="ignore")
        try:
            return read_news(cells.assign(ticker=ticker), timezone=zone)
        except InputError as fault:
            raise VendorError(str(fault).replace("the DataFrame", f"{self.name}'s reply")) from None
