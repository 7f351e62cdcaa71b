"""Yahoo's bars, through yfinance. They need no key, and are for personal use."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from datetime import date

import pandas as pd

from qtcore.vendors.archive import DAY, Page
from qtcore.vendors.calls import Pacer, Throttled, Unreachable, VendorError
from qtcore.vendors.replies import bars_in

# How many days back Yahoo serves each length of intraday bar in one request.
DEPTH = {"1min": 7, "5min": 58, "15min": 58, "30min": 58, "60min": 728}


class Yahoo(AbstractContextManager["Yahoo"]):
    name = "Yahoo"

    def __init__(self, interval: str) -> None:
        self.interval = interval
        self._pacer = Pacer(0.5)

    def __exit__(self, *_: object) -> None:
        pass

    def bars(self, ticker: str, start: date, end: date) -> Iterator[Page]:
        history = self._pacer.call(lambda: self._history(ticker, start, end))
        priced = not history.empty and history["Close"].notna().any()
        if priced and self.interval == "1d":
            # The index is in the market's own zone, and the newest bar can carry a time of day.
            history.index = history.index.tz_localize(None).normalize()
        yield bars_in(history.dropna(subset="Close"), self.name, ticker) if priced else None, end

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
