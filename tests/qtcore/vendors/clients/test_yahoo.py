import pandas as pd
import pytest
from curl_cffi.requests import exceptions as curl
from yfinance.exceptions import YFRateLimitError

from qtcore import read_prices
from qtcore.vendors import VendorError, fetch_prices
from support.yahoo_charts import refusal, simulated_bars

JANUARY = {"start": "2024-01-02", "end": "2024-01-31"}
NEW_YORK = "America/New_York"


def intraday(first, last, zone=NEW_YORK, times=("10:00", "10:01")):
    days = pd.bdate_range(first, last)
    return simulated_bars(pd.DatetimeIndex([f"{d:%F} {t}" for d in days for t in times], tz=zone))


@pytest.mark.parametrize(
    ("zone", "hours", "ends"),
    [
        (NEW_YORK, (9.5, 16), "2024-07-01 16:00"),
        ("Asia/Tokyo", (9, 15), "2024-07-01 15:00"),
        ("Australia/Sydney", (10, 13), "2024-07-01 13:00"),
        ("UTC", (0, 24), "2024-07-02 00:00"),
    ],
)
def test_a_daily_bar_is_stored_once_its_own_exchange_has_closed(
    yahoo, vendor, tmp_path, zone, hours, ends
):
    yahoo.bars["X"] = simulated_bars(pd.date_range("2024-06-20", "2024-07-05", tz=zone))
    yahoo.hours["X"] = hours
    for minutes, newest in [(-60, "2024-06-30"), (10, "2024-06-30"), (25, "2024-07-01")]:
        vendor.now = pd.Timestamp(ends, tz=zone) + pd.Timedelta(minutes=minutes)
        assert fetch_prices(["X"], tmp_path)["date"].max() == pd.Timestamp(newest)


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "Australia/Sydney", "America/Los_Angeles", "UTC"])
def test_a_period_is_whole_days_at_the_exchange(yahoo, tmp_path, zone):
    yahoo.bars["X"] = intraday("2024-06-03", "2024-06-28", zone, ("00:00", "09:00", "23:00"))
    for end in ("2024-06-12", "2024-06-19"):
        bars = fetch_prices(["X"], tmp_path, interval="60min", start="2024-06-10", end=end)
        assert bars["timestamp"].tolist() == yahoo.bars["X"].loc["2024-06-10":end].index.tolist()


def test_an_intraday_bar_is_stored_once_it_has_ended(yahoo, vendor, tmp_path):
    hours = pd.date_range("2024-07-01 00:00", periods=7, freq="h", tz="UTC")
    yahoo.bars["BTC-USD"] = simulated_bars(hours)
    vendor.now = hours[2]
    with pytest.raises(VendorError, match="would read as daily"):
        fetch_prices(["BTC-USD"], tmp_path, interval="60min")
    for now, ended in [(3, 2), (6, 5)]:
        vendor.now = hours[now]
        bars = fetch_prices(["BTC-USD"], tmp_path, interval="60min")
        assert bars["timestamp"].tolist() == list(hours[:ended])


def test_minute_bars_grow_past_the_depth_that_yahoo_serves(yahoo, vendor, tmp_path):
    served = yahoo.bars["CRM"] = intraday("2024-06-03", "2024-09-30")
    for days in (0, 10, 27):
        vendor.now += pd.Timedelta(days=days)
        bars = fetch_prices(["CRM"], tmp_path, interval="1min", start="2024-01-01")
        assert bars["timestamp"].tolist() == served.loc[: vendor.now].index.tolist()

    vendor.now += pd.Timedelta(days=40)
    with pytest.raises(VendorError, match="there would be a gap"):
        fetch_prices(["CRM"], tmp_path, interval="1min")
    assert read_prices(tmp_path).equals(bars)


