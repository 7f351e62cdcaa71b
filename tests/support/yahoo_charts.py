"""Yahoo's chart service in place of yfinance's network calls. The rest of yfinance is real."""

import json
from types import SimpleNamespace

import pandas as pd
from yfinance.exceptions import YFRateLimitError

DEPTH_DAYS = {"1m": 30, "5m": 60, "15m": 60, "60m": 730}


def simulated_bars(times):
    """Bars whose close rises by one from each to the next."""
    close = pd.Series(range(100, 100 + len(times)), times, dtype=float)
    bars = {"Open": close - 1, "High": close + 1, "Low": close - 2, "Close": close}
    return pd.DataFrame(bars | {"Adj Close": close * 0.9, "Volume": 1000})


class YahooCharts:
    """`bars` are indexed in each exchange's zone. `mishaps` answer the next requests for bars.

    A mishap is an exception, a body, or None to let a request pass.
    """

    def __init__(self):
        days = pd.bdate_range("2023-01-01", "2024-12-31", tz="America/New_York")
        self.bars = dict.fromkeys(["CRM", "NFLX"], simulated_bars(days))
        self.hours, self.events, self.mishaps, self.calls = {}, {}, [], []

    def get(self, url, params=None, timeout=None):
        ticker, reply = url.rsplit("/", 1)[1], None
        if "period1" in params:
            self.calls.append(params)
            reply = self.mishaps.pop(0) if self.mishaps else None
        if isinstance(reply, OSError | YFRateLimitError):
            raise reply
        reply = reply or self._chart(ticker, params)
        text = reply if isinstance(reply, str) else json.dumps(reply)
        return SimpleNamespace(text=text, json=lambda: json.loads(text), raise_for_status=bool)

    def _chart(self, ticker, params):
        if ticker not in self.bars:
            return refusal("No data found, symbol may be delisted")
        bars = self.bars[ticker]
        now = pd.Timestamp.now(bars.index.tz)
        start, end = (
            int((now.normalize() + pd.Timedelta(hours=hour)).timestamp())
            for hour in self.hours.get(ticker, (9.5, 16))
        )
        session = {"timezone": "", "gmtoffset": 0, "start": start, "end": end}
        meta = {
            "exchangeTimezoneName": str(now.tz),
            "instrumentType": "EQUITY",
            "currency": "USD",
            "currentTradingPeriod": dict.fromkeys(["pre", "regular", "post"], session),
        }
        first, last = params.get("period1", 0), params.get("period2", 0)
        if (
            depth := DEPTH_DAYS.get(params["interval"])
        ) and now.timestamp() - first > depth * 86400:
            return refusal(f"The requested range must be within the last {depth} days.")
        if params["interval"] == "1m" and last - first > 8 * 86400:
            return refusal("Only 8 days worth of 1m granularity data are allowed per request.")

        seconds = bars.index.as_unit("s").asi8
        wanted = (seconds >= first) & (seconds < last) & (bars.index <= now)
        result = {"meta": meta, "indicators": {"quote": [{}]}}
        if wanted.any():
            quote = bars[wanted].rename(columns=str.lower).to_dict("list")
            indicators = {"adjclose": [{"adjclose": quote.pop("adj close")}], "quote": [quote]}
            result |= {"timestamp": seconds[wanted].tolist(), "indicators": indicators}
            result |= {"events": self.events}
        return {"chart": {"result": [result], "error": None}}


def refusal(description):
    return {"chart": {"result": None, "error": {"code": "", "description": description}}}
