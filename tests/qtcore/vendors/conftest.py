"""A local server in place of every vendor, and a clock that never really waits."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote, urlsplit

import pandas as pd
import pytest

from qtcore.vendors import archive, calls

KEY = "SECRETKEY123"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        vendor, address = self.server.vendor, urlsplit(self.path)
        request = {"path": unquote(address.path), **dict(parse_qsl(address.query))}
        request |= {"token": self.headers["X-Finnhub-Token"], "at": vendor.seconds}
        request |= {"secret": self.headers["APCA-API-SECRET-KEY"]}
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

    for name in ("FINNHUB", "ALPHAVANTAGE", "GITHUB", "ALPACA"):
        monkeypatch.setenv(f"PRIMO_{name}_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv(f"{name}_API_KEY", KEY)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("yfinance.data.YfData.get", None)
    for module in (calls, archive):
        monkeypatch.setattr(
            module, "time", SimpleNamespace(sleep=sleep, monotonic=lambda: state.seconds)
        )
    monkeypatch.setattr(pd.Timestamp, "now", lambda tz=None: state.now.tz_convert(tz))
    return state


@pytest.fixture
def yahoo(monkeypatch):
    from support.yahoo_charts import YahooCharts

    charts = YahooCharts()
    monkeypatch.setattr("yfinance.data.YfData.get", charts.get)
    no_cache = SimpleNamespace(lookup=lambda ticker: None, store=lambda ticker, zone: None)
    monkeypatch.setattr("yfinance.cache.get_tz_cache", lambda: no_cache)
    return charts


@pytest.fixture
def as_released():
    """Rewrite a download's record as 0.1.0 wrote it: every day of the period counts as covered."""

    def rewrite(path, start, end):
        record = path.with_name(f"{path.name}.meta.json")
        rows = len(path.read_text().splitlines()) - (path.suffix == ".csv")
        facts = {"format_version": 1, "origin": json.loads(record.read_text())["origin"]}
        record.write_text(json.dumps(facts | {"rows": rows, "start": start, "end": end}))

    return rewrite
