import logging
import traceback

import pandas as pd
import pytest

from qtcore import InputError, read_prices
from qtcore.vendors import VendorError, fetch_news, fetch_prices

BURST = {"Information": "Spread out your calls (1 per second). Premium plans lift the 25 per day."}
QUOTA = {"Information": "Your API key SECRETKEY123 has a rate limit of 25 requests per day."}
PAID = {"Information": "This is a premium endpoint."}
SPRING = {"vendor": "alphavantage", "interval": "60min", "start": "2024-01-01", "end": "2024-04-30"}


def series(request, scale=1):
    """Bars whose close is their day of the year."""
    if "month" in request:
        month = pd.Period(request["month"])
        days = pd.bdate_range(month.start_time, month.end_time)
        stamps = [f"{day:%F} {hour}:00:00" for day in days for hour in (10, 11)]
    else:
        stamps = list(pd.bdate_range("2023-01-02", "2024-07-01").strftime("%F"))
        stamps = stamps[-100:] if request["outputsize"] == "compact" else stamps
    bars = {}
    for stamp in reversed(stamps):
        close = pd.Timestamp(stamp).day_of_year * scale
        bars[stamp] = {
            "1. open": close,
            "2. high": close * 2,
            "3. low": close / 2,
            "4. close": close,
        }
        bars[stamp] |= {"5. adjusted close": close * 0.75} if "ADJ" in request["function"] else {}
        bars[stamp] |= {"8. split coefficient": 1} if "ADJ" in request["function"] else {}
        bars[stamp] = {name: str(value) for name, value in bars[stamp].items()} | {"6. volume": "9"}
    about = {"2. Symbol": request["symbol"], "3. Last Refreshed": "", "5. Time Zone": "US/Eastern"}
    return {"Meta Data": about, "Time Series (x)": bars}


def test_daily_bars_are_adjusted_unless_asked_otherwise(vendor, tmp_path):
    vendor.answer = series
    bars = fetch_prices(["IBM"], tmp_path, vendor="alphavantage", start="2023-02-01")
    assert bars.iloc[0].tolist() == [pd.Timestamp("2023-02-01"), "IBM", 32, 64, 16, 32, 24, 9, 1]
    free = fetch_prices(["IBM"], tmp_path / "free", vendor="alphavantage", adjusted=False)
    assert free["date"].tolist() == pd.bdate_range("2024-02-17", "2024-07-01").tolist()
    asked = [(request["function"], request["outputsize"]) for request in vendor.requests]
    assert asked == [("TIME_SERIES_DAILY_ADJUSTED", "full"), ("TIME_SERIES_DAILY", "compact")]


@pytest.mark.parametrize(("last", "joins"), [("02-20", True), ("02-13", True), ("02-02", False)])
def test_a_stale_free_file_is_updated_while_the_free_bars_join_it(vendor, tmp_path, last, joins):
    """The last 100 bars begin on 13 February."""
    free = {"vendor": "alphavantage", "adjusted": False}
    vendor.answer = series
    fetch_prices(["IBM"], tmp_path, start="2023-10-02", end=f"2024-{last}", **free)
    vendor.answer = lambda request: PAID if request["outputsize"] == "full" else series(request)
    vendor.requests.clear()
    if joins:
        bars = fetch_prices(["IBM"], tmp_path, **free)
        assert bars["date"].tolist() == pd.bdate_range("2023-10-02", "2024-07-01").tolist()
        assert len(vendor.requests) == 1
    else:
        with pytest.raises(VendorError, match="A free key gets the last 100 bars"):
            fetch_prices(["IBM", "MSFT"], tmp_path, **free)
        assert read_prices(tmp_path / "IBM.csv")["date"].max() == pd.Timestamp("2024-02-02")
        assert (tmp_path / "MSFT.csv").exists()


