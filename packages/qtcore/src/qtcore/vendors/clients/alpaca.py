"""Alpaca's bars, splits, dividends and news of US stocks, through alpaca-py."""

import html
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from qtcore.errors import InputError, require_extra
from qtcore.reading.cells.times import NEW_YORK
from qtcore.remote import excerpt
from qtcore.vendors.calls import (
    TIMEOUT_SECONDS,
    Blocked,
    Pacer,
    TemporaryFailure,
    VendorError,
    address_of,
    connection_failure,
    required_key,
    transient_refusal,
)
from qtcore.vendors.interface import NewsVendor, Page, PriceVendor
from qtcore.vendors.periods import DAY, Span, today, windows

KEYS = ("APCA_API_KEY_ID", "APCA_API_SECRET_KEY")

_FIRST_DAY = date(2016, 1, 1)
_TICKERS_AT_ONCE = 100
_INTRADAY_WINDOW_DAYS = 90
# The free plan refuses a request that reaches into the last quarter of an hour.
_EMBARGO = pd.Timedelta(minutes=16)
# Actions are found by the day of their payment, which can be months from their ex-date.
_PAYMENT_LAG = 120 * DAY
_ACTIONS = ["forward_split", "reverse_split", "cash_dividend"]
_FIELDS = {"o": "open", "h": "high", "l": "low", "c": "close", "v": "volume"}


def open_client(kind: Any, *, retries: bool = True, **options: Any) -> Any:
    """One of alpaca-py's clients, with the keys of the environment and a timeout.

    Its own `retries` repeat any request that meets a 429 or a 504, an order too.
    """
    client = kind(*(required_key("Alpaca", variable) for variable in KEYS), **options)
    # The clients have no setting for a timeout, and would wait for ever.
    client._session.request = partial(client._session.request, timeout=TIMEOUT_SECONDS)
    if not retries:
        client._retry = 0
    return client


@contextmanager
def _unreadable_refused() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise VendorError(f"Alpaca's reply is unreadable ({type(error).__name__}).") from None


