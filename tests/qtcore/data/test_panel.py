import numpy as np
import pandas as pd
import pytest

from qtcore import Clock, InputError, Rules, build_panel, simulate_market
from qtcore.data.coverage import refuse_uncovered
from qtcore.envs.observations import Scaling
from support.markets import prices_of

CLOSE = Clock(fill="close")


def features_at(*rows):
    table = pd.DataFrame(rows, columns=["available_at", "sentiment"]).assign(ticker="A", articles=3)
    return table.assign(available_at=pd.to_datetime(table["available_at"], utc=True))


def test_a_decision_knows_the_previous_close_or_with_the_close_fill_its_own():
    prices = prices_of(A=[10, 11, None, 13], B=[None, None, 5, 6])
    np.testing.assert_equal(
        build_panel(prices).last_price.T, [[np.nan, 10, 11, 11], [np.nan, np.nan, np.nan, 5]]
    )
    np.testing.assert_equal(
        build_panel(prices, clock=CLOSE).last_price.T, [[10, 11, 11, 13], [np.nan, np.nan, 5, 6]]
    )


def test_a_missing_bar_is_known_no_sooner_than_a_close():
    prices = prices_of(A=[10, 11, None, 13])
    assert build_panel(prices).listed.ravel().tolist() == [False, True, True, False]
    assert build_panel(prices, clock=CLOSE).listed.ravel().tolist() == [True, True, False, True]


def test_a_feature_row_feeds_one_decision_and_rows_that_meet_are_averaged():
    features = features_at(
        ("2023-12-01 14:00", 1), ("2024-01-03 14:25", 1), ("2024-01-03 14:26", -1),
        ("2024-01-04 02:00", 0),
    )  # fmt: skip
    panel = build_panel(prices_of(A=[10] * 4), features)
    assert panel.news_names == ["sentiment"]
    assert panel.news.ravel().tolist() == [0, 1, -0.5, 0]
    assert build_panel(prices_of(A=[10] * 4), features, clock=CLOSE).news.ravel()[1] == 0


def test_indicators_match_pandas_and_are_warm_at_the_start_of_a_period():
    prices = simulate_market(1, 200).prices
    panel, close = build_panel(prices).period(range(100, 200)), prices["close"]
    band = close.rolling(20).mean() + 2 * close.rolling(20).std(ddof=0)
    expected = {"sma_60": close.rolling(60).mean() / close - 1, "bollinger_upper": band / close - 1}
    for name, values in expected.items():
        ours = panel.indicators[100:, 0, panel.indicator_names.index(name)]
        np.testing.assert_allclose(ours, values.shift(1)[100:], atol=1e-6)
    assert panel.warmed_up().first == 100
    assert build_panel(prices).warmed_up().first == 60


def test_indicators_are_free_of_the_price_level():
    prices = simulate_market(2, 120).prices
    split = prices.copy()
    split[["open", "high", "low", "close", "adj_close"]] /= 10
    np.testing.assert_allclose(
        build_panel(prices).indicators, build_panel(split).indicators, rtol=1e-4, atol=1e-6
    )


def test_adjusting_scales_all_four_prices():
    prices = prices_of(A=[(10, 20)]).assign(adj_close=10)
    assert [field.item() for field in build_panel(prices).candles] == [5, 10, 5, 10, 0]
    assert build_panel(prices, adjust=False).candles.open.item() == 10


def test_scaling_is_fitted_on_its_period_alone():
    market = simulate_market(2, 200)
    panel = build_panel(market.prices, market.features).period(range(80, 150))
    scaled = Scaling.fit(panel).apply(panel, slice(80, None))
    np.testing.assert_allclose(scaled.mean(axis=(0, 1)), 0, atol=1e-4)
    np.testing.assert_allclose(scaled.std(axis=(0, 1)), 1, atol=1e-4)


def test_a_period_may_reach_five_sessions_beyond_the_features():
    features = features_at(("2024-01-02 14:25", 1), ("2024-01-03 14:25", 1))
    panel = build_panel(prices_of(A=[10] * 8), features)
    refuse_uncovered(features, panel.period(range(7)))
    with pytest.raises(InputError, match="A cover 2024-01-02 to 2024-01-03"):
        refuse_uncovered(features, panel)


