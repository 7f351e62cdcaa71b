import json

import pandas as pd
import pytest
import yfinance
from yfinance.exceptions import YFRateLimitError

from qtcore import InputError, read_prices
from qtcore.vendors import VendorError, fetch_prices

JANUARY = {"start": "2024-01-02", "end": "2024-01-31"}


def test_both_ends_are_fetched_and_columns_keep_their_meaning(yahoo, tmp_path):
    bars = fetch_prices(["crm"], tmp_path, **JANUARY)
    served = yahoo.bars["CRM"].loc["2024-01-02":"2024-01-31"]
    assert bars["date"].tolist() == served.index.tz_localize(None).tolist()
    assert bars.iloc[:, 2:].to_numpy().tolist() == served.to_numpy().tolist()
    assert read_prices(tmp_path).equals(bars)
    assert yfinance.config.debug.hide_exceptions


def test_only_what_is_new_is_asked_for(yahoo, tmp_path):
    fetch_prices(["CRM"], tmp_path, **JANUARY)
    fetch_prices(["CRM"], tmp_path, **JANUARY)
    assert len(yahoo.calls) == 1
    bars = fetch_prices(["CRM"], tmp_path, start="2024-03-01", end="2024-03-15")
    assert yahoo.calls[1][1]["start"] == "2024-01-26"
    assert bars.equals(
        fetch_prices(["CRM"], tmp_path / "new", start="2024-01-02", end="2024-03-15")
    )
    earlier = fetch_prices(["CRM"], tmp_path, start="2023-12-01", end="2023-12-05")
    assert earlier["date"].tolist() == pd.bdate_range("2023-12-01", "2024-03-15").tolist()


@pytest.mark.parametrize(
    "factors", [[0.5] * 5 + [2], [1, 1, 1, 1, 0.9999, 1]], ids=["split", "dividend"]
)
def test_adjusted_history_is_refreshed_and_never_spliced(yahoo, tmp_path, factors):
    fetch_prices(["CRM"], tmp_path, **JANUARY)
    yahoo.bars["CRM"] = yahoo.bars["CRM"] * factors
    bars = fetch_prices(["CRM"], tmp_path, start="2024-02-01", end="2024-02-29")
    served = yahoo.bars["CRM"].loc["2024-01-02":"2024-02-29"]
    assert bars.iloc[:, 2:].to_numpy().tolist() == served.to_numpy().tolist()


@pytest.mark.parametrize("deleted", [slice(1, 4), slice(8, 9), slice(15, None)])
@pytest.mark.parametrize("end", ["2024-01-31", "2024-02-29"])
def test_bars_deleted_from_the_file_are_fetched_again(yahoo, tmp_path, deleted, end):
    fetch_prices(["CRM"], tmp_path, **JANUARY)
    lines = (tmp_path / "CRM.csv").read_text().splitlines(keepends=True)
    del lines[deleted]
    (tmp_path / "CRM.csv").write_text("".join(lines))
    bars = fetch_prices(["CRM"], tmp_path, start="2024-01-02", end=end)
    assert bars["date"].tolist() == pd.bdate_range("2024-01-02", end).tolist()


def test_a_record_without_a_count_still_covers_its_days(yahoo, tmp_path):
    before = fetch_prices(["CRM"], tmp_path, **JANUARY)
    record = tmp_path / "CRM.csv.meta.json"
    record.write_text(json.dumps({"origin": json.loads(record.read_text())["origin"], **JANUARY}))
    assert fetch_prices(["CRM"], tmp_path, **JANUARY).equals(before)
    assert len(yahoo.calls) == 1


def test_a_refresh_that_would_lose_days_needs_force(yahoo, tmp_path):
    before = fetch_prices(["CRM"], tmp_path, **JANUARY)
    yahoo.bars["CRM"] = yahoo.bars["CRM"].loc["2024-01-20":] / 2
    with pytest.raises(VendorError, match="no longer has 14 of its days"):
        fetch_prices(["CRM"], tmp_path)
    assert read_prices(tmp_path).equals(before)
    assert fetch_prices(["CRM"], tmp_path, force=True)["date"][0] == pd.Timestamp("2024-01-22")


def test_a_bar_is_stored_only_once_it_has_ended(yahoo, vendor, tmp_path):
    vendor.now = pd.Timestamp("2024-07-01 12:00", tz="America/New_York")
    assert fetch_prices(["CRM"], tmp_path)["date"].max() == pd.Timestamp("2024-06-28")
    vendor.now += pd.Timedelta(hours=5)
    assert fetch_prices(["CRM"], tmp_path)["date"].max() == pd.Timestamp("2024-07-01")


