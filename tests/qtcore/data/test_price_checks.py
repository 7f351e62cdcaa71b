from datetime import date

import numpy as np
import pandas as pd
import pytest

from qtcore import Clock, read_prices, simulate_market
from qtcore.data.price_checks import find_price_faults

PRICES = ["open", "high", "low", "close", "adj_close"]
DAY = date(2023, 3, 1)


@pytest.fixture(scope="module")
def clean():
    return simulate_market(2, 500, start="2022-01-03").prices


def found(prices, **options):
    faults = find_price_faults(prices, Clock(), **options)
    return [(fault.check, fault.ticker, fault.day) for fault in faults]


def jumped(prices, gap, *, volume=1.0, day_range=None, columns=PRICES):
    """SIM2 opens at `gap` times its last close on DAY, on `volume` times the usual volume."""
    prices = prices.assign(volume=1e6)
    own = prices["ticker"] == "SIM2"
    row = prices.index[own & (prices["date"] == str(DAY))][0]
    factor = gap * prices.loc[row - 2, "close"] / prices.loc[row, "open"]
    prices.loc[own & (prices.index >= row), columns] *= factor
    prices.loc[row, "volume"] *= volume
    if day_range:
        prices.loc[row, "low"] = prices.loc[row, "high"] / (1 + day_range)
    return prices


@pytest.mark.parametrize("ratio", [5 / 4, 4 / 3, 3 / 2, 5 / 3, 7 / 4, 2, 7, 2 / 3, 1 / 2, 1 / 10])
@pytest.mark.parametrize("volume", ["raw", "adjusted", "absent"])
def test_splits_are_found(clean, ratio, volume):
    prices = jumped(clean, 1.01 / ratio, volume=ratio if volume == "raw" else 1)
    prices["volume"] *= volume != "absent"
    assert found(prices) == [("unadjusted split", "SIM2", DAY)]


@pytest.mark.parametrize(
    ("gap", "volume", "day_range"), [(20, 18, 0.3), (10, 0, 0.3), (5, 4, None), (2, 5, None)]
)
def test_reverse_splits_are_found_on_heavy_or_missing_volume(clean, gap, volume, day_range):
    prices = jumped(clean, gap, volume=volume, day_range=day_range)
    assert found(prices) == [("unadjusted split", "SIM2", DAY)]


@pytest.mark.parametrize(
    ("gap", "volume", "day_range"),
    [
        (0.5, 2.5, 0.2),
        (2 / 3, 2.5, 0.2),
        (0.8, 1.2, 0.12),
        (0.75, 8, None),
        (0.5, 15, None),
        (0.2, 50, 0.3),
        (2, 40, None),
    ],
)
def test_crashes_and_takeovers_pass(clean, gap, volume, day_range):
    assert found(jumped(clean, gap, volume=volume, day_range=day_range)) == []


@pytest.mark.parametrize("factor", [10, 0.1, 0.01, 100])
@pytest.mark.parametrize("volume", [0, 1, 5])
@pytest.mark.parametrize("part", ["bar", "close", "close and range", "adj_close"])
def test_a_bad_last_bar_is_found(clean, factor, volume, part):
    columns = {
        "bar": PRICES,
        "close": ["close", "adj_close"],
        "close and range": ["close", "adj_close", "high" if factor > 1 else "low"],
        "adj_close": ["adj_close"],
    }[part]
    prices = clean.copy()
    prices.loc[len(prices) - 1, columns] *= factor
    prices.loc[len(prices) - 1, "volume"] *= volume
    assert {fault[1:] for fault in found(prices)} == {("SIM2", prices["date"].max().date())}


def test_a_missing_year_is_found_only_while_it_is_recent(clean):
    hole = (clean["ticker"] == "SIM2") & clean["date"].between("2022-03-01", "2023-02-28")
    prices = clean[~hole]
    (fault,) = find_price_faults(prices, Clock())
    assert fault.message == f"SIM2 lacks the {hole.sum()} sessions before its bar on 2023-03-01"
    since = (prices["date"] >= str(DAY)).sum() // 2
    assert found(prices, last_sessions=since) == [("gap in the prices", "SIM2", DAY)]
    assert found(prices, last_sessions=since - 1) == []


def test_later_rows_change_no_fault(clean):
    random, prices = np.random.default_rng(0), clean.copy()
    prices[PRICES] = prices[PRICES].mul(np.exp(0.15 * random.standard_t(2, len(prices))), axis=0)
    whole = found(prices)
    assert len(whole) > 50
    for day in prices["date"].iloc[[40, 400, 700]]:
        assert found(prices[prices["date"] <= day]) == [f for f in whole if f[2] <= day.date()]


def test_the_files_own_splits_and_dividends_decide(clean):
    on_day = (clean["ticker"] == "SIM2") & (clean["date"] == str(DAY))
    small = jumped(clean, 1 / 1.1, volume=20, columns=PRICES[:4])
    small["split"] = np.where(on_day, 1.1, 1)
    assert found(small) == []
    assert found(small, adjust=False) == [("unadjusted split", "SIM2", DAY)]

    assert found(jumped(clean, 0.75).assign(split=1.0)) == []
    assert found(jumped(clean, 0.1).assign(split=1.0)) == [("bad price", "SIM2", DAY)]
    paid = jumped(clean, 0.75, volume=20).assign(split=1.0)
    paid["dividend"] = on_day * paid["open"] / 3
    assert "with its dividend" in find_price_faults(paid, Clock())[0].message


def test_intraday_prices_are_checked_by_the_day_and_by_the_bar(clean):
    bars = clean[clean["ticker"] == "SIM1"][:120].drop(columns="date").reset_index(drop=True)
    sessions = Clock().sessions("2023-01-03")[:30]
    hours = pd.to_timedelta(np.tile(range(4), 30), "h")
    bars["timestamp"] = Clock().opens(sessions).repeat(4) + hours
    assert found(bars) == []
    bars.loc[100:, PRICES] /= 2
    bars.loc[41, PRICES] *= 10
    assert found(bars) == [
        ("bad price", "SIM1", sessions[10].date()),
        ("unadjusted split", "SIM1", sessions[25].date()),
    ]


def test_every_real_split_is_found_and_nothing_else(real_data):
    files = {path.stem: pd.read_csv(path) for path in (real_data / "as-traded").glob("*.csv")}
    table = pd.concat(files, names=["ticker"]).reset_index("ticker").reset_index(drop=True)
    splits = table[table["split_coefficient"] != 1]
    bare = table.drop(columns=["adjusted_close", "dividend_amount", "split_coefficient"])
    assert {(ticker, str(day)) for _, ticker, day in found(read_prices(bare))} == set(
        zip(splits["ticker"], splits["timestamp"], strict=True)
    )
    assert found(read_prices(table)) == []
