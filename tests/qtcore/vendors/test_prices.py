import json

import pandas as pd
import pytest
import yfinance

from qtcore import InputError, read_prices
from qtcore.vendors import VendorError, fetch_prices

JANUARY = {"start": "2024-01-02", "end": "2024-01-31"}


def test_both_ends_are_fetched_and_columns_keep_their_meaning(yahoo, tmp_path):
    bars = fetch_prices(["crm"], tmp_path, **JANUARY)
    served = yahoo.bars["CRM"].loc["2024-01-02":"2024-01-31"]
    assert bars["date"].tolist() == served.index.tz_localize(None).tolist()
    assert bars.iloc[:, 2:8].to_numpy().tolist() == served.to_numpy().tolist()
    assert read_prices(tmp_path).equals(bars)
    assert yfinance.config.debug.hide_exceptions


def test_only_what_is_new_is_asked_for(yahoo, tmp_path):
    fetch_prices(["CRM"], tmp_path, **JANUARY)
    fetch_prices(["CRM"], tmp_path, **JANUARY)
    assert len(yahoo.calls) == 1
    bars = fetch_prices(["CRM"], tmp_path, start="2024-03-01", end="2024-03-15")
    assert yahoo.calls[1]["period1"] == pd.Timestamp("2024-01-26 05:00Z").timestamp()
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
    assert bars.iloc[:, 2:8].to_numpy().tolist() == served.to_numpy().tolist()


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
    with pytest.raises(VendorError, match="no longer has 14 of the file's days"):
        fetch_prices(["CRM"], tmp_path)
    assert read_prices(tmp_path).equals(before)
    assert fetch_prices(["CRM"], tmp_path, force=True)["date"][0] == pd.Timestamp("2024-01-22")


@pytest.mark.parametrize("late", ["2024-01-30", "2024-01-31"])
@pytest.mark.parametrize("released", [False, True])
def test_a_late_bar_does_not_count_as_covered(yahoo, vendor, as_released, tmp_path, late, released):
    complete = yahoo.bars["CRM"]
    vendor.now = pd.Timestamp("2024-02-01 09:00", tz="America/New_York")
    yahoo.bars["CRM"] = complete.drop(complete.loc[late : "2024-01-31" if released else late].index)
    fetch_prices(["CRM"], tmp_path, **JANUARY)
    if released:
        as_released(tmp_path / "CRM.csv", **JANUARY)
    yahoo.bars["CRM"] = complete
    assert len(fetch_prices(["CRM"], tmp_path, **JANUARY)) == 22


def test_a_period_that_ends_on_a_weekend_is_not_asked_for_again(yahoo, tmp_path):
    for _ in range(2):
        fetch_prices(["CRM"], tmp_path, start="2024-01-02", end="2024-01-28")
    assert len(yahoo.calls) == 1


def test_a_released_file_is_updated_and_gains_its_dividends(yahoo, as_released, tmp_path):
    paid = int(pd.Timestamp("2024-01-18 14:30Z").timestamp())
    yahoo.events = {"dividends": {paid: {"date": paid, "amount": 0.5}}}
    before = fetch_prices(["CRM"], tmp_path, **JANUARY).drop(columns=["split", "dividend"])
    before.to_csv(tmp_path / "CRM.csv", index=False)
    as_released(tmp_path / "CRM.csv", **JANUARY)
    assert fetch_prices(["CRM"], tmp_path, **JANUARY).equals(before)

    yahoo.bars["CRM"] = yahoo.bars["CRM"].loc["2024-01-10":]
    bars = fetch_prices(["CRM"], tmp_path, start="2024-01-02", end="2024-02-29")
    assert bars["date"].tolist() == pd.bdate_range("2024-01-02", "2024-02-29").tolist()
    assert bars.iloc[:22, :8].equals(before)
    assert bars["dividend"].sum() == 0.5


def test_a_newer_format_is_left_alone(yahoo, tmp_path):
    fetch_prices(["CRM"], tmp_path, **JANUARY)
    record = tmp_path / "CRM.csv.meta.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format_version": 3}))
    with pytest.raises(VendorError, match="newer Primo"):
        fetch_prices(["CRM"], tmp_path)


def test_an_edited_file_is_copied_before_its_update(yahoo, tmp_path):
    fetch_prices(["CRM"], tmp_path, start="2024-01-02", end="2024-01-15")
    fetch_prices(["CRM"], tmp_path, **JANUARY).assign(mine=1).to_csv(tmp_path / "CRM.csv")
    edited = (tmp_path / "CRM.csv").read_text()
    bars = fetch_prices(["CRM"], tmp_path, start="2024-01-02")
    assert [path.read_text() for path in tmp_path.glob("*.edited-*")] == [edited]
    assert read_prices(tmp_path).equals(bars)


def test_a_universe_gets_the_members_of_the_period_that_the_vendor_has(yahoo, primo, tmp_path):
    yahoo.bars["BRK-B"] = yahoo.bars["CRM"]
    (tmp_path / "members.csv").write_text(
        "ticker,start_date,end_date\nBRK.B,2010-02-16,\nGONE,2020-01-02,2024-01-10\n"
        "CRM,2020-01-02,2024-01-03\nNFLX,2020-01-02,2024-01-02\nNFLX,2024-02-01,\n"
    )
    options = ["--start", "2024-01-02", "--end", "2024-01-31", "--out", tmp_path / "prices"]
    result = primo("fetch", "prices", "--universe", tmp_path / "members.csv", *options)
    assert (result.status, "nothing for these members (1): GONE" in result.err) == (0, True)
    assert read_prices(tmp_path / "prices")["ticker"].value_counts().to_dict() == {
        "BRK.B": 22,
        "CRM": 22,
    }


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
        ({"vendor": "finnhub"}, "alpaca, alphavantage, yahoo"),
        ({"interval": "1h"}, "60min"),
        ({"adjusted": False}, "always adjusted"),
        ({"universe": "members.csv"}, "not both"),
        ({"interval": "1min", **JANUARY}, "reach back only to 2024-06-03"),
    ],
)
def test_mistakes_are_refused_before_any_call(yahoo, tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        fetch_prices(**{"tickers": ["CRM"], "out": tmp_path} | options)
    assert not yahoo.calls
