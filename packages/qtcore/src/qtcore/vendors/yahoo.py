"""Yahoo's bars, through yfinance. They need no key, and are for personal use."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from datetime import date

import pandas as pd

from qtcore.vendors.archive import DAY, Page
from qtcore.vendors.calls import Pacer, Throttled, Unreachable, VendorError
from qtcore.vendors.replies import bars_in

# How many days back Yahoo serves each length of intraday bar.
DEPTH = {"1min": 28, "5min": 58, "15min": 58, "30min": 58, "60min": 728}
_WEEK = 7 * DAY


class Yahoo(AbstractContextManager["Yahoo"]):
    name = "Yahoo"

    def __init__(self, interval: str) -> None:
        self.interval = interval
        self._pacer = Pacer(0.5)

    def __exit__(self, *_: object) -> None:
        pass

    def bars(self, ticker: str, start: date, end: date) -> Iterator[Page]:
        if self.interval != "1min":
            yield self._page(ticker, start, end), end
            return
        # A request spans 8 days at most. The last is a whole week too, since one without a
        # session would be an error.
        for day in pd.date_range(start, end, freq=_WEEK).date:
            last = min(day + _WEEK - DAY, end)
            yield self._page(ticker, max(start, last - _WEEK + DAY), last), last

    def _page(self, ticker: str, start: date, end: date) -> pd.DataFrame | None:
        history = self._pacer.call(lambda: self._history(ticker, start, end))
        priced = not history.empty and history["Close"].notna().any()
        if priced and self.interval == "1d":
            # The index is in the market's own zone, and the newest bar can carry a time of day.
            history.index = history.index.tz_localize(None).normalize()
        return bars_in(history.dropna(subset="Close"), self.name, ticker) if priced else None

    def _history(self, ticker: str, start: date, end: date) -> pd.DataFrame:
        import yfinance
        from yfinance.exceptions import YFRateLimitError

        # Left as it is, yfinance logs a failure and returns an empty frame.
        hidden, yfinance.config.debug.hide_exceptions = yfinance.config.debug.hide_exceptions, False
        try:
            return yfinance.Ticker(ticker).history(
                start=start.isoformat(),
                end=(end + DAY).isoformat(),
                interval=self.interval.replace("min", "m"),
                auto_adjust=False,
                actions=False,
            )
        except YFRateLimitError:
            raise Throttled("Yahoo's rate limit was reached.") from None
        except OSError as error:
            raise Unreachable(f"The connection to Yahoo failed ({error}).") from None
        except Exception as error:  # An odd reply can raise anything inside yfinance.
            raise VendorError(f"Yahoo has no bars ({error}). Check the ticker and dates.") from None
        finally:
            yfinance.config.debug.hide_exceptions = hidden