def test_a_corrected_bar_does_not_cost_the_minutes_that_yahoo_has_dropped(yahoo, vendor, tmp_path):
    served = yahoo.bars["CRM"] = intraday("2024-06-03", "2024-07-31")
    fetch_prices(["CRM"], tmp_path, interval="1min")
    served.loc["2024-07-01 10:01", "Close"] += 0.5
    vendor.now += pd.Timedelta(days=10)
    bars = fetch_prices(["CRM"], tmp_path, interval="1min")
    assert bars["close"].tolist() == served.loc[: vendor.now, "Close"].tolist()


def test_a_week_without_bars_is_passed_over_and_an_outage_is_not(yahoo, tmp_path):
    served = intraday("2024-06-03", "2024-07-01")
    yahoo.bars["CRM"] = served = served.drop(served.loc["2024-06-10":"2024-06-16"].index)
    yahoo.mishaps = [None, None, {"finance": {"error": {"code": "Internal Server Error"}}}]
    bars = fetch_prices(["CRM"], tmp_path, interval="1min")
    assert bars["timestamp"].tolist() == served.index.tolist()


@pytest.mark.parametrize("columns", [["Open", "High", "Low"], ["Close"], ["Open", "Volume"]])
@pytest.mark.parametrize("blank", [0, float("nan")])
def test_a_newest_row_of_zeros_is_a_bar_that_is_not_in_yet(yahoo, tmp_path, columns, blank):
    complete = yahoo.bars["CRM"]
    yahoo.bars["CRM"] = complete.astype(float)
    yahoo.bars["CRM"].loc["2024-07-01", columns] = blank
    assert fetch_prices(["CRM"], tmp_path)["date"].max() == pd.Timestamp("2024-06-28")
    yahoo.bars["CRM"] = complete
    assert fetch_prices(["CRM"], tmp_path)["date"].max() == pd.Timestamp("2024-07-01")


def test_splits_and_dividends_are_kept_and_not_applied_twice(yahoo, tmp_path):
    split, paid = (int(pd.Timestamp(f"2024-01-{day} 14:30Z").timestamp()) for day in (10, 18))
    yahoo.events = {
        "splits": {split: {"date": split, "numerator": 4, "denominator": 1}},
        "dividends": {paid: {"date": paid, "amount": 0.5}},
    }
    bars = fetch_prices(["CRM"], tmp_path, **JANUARY).set_index("date")
    assert bars["split"][bars["split"] != 1].to_dict() == {pd.Timestamp("2024-01-10"): 4}
    assert bars["dividend"][bars["dividend"] != 0].to_dict() == {pd.Timestamp("2024-01-18"): 0.5}
    assert bars["adj_close"].tolist() == (bars["close"] * 0.9).tolist()


@pytest.mark.parametrize(
    ("mishap", "attempts", "cause", "stops"),
    [
        ("<html>502 Bad Gateway</html>", 5, "out of order", False),
        ("Will be right back", 5, "out of order", False),
        (refusal("Internal Server Error"), 5, "out of order", False),
        (curl.Timeout("Operation timed out with 0 bytes received"), 5, "connection", False),
        (ConnectionResetError("reset"), 5, "connection", False),
        (curl.DNSError("Could not resolve host"), 3, "connection", True),
        (curl.ConnectionError("Failed to connect to the host"), 3, "connection", True),
        (YFRateLimitError(), 7, "rate limit", True),
    ],
)
def test_a_failure_of_the_service_is_retried_and_never_blames_the_ticker(
    yahoo, tmp_path, mishap, attempts, cause, stops
):
    yahoo.mishaps = [mishap] * attempts
    with pytest.raises(VendorError, match=f"CRM: .*{cause}") as failure:
        fetch_prices(["CRM", "NFLX"], tmp_path, **JANUARY)
    assert "ticker" not in str(failure.value)
    assert (tmp_path / "NFLX.csv").exists() != stops
    assert not yahoo.mishaps

    yahoo.mishaps = [mishap] * (attempts - 1)
    assert len(fetch_prices(["CRM"], tmp_path, **JANUARY)) == 22