class Alpaca(PriceVendor, NewsVendor):
    name = "Alpaca"

    def __init__(self, interval: str = "1d", adjusted: bool = True) -> None:
        if not adjusted:
            raise InputError("Alpaca's prices are as traded already. Leave out --unadjusted.")
        require_extra("alpaca", "alpaca")
        from alpaca.common.enums import BaseURL
        from alpaca.data import StockHistoricalDataClient

        super().__init__(interval)
        self.earliest = _FIRST_DAY
        if interval == "1d":
            self.default_start = _FIRST_DAY
        address = address_of("ALPACA", BaseURL.DATA.value).rstrip("/")
        self._client = open_client(StockHistoricalDataClient, url_override=address)
        # Plans differ fifty-fold in their limits, so calls go out until Alpaca asks for a wait.
        self._pacer = Pacer(0)
        self._left_on: Mapping[str, date | None] = {}
        self._waiting: list[str] = []
        self._fetched_ahead: dict[str, tuple[Span, pd.DataFrame]] = {}

    def expect(self, tickers: Mapping[str, date | None]) -> None:
        self._left_on = tickers
        self._waiting = [ticker for ticker, last_day in tickers.items() if last_day is None]

    def bars(self, ticker: str, start: date, end: date) -> Iterator[Page]:
        if self.interval == "1d":
            yield self.bar_page(ticker, self._daily(ticker, (start, end)), (start, end))
            return
        for days in windows(start, end, _INTRADAY_WINDOW_DAYS):
            yield self.bar_page(ticker, self._bars([ticker], days)[ticker], days)

    def news(self, ticker: str, start: date, end: date) -> Iterator[Page]:
        from alpaca.data import NewsRequest

        request = NewsRequest(
            symbols=alpaca_symbol(ticker), sort="asc", limit=50, **_times(start, end)
        )
        for listed in self._replies("v1beta1", "/news", request, "news"):
            with _unreadable_refused():
                records = list(map(_article, listed or []))
            articles = self.articles(ticker, records, "UTC")
            if articles is not None:
                # Not from the articles: the reader may have put their times later.
                newest = pd.Timestamp(records[-1]["published_at"]).tz_convert(NEW_YORK).date()
                yield Page(articles, (start, min(newest - DAY, end)))
        yield Page(None, (start, end))

    def _daily(self, ticker: str, days: Span) -> pd.DataFrame:
        """A ticker's bars. The same requests bring those of the tickers that come next."""
        if ticker in self._waiting:
            position = self._waiting.index(ticker)
            group = self._waiting[position : position + _TICKERS_AT_ONCE]
            del self._waiting[: position + _TICKERS_AT_ONCE]
            try:
                found = self._bars(group, days)
            except VendorError as failure:
                # One symbol that Alpaca rejects fails its group, which is then asked for singly.
                if isinstance(failure, Blocked) or len(group) == 1:
                    raise
                found = {}
            self._fetched_ahead |= {name: (days, bars) for name, bars in found.items()}
        with suppress(KeyError):
            (first, last), bars = self._fetched_ahead.pop(ticker)
            if first <= days[0] and days[1] <= last:
                return bars
        return self._bars([ticker], days)[ticker]

    @_unreadable_refused()
    def _bars(self, tickers: Sequence[str], days: Span) -> dict[str, pd.DataFrame]:
        """Each ticker's bars as traded, with their adjusted close, splits and dividends."""
        symbols, last_day = list(map(alpaca_symbol, tickers)), self._left_on.get(tickers[0])
        # A symbol that left a universe may since have passed to another company.
        as_of = str(last_day) if last_day and last_day < today() else None
        traded = self._series(symbols, days, "raw", as_of)
        found = dict.fromkeys(tickers, pd.DataFrame())
        if not traded:
            return found
        adjusted, actions = self._series(symbols, days, "all", as_of), self._actions(symbols, days)
        for ticker, symbol in zip(tickers, symbols, strict=True):
            if symbol in traded:
                closes = adjusted[symbol]["close"] if symbol in adjusted else np.nan
                bars = traded[symbol].assign(adj_close=closes)
                found[ticker] = _with_actions(bars, actions[symbol], days[0])
        return found

    def _series(
        self, symbols: list[str], days: Span, adjustment: str, as_of: str | None
    ) -> dict[str, pd.DataFrame]:
        from alpaca.data import StockBarsRequest, TimeFrame, TimeFrameUnit

        times = _times(*days)
        times["end"] = min(times["end"], (pd.Timestamp.now("UTC") - _EMBARGO).to_pydatetime())
        if times["end"] < times["start"]:
            return {}
        timeframe = {"1d": TimeFrame.Day, "60min": TimeFrame.Hour}.get(self.interval) or TimeFrame(
            int(self.interval.removesuffix("min")), TimeFrameUnit.Minute
        )
        options: dict[str, Any] = {"adjustment": adjustment, "asof": as_of, "feed": "sip", **times}
        request = StockBarsRequest(
            symbol_or_symbols=symbols, timeframe=timeframe, limit=10_000, **options
        )
        parts = defaultdict(list)
        for by_symbol in self._replies("v2", "/stocks/bars", request, "bars"):
            for symbol, records in (by_symbol or {}).items():
                bars = pd.DataFrame(records, columns=["t", *_FIELDS]).rename(columns=_FIELDS)
                starts = pd.to_datetime(bars.pop("t"), utc=True).dt.tz_convert(NEW_YORK)
                parts[symbol].append(bars.set_index(starts))
        return {symbol: pd.concat(frames) for symbol, frames in parts.items()}

    def _actions(self, symbols: list[str], days: Span) -> dict[str, list[tuple[str, Any]]]:
        """Each symbol's corporate actions, with the kind of each."""
        from alpaca.data.requests import CorporateActionsRequest

        request = CorporateActionsRequest(start=days[0] - _PAYMENT_LAG, end=days[1] + _PAYMENT_LAG)
        filters = {"symbols": ",".join(symbols), "types": ",".join(_ACTIONS)}
        actions = defaultdict(list)
        for by_kind in self._replies(
            "v1", "/corporate-actions", request, "corporate_actions", **filters
        ):
            for kind, listed in (by_kind or {}).items():
                for action in listed:
                    actions[action["symbol"]].append((kind, action))
        return actions

    def _replies(
        self, version: str, path: str, request: Any, key: str, **filters: str
    ) -> Iterator[Any]:
        """What each page holds under `key`.

        The client's own paging would start over after any failure, and stop at a request's limit.
        """
        params = request.to_request_fields() | filters
        while True:
            reply = self._pacer.call(partial(self._get, version, path, params))
            if not isinstance(reply, dict) or key not in reply:
                raise VendorError(f"{self.name}'s reply holds no {key.replace('_', ' ')}.")
            yield reply[key]
            if not reply.get("next_page_token"):
                return
            params["page_token"] = reply["next_page_token"]

    def _get(self, version: str, path: str, params: dict[str, Any]) -> Any:
        from alpaca.common.exceptions import APIError

        keys = [os.environ[variable].strip() for variable in KEYS]
        try:
            return self._client.get(path, params, api_version=version)
        except APIError as error:
            status, said = error.status_code, excerpt(error, keys)
            if failure := transient_refusal(self.name, error.response):
                raise failure from None
            if status in (401, 403):
                raise Blocked(
                    f"{self.name} refused the keys or their plan (HTTP {status}: {said}). "
                    f"Check {' and '.join(KEYS)}."
                ) from None
            raise VendorError(f"{self.name} refused with HTTP {status}: {said}") from None
        except ValueError:
            raise TemporaryFailure(f"{self.name}'s reply was not JSON.") from None
        except OSError as error:
            raise connection_failure(self.name, error, keys) from None


