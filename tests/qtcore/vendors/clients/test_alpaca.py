import logging
import socket
import traceback
from types import SimpleNamespace
from uuid import uuid4

import pandas as pd
import pytest

from qtcore import InputError, read_news, read_prices
from qtcore.vendors import VendorError, fetch_news, fetch_prices

models = pytest.importorskip("alpaca.data.models", reason="needs the alpaca extra")

NEW_YORK = "America/New_York"
JUNE = {"vendor": "alpaca", "start": "2024-06-03", "end": "2024-06-28"}
SPLIT, EX_DIVIDEND = pd.Timestamp("2024-06-10"), pd.Timestamp("2024-06-27")


def iso(moment):
    return f"{moment.tz_convert('UTC'):%FT%TZ}"


def action(symbol, ex_date, paid_after=0, **terms):
    days = {"ex_date": ex_date, "process_date": ex_date + pd.Timedelta(days=paid_after)}
    dates = {name: f"{day:%F}" for name, day in days.items()}
    return {"id": str(uuid4()), "symbol": symbol, "cusip": "0", **dates, **terms}


class AlpacaStandIn:
    """Every symbol trades at 100. ACME splits four for one, and pays 1% three weeks later.

    Pages are shorter than their limit, and each is checked with alpaca-py's own models.
    """

    def __init__(self, vendor):
        self.vendor, self.page_size = vendor, 30
        self.actions = {
            "forward_splits": [
                action(symbol, SPLIT, new_rate=4, old_rate=1) for symbol in ("ACME", "REUSED")
            ],
            "cash_dividends": [
                action("ACME", EX_DIVIDEND, 21, rate=0.25, special=False, foreign=False)
            ],
        }
        self.updates = pd.date_range("2024-06-01 00:07", "2024-07-01", freq="5h", tz="UTC")

    def __call__(self, request):
        symbols = request["symbols"].split(",")
        if request["secret"] != self.vendor.key:
            return 403, {"message": "forbidden"}
        if any("^" in symbol for symbol in symbols):
            return 400, {"message": "invalid symbol"}
        routes = {
            "/v2/stocks/bars": self.bars,
            "/v1/corporate-actions": self.corporate_actions,
            "/v1beta1/news": self.news,
        }
        return routes[request["path"]](request, symbols)

    def page(self, request, items):
        first = int(request.get("page_token", 0))
        last = first + min(int(request["limit"]), self.page_size)
        return items[first:last], {"next_page_token": str(last) if last < len(items) else None}

    def bars(self, request, symbols):
        start, end = pd.Timestamp(request["start"]), pd.Timestamp(request["end"])
        if end > self.vendor.now - pd.Timedelta(minutes=15):
            return 403, {"message": "subscription does not permit querying recent SIP data"}
        hours = {"1Day": [0], "1Hour": [4, 19], "5Min": [10, 11]}[request["timeframe"]]
        days = pd.bdate_range("2024-05-01", "2024-07-31")
        times = [(day + pd.Timedelta(hours=h)).tz_localize(NEW_YORK) for day in days for h in hours]
        rows = [
            (symbol, time, self.price(symbol, time.tz_localize(None), request["adjustment"]))
            for symbol in sorted(set(symbols) - {"NOPE"})
            for time in times
            if start <= time <= end
        ]
        rows, token = self.page(request, rows)
        bars = {}
        for symbol, time, price in rows:
            bar = {"t": iso(time), **dict.fromkeys(["o", "h", "l", "c", "vw"], price)}
            bars.setdefault(symbol, []).append(bar | {"v": 500, "n": 5})
        models.BarSet(bars)
        return {"bars": bars} | token

    def price(self, symbol, time, adjustment):
        if symbol != "ACME":
            return 100
        now = self.vendor.now.tz_localize(None)
        until = now if adjustment == "all" else time
        return 100 * (0.25 if until >= SPLIT else 1) * (0.99 if until >= EX_DIVIDEND else 1)

    def corporate_actions(self, request, symbols):
        from alpaca.data.models.corporate_actions import CorporateActionsSet

        found = {
            kind: [
                one
                for one in listed
                if one["symbol"] in symbols
                and request["start"] <= one["process_date"] <= request["end"]
            ]
            for kind, listed in self.actions.items()
            if kind.removesuffix("s") in request["types"].split(",")
        }
        CorporateActionsSet(found)
        return {"corporate_actions": found, "next_page_token": None}

    def news(self, request, symbols):
        assert request["sort"] == "asc"
        times = self.updates[(self.updates >= request["start"]) & (self.updates <= request["end"])]
        times, token = self.page(request, times if symbols == ["ACME"] else [])
        articles = [
            {"id": 1, "headline": f"Acme&#39;s story of {time}", "source": "benzinga"}
            | dict.fromkeys(["summary", "author", "content", "url"], "")
            | {"created_at": iso(time - pd.Timedelta(hours=30)), "updated_at": iso(time)}
            | {"symbols": ["OTHER", "ACME"]}
            for time in times
        ]
        models.NewsSet({"news": articles})
        return {"news": articles} | token


