"""Yahoo's bars, through yfinance. They need no key, and are for personal use."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date
from functools import partial
from typing import Any

import pandas as pd

from qtcore.errors import InputError
from qtcore.reading.cells.times import NEW_YORK
from qtcore.remote import excerpt
from qtcore.vendors.calls import (
    Pacer,
    TemporaryFailure,
    Throttled,
    VendorError,
    connection_failure,
)
from qtcore.vendors.interface import US_CLOSE, Page, PriceVendor
from qtcore.vendors.periods import DAY, Span, today, windows

# How many days back Yahoo serves each length of intraday bar, whatever the exchange's zone.
_DEPTH = {"1min": 28, "5min": 58, "15min": 58, "30min": 58, "60min": 728}
_COLUMNS = {
    **{name.title(): name for name in ("open", "high", "low", "close", "volume")},
    **{"Adj Close": "adj_close", "Stock Splits": "split", "Dividends": "dividend"},
}
_NO_BARS = re.compile(
    r"no data found|data doesn't exist|delisted|cannot be after end date", re.IGNORECASE
)
_OUTAGE = re.compile(r"internal|unavailable|gateway|time.?out|timed out", re.IGNORECASE)


class Yahoo(PriceVendor):
    name = "Yahoo"

    def __init__(self, interval: str = "1d", adjusted: bool = True) -> None:
        if not adjusted:
            raise InputError(
                "Yahoo's prices are always adjusted for splits. Leave out --unadjusted."
            )
        super().__init__(interval)
        if interval in _DEPTH:
            self.default_start = self.earliest = today() - _DEPTH[interval] * DAY
        self._pacer = Pacer(0.5)

    def bars(self, ticker: str, start: date, end: date) -> Iterator[Page]:
        # A request for minute bars spans 8 days at most.
        for days in windows(start, end, 7) if self.interval == "1min" else [(start, end)]:
            yield self._pacer.call(partial(self._page, ticker, days))

    def _page(self, ticker: str, days: Span) -> Page:
        import yfinance

        # Share classes are BRK.B in lists of members. Neither letter is an exchange's suffix.
        listing = yfinance.Ticker(re.sub(r"\.([AB])$", r"-\1", ticker))
        history = self._history(listing, days)
        if history.empty:
            return Page(None, days)
        bars = history.filter(list(_COLUMNS)).rename(columns=_COLUMNS)
        return self.bar_page(ticker, bars, days, _close(listing, str(history.index.tz)))

    def _history(self, listing: Any, days: Span) -> pd.DataFrame:
        import yfinance
        from yfinance import exceptions

        # yfinance keeps its replies, so it would repeat an error page, or prices before a split.
        yfinance.data.YfData.cache_get.cache_clear()
        # Left as it is, yfinance logs a failure and returns an empty frame.
        hidden, yfinance.config.debug.hide_exceptions = yfinance.config.debug.hide_exceptions, False
        try:
            return listing.history(
                start=days[0].isoformat(),
                end=(days[1] + DAY).isoformat(),
                interval=self.interval.replace("min", "m"),
                auto_adjust=False,
                actions=True,
                timeout=30,
            )
        except exceptions.YFRateLimitError:
            raise Throttled("Yahoo's rate limit was reached.") from None
        except exceptions.YFTzMissingError:
            return pd.DataFrame()
        except exceptions.YFPricesMissingError as error:
            return _no_bars(listing, getattr(error, "yahoo_reason", None) or "")
        except (json.JSONDecodeError, exceptions.YFDataException):
            raise TemporaryFailure("Yahoo is out of order: it sent an error page.") from None
        except OSError as error:
            raise connection_failure(self.name, error) from None
        except Exception as error:  # An odd reply can raise anything inside yfinance.
            raise TemporaryFailure(f"Yahoo's reply is unreadable ({excerpt(error)}).") from None
        finally:
            yfinance.config.debug.hide_exceptions = hidden


def _no_bars(listing: Any, reason: str) -> pd.DataFrame:
    """yfinance raises the same error for days without bars, for a refusal and for an outage."""
    metadata = _metadata(listing)
    # A true reply describes the ticker even when it holds no bars.
    unanswered = not reason and metadata is not None and "exchangeTimezoneName" not in metadata
    if unanswered or _OUTAGE.search(reason):
        raise TemporaryFailure(f"Yahoo is out of order ({excerpt(reason) or 'an empty reply'}).")
    if reason and not _NO_BARS.search(reason):
        raise VendorError(f"Yahoo refused: {excerpt(reason)}")
    return pd.DataFrame()


def _close(listing: Any, zone: str) -> pd.Timedelta:
    """The time on the exchange's clock at which its daily bar ends."""
    with suppress(KeyError, TypeError, AttributeError):
        session = (_metadata(listing) or {})["currentTradingPeriod"]["regular"]
        start, end = session["start"].tz_localize(None), session["end"].tz_localize(None)
        return min(end - start.normalize(), pd.Timedelta(days=1))
    return US_CLOSE if zone == NEW_YORK else pd.Timedelta(days=1)


def _metadata(listing: Any) -> Mapping[str, Any] | None:
    with suppress(Exception):  # yfinance fails on the trading hours of some empty replies.
        return listing.history_metadata
    return None