def test_a_daily_quota_reaches_every_ticker_in_turn(vendor, tmp_path):
    vendor.answer = series
    for _ in range(3):
        vendor.mishaps = [None, QUOTA]
        with pytest.raises(VendorError, match="daily quota"):
            fetch_prices(["A", "B", "C"], tmp_path, vendor="alphavantage", adjusted=False)
    assert set(read_prices(tmp_path)["ticker"]) == {"A", "B", "C"}


def test_a_coin_has_news_and_finished_bars(vendor, tmp_path):
    story = {"title": "Up", "time_published": "20240603T101500"}
    bar = {"1. open": "2", "2. high": "3", "3. low": "1", "4. close": "2", "5. volume": "0.5"}
    days = dict.fromkeys(["2024-07-01", "2024-06-30", "2024-06-29"], bar)
    about = {"2. Digital Currency Code": "BTC", "7. Time Zone": "UTC"}
    vendor.mishaps = [{"feed": [story]}, {"Meta Data": about, "Time Series (Digital)": days}]
    news = fetch_news(["CRYPTO:BTC"], tmp_path / "news", vendor="alphavantage")
    bars = fetch_prices(["crypto:btc"], tmp_path, vendor="alphavantage")
    assert (vendor.requests[0]["tickers"], vendor.requests[1]["symbol"]) == ("CRYPTO:BTC", "BTC")
    assert {*news["ticker"], *bars["ticker"]} == {"CRYPTO:BTC"}
    assert bars["date"].dt.day.tolist() == [29, 30]
    assert (tmp_path / "news/CRYPTO_BTC.jsonl").exists()


def test_intraday_months_resume_after_the_quota_is_spent(vendor, tmp_path):
    vendor.answer, vendor.mishaps = series, [None, None, QUOTA]
    with pytest.raises(VendorError, match=r"(?s)IBM: .*daily quota.*Not tried: MSFT"):
        fetch_prices(["IBM", "MSFT"], tmp_path, **SPRING)
    assert not list(tmp_path.glob("[!.]*"))

    vendor.requests.clear()
    bars = fetch_prices(["IBM"], tmp_path, **SPRING)
    assert [request["month"] for request in vendor.requests] == ["2024-02", "2024-03", "2024-04"]
    assert len(bars) == 2 * len(pd.bdate_range("2024-01-01", "2024-04-30"))
    assert bars["timestamp"].iloc[[0, -1]].dt.hour.tolist() == [15, 15]
    assert not list(tmp_path.glob(".*"))


def test_a_split_between_two_runs_restarts_the_draft(vendor, tmp_path):
    vendor.answer, vendor.mishaps = series, [None, None, QUOTA]
    with pytest.raises(VendorError):
        fetch_prices(["IBM"], tmp_path, **SPRING)
    vendor.answer = lambda request: series(request, scale=0.5)
    bars = fetch_prices(["IBM"], tmp_path, **SPRING)
    assert bars["close"].tolist() == (bars["timestamp"].dt.day_of_year / 2).tolist()