@pytest.fixture(autouse=True)
def alpaca(vendor, monkeypatch):
    monkeypatch.setenv("APCA_API_KEY_ID", "KEYID12345")
    monkeypatch.setenv("APCA_API_SECRET_KEY", vendor.key)
    monkeypatch.setattr("alpaca.common.rest.time", SimpleNamespace(sleep=lambda seconds: None))
    vendor.answer = AlpacaStandIn(vendor)
    return vendor.answer


def events(bars, column, usual):
    return bars.set_index(bars.columns[0])[column].loc[lambda values: values != usual].to_dict()


def test_bars_are_as_traded_with_their_splits_and_dividends(tmp_path):
    fetch_prices(["ACME", "REUSED"], tmp_path, **JUNE)
    bars = read_prices(tmp_path / "ACME.csv")
    assert bars["date"].tolist() == pd.bdate_range("2024-06-03", "2024-06-28").tolist()
    assert bars["close"].tolist() == [100] * 5 + [25] * 13 + [24.75] * 2
    assert set(bars["adj_close"]) == {24.75}
    assert events(bars, "split", 1) == {SPLIT: 4}
    assert events(bars, "dividend", 0) == {EX_DIVIDEND: 0.25}
    assert events(read_prices(tmp_path / "REUSED.csv"), "split", 1) == {}


def test_daily_updates_give_the_file_of_one_download(vendor, tmp_path):
    options = {"vendor": "alpaca", "start": "2024-06-03"}
    for now in ("06-07 17:00", "06-10 12:00", "06-10 17:00", "06-14 17:00", "07-01 17:00"):
        vendor.now = pd.Timestamp(f"2024-{now}", tz=NEW_YORK)
        bars = fetch_prices(["ACME", "BRK-B"], tmp_path / "daily", **options)
        assert bars.equals(fetch_prices(["ACME", "BRK-B"], tmp_path / now[:8], **options))
    assert bars["date"].max() == pd.Timestamp("2024-07-01")
    assert vendor.requests[0]["symbols"] == "ACME,BRK.B"


@pytest.mark.parametrize(("interval", "hour", "count"), [("60min", 4, 40), ("5min", 10, 40)])
def test_intraday_bars_have_their_split_on_the_first_of_the_day(tmp_path, interval, hour, count):
    bars = fetch_prices(["ACME"], tmp_path, interval=interval, **JUNE)
    assert len(bars) == count
    assert events(bars, "split", 1) == {pd.Timestamp(f"2024-06-10 {hour}:00", tz=NEW_YORK): 4}


def test_a_universe_shares_its_requests_and_asks_for_leavers_as_they_were(alpaca, vendor, tmp_path):
    alpaca.page_size = 10_000
    members = [f"T{number}" for number in range(12)] + ["NOPE", "LEFT"]
    ends = [None] * 13 + ["2024-06-20"]
    universe = pd.DataFrame({"ticker": members, "start_date": "2020-01-02", "end_date": ends})
    bars = fetch_prices(None, tmp_path, universe=universe, **JUNE)
    assert set(bars["ticker"]) == set(members) - {"NOPE"}
    assert len(vendor.requests) == 3 + 3
    as_of = {
        request["symbols"]: request["asof"] for request in vendor.requests if "asof" in request
    }
    assert as_of == {"LEFT": "2024-06-19"}