def test_intraday_bars(yahoo, vendor, tmp_path):
    hours = pd.date_range("2024-07-01 09:30", periods=7, freq="h", tz="America/New_York")
    yahoo.bars["CRM"] = yahoo.bars["CRM"][:7].set_axis(hours.rename("Datetime"))
    vendor.now = hours[3]
    assert fetch_prices(["CRM"], tmp_path, interval="60min")["timestamp"].tolist() == list(
        hours[:2]
    )
    vendor.now = hours[-1] + pd.Timedelta(hours=2)
    assert fetch_prices(["CRM"], tmp_path, interval="60min")["timestamp"].tolist() == list(hours)
    assert yahoo.calls[0][1]["interval"] == "60m"


def test_minute_bars_are_kept_up_to_date_in_requests_that_yahoo_serves(yahoo, vendor, tmp_path):
    bars = yahoo.bars["CRM"].loc["2024-06-03":"2024-07-14"]
    yahoo.bars["CRM"] = bars.set_axis(bars.index.rename("Datetime") + pd.Timedelta(hours=10))
    yahoo.bars["CRM"] = pd.concat([yahoo.bars["CRM"], yahoo.bars["CRM"].shift(freq="min")])
    assert len(fetch_prices(["CRM"], tmp_path, interval="1min")) == 2 * 21
    vendor.now += pd.Timedelta(days=10)
    assert len(fetch_prices(["CRM"], tmp_path, interval="1min")) == 2 * 29
    vendor.now += pd.Timedelta(days=3)
    assert len(fetch_prices(["CRM"], tmp_path, interval="1min")) == 2 * 30


def test_rate_limits_and_dropped_connections_are_retried(yahoo, vendor, tmp_path):
    yahoo.mishaps = [ConnectionResetError("reset"), YFRateLimitError(), YFRateLimitError()]
    assert len(fetch_prices(["CRM"], tmp_path, **JANUARY)) == 22
    assert 1 + 2 + 4 <= vendor.seconds <= 1.25 * (1 + 2 + 4)


def test_a_failed_ticker_is_named_and_the_others_are_fetched(yahoo, primo, tmp_path):
    result = primo("fetch", "prices", "--tickers", "NOPE,CRM", "--out", tmp_path)
    assert result.status == 2
    assert "NOPE: Yahoo has no bars" in result.err
    assert [path.name for path in tmp_path.glob("*.csv")] == ["CRM.csv"]


@pytest.mark.parametrize(
    "spoil",
    [lambda bars: bars[:0], lambda bars: bars * float("nan"), lambda bars: bars.assign(Low=1e6)],
    ids=["empty", "blank", "impossible"],
)
@pytest.mark.parametrize("force", [False, True])
def test_a_bad_reply_never_replaces_good_data(yahoo, tmp_path, spoil, force):
    before = fetch_prices(["CRM"], tmp_path, **JANUARY)
    yahoo.bars["CRM"] = spoil(yahoo.bars["CRM"])
    with pytest.raises(VendorError, match="CRM: Yahoo"):
        fetch_prices(["CRM"], tmp_path, start="2024-01-02", force=force)
    assert read_prices(tmp_path).equals(before)


def test_a_damaged_file_is_named_with_the_way_out(yahoo, tmp_path):
    fetch_prices(["CRM"], tmp_path, **JANUARY)
    (tmp_path / "CRM.csv").write_text("")
    with pytest.raises(VendorError, match=r"CRM.csv is empty.\s+Pass --force"):
        fetch_prices(["CRM"], tmp_path, **JANUARY)


def test_a_file_from_elsewhere_is_kept(yahoo, tmp_path):
    (tmp_path / "CRM.csv").write_text("mine")
    with pytest.raises(VendorError, match="--force"):
        fetch_prices(["CRM"], tmp_path)
    assert (tmp_path / "CRM.csv").read_text() == "mine"
    fetch_prices(["CRM"], tmp_path, force=True)
    with pytest.raises(VendorError, match="does not hold Alpha Vantage's 1d bars"):
        fetch_prices(["CRM"], tmp_path, vendor="alphavantage")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tickers": ["../CRM"]}, "not a ticker"),
        ({"tickers": []}, "No tickers"),
        ({"start": "01/02/2024"}, "not a date"),
        ({"start": "2024-01-111"}, "not a date"),
        ({"start": "0001-01-01"}, "not a date"),
        ({"start": "2024-08-01"}, "after the end"),
        ({"vendor": "finnhub"}, "alphavantage, yahoo"),
        ({"interval": "1h"}, "60min"),
        ({"adjusted": False}, "always adjusted"),
    ],
)
def test_mistakes_are_refused_before_any_call(yahoo, tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        fetch_prices(**{"tickers": ["CRM"], "out": tmp_path} | options)
    assert not yahoo.calls