def test_calls_are_paced_and_passing_failures_retried(vendor, tmp_path):
    vendor.answer = series
    vendor.mishaps = [BURST, None, "drop", None, (503, b"down"), (200, b"<html>"), None, (429, b"")]
    assert len(fetch_prices(["IBM"], tmp_path, **SPRING)) == 174
    assert len(vendor.requests) == 4 + 5
    assert pd.Series([request["at"] for request in vendor.requests]).diff().min() >= 1


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (QUOTA, "daily quota is spent"),
        (PAID, "needs a paid plan.*--unadjusted"),
        ({"Note": "5 calls per minute"}, "rate limit was reached"),
        ({"Error Message": "Invalid API call."}, "check the ticker"),
        ({"Error Message": "apikey secretkey123 is invalid"}, "key was refused"),
        ({}, "no time series"),
        ({"Meta Data": {}, "Time Series (Daily)": {}}, "sent no bars"),
        ([], "not a JSON object"),
        ((403, b"Forbidden: /query?apikey=SECRETKEY123"), "HTTP 403"),
        ((302, b"", {"Location": "/elsewhere"}), "HTTP 302"),
        ("drop", "connection to Alpha Vantage failed"),
    ],
)
def test_a_failure_is_named_without_the_key_and_loses_nothing(
    vendor, tmp_path, reply, cause, caplog, capsys
):
    caplog.set_level(logging.DEBUG)
    vendor.answer = series
    before = fetch_prices(
        ["IBM"], tmp_path, vendor="alphavantage", start="2024-05-01", end="2024-05-31"
    )
    vendor.answer = lambda request: reply
    with pytest.raises(VendorError, match=f"IBM: .*{cause}") as failure:
        fetch_prices(["IBM"], tmp_path, vendor="alphavantage", start="2024-05-01")
    assert read_prices(tmp_path).equals(before)

    assert vendor.requests[0]["apikey"] == vendor.key
    assert "apikey=<key>" in caplog.text
    outputs = [*traceback.format_exception(failure.value), caplog.text, *capsys.readouterr()]
    outputs += [path.read_text() for path in tmp_path.iterdir()]
    assert vendor.key not in "".join(outputs).upper()


@pytest.mark.parametrize("key", ["", "SECRET\nKEY"])
def test_the_key_comes_from_the_environment(vendor, tmp_path, monkeypatch, key):
    monkeypatch.setenv("ALPHAVANTAGE_API_KEY", key)
    with pytest.raises(InputError, match="ALPHAVANTAGE_API_KEY") as failure:
        fetch_prices(["IBM"], tmp_path, vendor="alphavantage")
    assert "SECRET" not in str(failure.value)


@pytest.mark.parametrize("limit", [50, 1000])
def test_news_is_paged_by_time(vendor, tmp_path, limit):
    times = pd.date_range("2024-06-01", periods=1100, freq="7min").repeat(2)
    feed = [
        {"title": f"Story {n}", "time_published": f"{time:%Y%m%dT%H%M}30", "source": "Wire"}
        | {"summary": "", "ticker_sentiment": [{"ticker": "MSFT"}, {"ticker": "IBM"}]}
        for n, time in enumerate(times[: limit * 2 + 20])
    ]

    def answer(request):
        assert request["sort"] == "EARLIEST"
        span = request["time_from"], request["time_to"]
        return {
            "feed": [one for one in feed if span[0] <= one["time_published"][:13] <= span[1]][
                :limit
            ]
        }

    vendor.answer = answer
    news = fetch_news(["IBM"], tmp_path, vendor="alphavantage", start="2024-06-01")
    assert sorted(news["headline"]) == sorted(one["title"] for one in feed)
    assert set(news["ticker"]) == {"IBM"}
    assert news["published_at"][0] == pd.Timestamp("2024-06-01 04:00:30Z")


def test_a_page_that_ends_at_midnight_skips_nothing(vendor, tmp_path):
    times = pd.date_range(end="2024-06-04", periods=50, freq="min")
    times = [*times, pd.Timestamp("2024-06-04 09:00")]
    feed = [{"title": str(time), "time_published": f"{time:%Y%m%dT%H%M%S}"} for time in times]
    vendor.answer = lambda request: {
        "feed": [one for one in feed if one["time_published"] >= request["time_from"]][:50]
    }
    assert len(fetch_news(["IBM"], tmp_path, vendor="alphavantage", start="2024-06-01")) == 51


@pytest.mark.parametrize(
    "reply", [{"items": "0", "feed": []}, {"Information": "No articles found."}]
)
def test_a_ticker_without_news_is_named(vendor, tmp_path, reply):
    vendor.answer = lambda request: reply
    with pytest.raises(VendorError, match=r"IBM: .*has nothing"):
        fetch_news(["IBM"], tmp_path, vendor="alphavantage")
    assert not list(tmp_path.iterdir())
