"""A local server in place of every vendor, and a clock that never really waits."""

import inspect
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote, urlsplit

import pandas as pd
import pytest

from qtcore.vendors import alphavantage, archive, calls, news, prices

KEY = "SECRETKEY123"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        vendor, address = self.server.vendor, urlsplit(self.path)
        request = {"path": unquote(address.path), **dict(parse_qsl(address.query))}
        request |= {"token": self.headers["X-Finnhub-Token"], "at": vendor.seconds}
        vendor.requests.append(request)
        reply = vendor.mishaps.pop(0) if vendor.mishaps else None
        reply = vendor.answer(request) if reply is None else reply
        if reply == "drop":
            return
        status, body, *headers = reply if isinstance(reply, tuple) else (200, reply)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(*headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def server():
    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture(autouse=True)
def vendor(server, monkeypatch):
    """Set `answer` to a function of the request. `mishaps` are sent first; None lets one pass.

    A reply is a JSON value, `(status, body[, headers])`, or "drop" to close the connection.
    """
    state = SimpleNamespace(key=KEY, requests=[], mishaps=[], answer=None, seconds=0.0)
    state.now = pd.Timestamp("2024-07-01 18:00", tz="America/New_York")
    server.vendor = state

    def sleep(seconds):
        state.seconds += seconds

    for name in ("FINNHUB", "ALPHAVANTAGE", "GITHUB"):
        monkeypatch.setenv(f"PRIMO_{name}_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv(f"{name}_API_KEY", KEY)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("yfinance.Ticker", None)
    for module in (calls, archive):
        monkeypatch.setattr(
            module, "time", SimpleNamespace(sleep=sleep, monotonic=lambda: state.seconds)
        )
    for module in (archive, alphavantage, prices, news):
        monkeypatch.setattr(module, "now", lambda: state.now)
    return state


@pytest.fixture
def yahoo(vendor, monkeypatch):
    """A stand-in for `yfinance.Ticker`, which hides failures unless told not to, as that does."""
    import yfinance
    from yfinance.exceptions import YFPricesMissingError, YFTzMissingError
    from yfinance.scrapers.history import PriceHistory

    days = pd.bdate_range("2020-01-01", "2025-03-31", tz="America/New_York", name="Date")
    close = pd.Series(range(100, 100 + len(days)), days, dtype=float)
    bars = {"Open": close - 1, "High": close + 1, "Low": close - 2, "Close": close}
    bars = pd.DataFrame(bars | {"Adj Close": close * 0.9, "Volume": 1000})
    state = SimpleNamespace(bars=dict.fromkeys(["CRM", "NFLX"], bars), mishaps=[], calls=[])

    def history(ticker, **options):
        inspect.signature(PriceHistory.history).bind(None, **options)
        state.calls.append((ticker, options))
        failure = state.mishaps.pop(0) if state.mishaps else None
        if failure or ticker not in state.bars:
            if yfinance.config.debug.hide_exceptions:
                return pd.DataFrame()
            raise failure or YFTzMissingError(ticker)
        known = state.bars[ticker]
        span = (known.index >= options["start"]) & (known.index < options["end"])
        known = known[span & (known.index <= vendor.now)]
        days = (pd.Timestamp(options["end"]) - pd.Timestamp(options["start"])).days
        if options["interval"] == "1m" and (days > 8 or known.empty):
            raise YFPricesMissingError(ticker, "")
        return known.drop(columns="Adj Close") if options.get("auto_adjust", True) else known

    def ticker(name):
        return SimpleNamespace(history=lambda **options: history(name, **options))

    monkeypatch.setattr("yfinance.Ticker", ticker)
    return state