def alpaca_symbol(ticker: str) -> str:
    """Alpaca writes BRK.B for Yahoo's BRK-B."""
    return ticker.replace("-", ".")


def _times(first: date, last: date) -> dict[str, Any]:
    """The first and the last moment of these days in New York."""
    end = pd.Timestamp(last + DAY, tz=NEW_YORK) - pd.Timedelta(seconds=1)
    return {"start": pd.Timestamp(first, tz=NEW_YORK), "end": end}


def _article(record: dict[str, Any]) -> dict[str, Any]:
    """Only an article's latest text is served, so it counts from its last update."""
    stamps = filter(None, (record.get("created_at"), record.get("updated_at")))
    texts = {key: html.unescape(record.get(key) or "") for key in ("headline", "summary", "source")}
    return {"published_at": max(stamps, key=pd.Timestamp, default=None), **texts}


def _with_actions(bars: pd.DataFrame, actions: list[tuple[str, Any]], first: date) -> pd.DataFrame:
    """The bars with each split and dividend on the first bar of its ex-date or after."""
    splits, dividends = np.ones(len(bars)), np.zeros(len(bars))
    overnight_fall = np.log(bars["close"].shift() / bars["open"]).to_numpy()
    adjustment = np.log(bars["adj_close"] / bars["close"]).diff().to_numpy()
    for kind, action in actions:
        ex_date = pd.Timestamp(action["ex_date"], tz=NEW_YORK)
        row = bars.index.searchsorted(ex_date)
        if row == len(bars) or ex_date.date() < first:
            continue
        if kind == "cash_dividends":
            dividends[row] += action["rate"]
            continue
        ratio = action["new_rate"] / action["old_rate"]
        # Actions go by symbol alone, so one that the prices do not show was another company's.
        shown = np.array([overnight_fall[row], adjustment[row]]) / np.log(ratio)
        if row == 0 or (abs(shown - 1) < 0.5).any():
            splits[row] *= ratio
    return bars.assign(split=splits, dividend=dividends)
