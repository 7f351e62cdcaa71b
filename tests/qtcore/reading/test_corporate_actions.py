"""Splits and dividends are kept, and prices are adjusted for them once."""

import numpy as np
import pandas as pd
import pytest

from qtcore import convert, read_prices

AS_TRADED, SPLIT_ADJUSTED = [100, 102, 51, 50, 55], [50, 51, 51, 50, 55]
# One share becomes two on the third day, and each pays 1 on the fourth: 51 grows to 50 + 1.
TOTAL_RETURN = [50 * 50 / 51, 50, 50, 50, 55]


def bars(closes, **columns):
    prices = dict.fromkeys(["open", "high", "low", "close"], closes)
    days = pd.bdate_range("2024-01-08", periods=len(closes))
    return pd.DataFrame({"date": days, "ticker": "A", **prices, **columns})


@pytest.mark.parametrize(
    ("split", "dividend", "splits"),
    [
        ("split_coefficient", "dividend_amount", [1, 1, 2, 1, 1]),
        ("splitFactor", "divCash", [1, 1, 2, 1, 1]),
        ("Stock Splits", "Dividends", [0, 0, 2, 0, 0]),
        ("Split", "Dividend", ["", "", "2:1", "", ""]),
    ],
)
def test_prices_as_traded_get_their_total_return(split, dividend, splits, tmp_path):
    bars(AS_TRADED, **{split: splits, dividend: [0, 0, 0, 1, 0]}).to_csv(tmp_path / "A.csv")
    read = convert("prices", tmp_path / "A.csv", tmp_path / "own.csv")
    assert list(read["split"]) == [1, 1, 2, 1, 1]
    assert list(read["dividend"]) == [0, 0, 0, 1, 0]
    assert list(read["close"]) == AS_TRADED
    assert list(read["adj_close"]) == pytest.approx(TOTAL_RETURN)
    pd.testing.assert_frame_equal(read_prices(tmp_path / "own.csv"), read)


@pytest.mark.parametrize(
    "columns",
    [
        {"Stock Splits": [0, 0, 2, 0, 0], "Dividends": [0, 0, 0, 1, 0]},
        {"Stock Splits": [0, 0, 0, 0, 0], "Dividends": [0, 0, 0, 1, 0]},
        {"split": [1, 1, 2, 1, 1], "dividend": [0, 0, 0, 1, 0]},
        {"split": [0, 0, 0, 0, 0], "dividend": [0, 0, 0, 1, 0]},
    ],
)
def test_adjusted_prices_are_not_adjusted_again(columns):
    once = read_prices(bars(SPLIT_ADJUSTED, **columns))
    assert list(once["adj_close"]) == list(read_prices(once)["adj_close"]) == SPLIT_ADJUSTED


def test_a_folder_in_which_only_some_files_have_the_columns(tmp_path):
    whole = bars(AS_TRADED, split=[1, 1, 2, 1, 1], dividend=[0, 0, 0, 1, 0])
    whole[2:].to_csv(tmp_path / "late.csv")
    bars(AS_TRADED[:3]).to_csv(tmp_path / "early.csv")
    bars([7, 8]).assign(ticker="B").to_csv(tmp_path / "other.csv")
    read = read_prices(tmp_path).set_index("ticker")
    assert list(read.loc["A", "adj_close"]) == pytest.approx(TOTAL_RETURN)
    assert read.loc["B", ["adj_close", "split", "dividend"]].to_numpy().tolist() == [
        [7, 1, 0],
        [8, 1, 0],
    ]


@pytest.mark.parametrize(
    "columns", [{}, {"split": ["train"] * 3 + ["test"] * 2}, {"dividend": [2, 2, 2, 2, 3]}]
)
def test_other_columns_of_those_names_are_left_out(columns):
    read = read_prices(bars(AS_TRADED, **columns))
    assert read.columns[-1] == "volume"
    assert list(read["adj_close"]) == AS_TRADED


def test_the_adjustment_agrees_with_alpha_vantage(real_data):
    theirs = read_prices(real_data / "as-traded")
    ours = read_prices(theirs.drop(columns="adj_close"))
    drift = np.log(ours["adj_close"] / theirs["adj_close"]).groupby(ours["ticker"]).agg(np.ptp)
    assert len(drift) == 8
    assert drift.max() < 1e-4