def test_a_scripts_indicator_is_added_unless_it_looks_ahead():
    prices = simulate_market(1, 80).prices
    panel = Rules().build_panel(prices, own_indicators=lambda bars: {"range": bars.high / bars.low})
    assert panel.indicator_names[-1] == "range"
    with pytest.raises(InputError, match="'z' looks ahead"):
        Rules().build_panel(prices, own_indicators=lambda bars: {"z": bars.low / bars.low.mean()})


@pytest.mark.parametrize("seed", range(10))
def test_an_indicator_that_only_says_whether_tomorrow_is_up_is_refused(seed):
    def peek(bars):
        return {"up": np.append(bars.close[1:] > bars.close[:-1], False) * 1.0}

    with pytest.raises(InputError, match="looks ahead"):
        Rules().build_panel(simulate_market(1, 300, seed).prices, own_indicators=peek)


def test_a_market_that_never_closes_has_365_sessions_and_decides_after_the_last_close():
    days = pd.date_range("2024-01-01", periods=10)
    panel = build_panel(prices_of(A=[10] * 10).assign(date=days), clock=Clock("24/7"))
    assert panel.periods_per_year == 365
    assert panel.schedule["decided_at"][1] == pd.Timestamp("2024-01-02 00:00Z")


def test_weekly_files_are_refused():
    prices = prices_of(A=[10] * 40)
    with pytest.raises(InputError, match="weekly"):
        build_panel(prices[prices["date"].dt.day_of_week == 1])


def test_a_weekly_bar_is_decided_before_its_first_open_and_known_after_its_last_close():
    panel = build_panel(prices_of(A=[(n, n + 0.5) for n in range(1, 10)]), interval="1w")
    assert panel.candles.open.ravel().tolist() == [1, 5]
    assert panel.candles.close.ravel().tolist() == [4.5, 9.5]
    assert panel.dates.day.tolist() == [5, 12]
    assert panel.schedule["decided_at"][1] == pd.Timestamp("2024-01-08 14:25Z")
    assert (panel.last_price[1, 0], panel.periods_per_year) == (4.5, 52)


def test_a_week_that_straddles_two_periods_belongs_to_neither():
    panel = build_panel(prices_of(A=[10] * 13), interval="1w")
    assert (panel.rows(None, "2024-01-10"), panel.rows("2024-01-11")) == (range(1), range(2, 3))


def test_an_unfinished_week_has_no_close_to_fill_at():
    panel = build_panel(prices_of(A=range(1, 7)), interval="1w", clock=CLOSE)
    np.testing.assert_equal(panel.candles.close.ravel(), [4, np.nan])


@pytest.fixture
def hourly():
    days = [pd.date_range(f"2024-11-{day} 07:00", periods=12, freq="h") for day in (27, 28, 29)]
    starts = days[0].append(days[1:]).tz_localize("America/New_York")
    level = np.arange(1.0, len(starts) + 1)
    columns = dict.fromkeys(["open", "high", "low", "close", "adj_close", "volume"], level)
    return pd.DataFrame({"timestamp": starts.tz_convert("UTC"), "ticker": "A", **columns})


def test_only_intraday_bars_that_overlap_regular_hours_are_kept(hourly):
    panel = build_panel(hourly)
    assert panel.dates.hour.tolist() == [*range(9, 16), *range(9, 13)]  # a holiday, a half day
    assert panel.last_price[1, 0] == panel.candles.close[0, 0]
    assert (panel.schedule["decided_at"] == panel.schedule["date"]).all()


def test_intraday_bars_merge_within_a_session(hourly):
    assert build_panel(hourly, interval="1d").candles.close.ravel().tolist() == [9, 30]
    assert build_panel(hourly, interval="4h").candles.close.ravel().tolist() == [6, 9, 30]
    assert len(build_panel(hourly, interval="1h")) == len(build_panel(hourly))
    first_day = build_panel(hourly, interval="1d")  # opens with the first bar after the bell
    assert first_day.schedule["decided_at"][0] == pd.Timestamp("2024-11-27 15:00Z")
    assert first_day.candles.open[0, 0] == 4
    with pytest.raises(InputError, match="daily"):
        build_panel(prices_of(A=[1, 2]), interval="24h")
    with pytest.raises(InputError, match="90min"):
        build_panel(hourly, interval="90min")