def test_a_rejected_symbol_fails_alone(tmp_path):
    with pytest.raises(VendorError, match=r"failed.\n\^DJI: .*invalid symbol.*\nTheir files"):
        fetch_prices(["ACME", "^DJI", "CRM"], tmp_path, **JUNE)
    assert set(read_prices(tmp_path)["ticker"]) == {"ACME", "CRM"}


def test_news_counts_from_its_last_update_and_resumes_midway(alpaca, vendor, tmp_path):
    vendor.mishaps = [None, None, None] + ["drop"] * 5
    with pytest.raises(VendorError, match="connection to Alpaca failed"):
        fetch_news(["ACME"], tmp_path, **JUNE)
    vendor.requests.clear()
    news = fetch_news(["ACME"], tmp_path, **JUNE)
    assert vendor.requests[0]["start"].startswith("2024-06-21")

    local = alpaca.updates.tz_convert(NEW_YORK).strftime("%F")
    wanted = alpaca.updates[(local >= JUNE["start"]) & (local <= JUNE["end"])]
    assert news["headline"].tolist() == [f"Acme's story of {time}" for time in wanted]
    assert news["published_at"].tolist() == wanted.tolist()
    assert set(news["ticker"]) == {"ACME"}
    assert read_news(tmp_path).equals(news)


def test_a_rate_limit_outlasts_the_clients_own_retries(vendor, tmp_path):
    vendor.mishaps = [(429, {"message": "too many requests."})] * 4 * 6
    assert len(fetch_prices(["ACME"], tmp_path, **JUNE)) == 20
    assert vendor.seconds > 60


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((403, b"<html>SECRETKEY123 and KEYID12345 are forbidden"), "Check APCA_API_KEY_ID"),
        ((422, {"message": "secretkey123"}), "HTTP 422"),
        ((502, b"<html>"), "out of order"),
        ((200, b"<html>"), "not JSON"),
        ({"unexpected": 1}, "holds no bars"),
        ({"bars": {"ACME": [{"t": "never"}]}}, "unreadable"),
        ({"bars": None}, "sent no bars"),
    ],
)
def test_a_failure_is_named_without_the_keys_and_loses_nothing(
    vendor, tmp_path, caplog, capsys, reply, cause
):
    caplog.set_level(logging.DEBUG)
    before = fetch_prices(["ACME"], tmp_path, **JUNE)
    vendor.answer = lambda request: reply
    with pytest.raises(VendorError, match=f"ACME: .*{cause}") as failure:
        fetch_prices(["ACME"], tmp_path, vendor="alpaca", start="2024-06-03")
    assert read_prices(tmp_path).equals(before)
    said = "".join([*traceback.format_exception(failure.value), caplog.text, *capsys.readouterr()])
    assert "SECRETKEY" not in said.upper()
    assert "KEYID123" not in said


def test_a_server_that_never_answers_is_given_up_on(monkeypatch, tmp_path):
    monkeypatch.setattr("qtcore.vendors.clients.alpaca.TIMEOUT_SECONDS", 0.02)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("PRIMO_ALPACA_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(VendorError, match="timed out"):
            fetch_prices(["ACME"], tmp_path, **JUNE)


def test_a_missing_key_or_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.delenv("APCA_API_SECRET_KEY")
    with pytest.raises(InputError, match="APCA_API_SECRET_KEY"):
        fetch_news(["ACME"], tmp_path, **JUNE)
    monkeypatch.setattr("qtcore.errors.find_spec", lambda module: None)
    with pytest.raises(InputError, match=r"\[alpaca\]"):
        fetch_prices(["ACME"], tmp_path, **JUNE)
