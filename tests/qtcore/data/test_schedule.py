"""Sessions that only the prices have, and the moments at which bars are decided."""

import numpy as np
import pandas as pd
import pytest

from qtcore import Clock, InputError, build_panel

INDIA, CURRENCIES = Clock("NSE"), Clock("24/5")
DIWALI = pd.Timestamp("2023-11-12")  # a Sunday


def bars_at(times, ticker="A"):
    level = np.arange(1.0, len(times) + 1)
    prices = {"open": level, "high": level + 0.5, "low": level - 0.5, "close": level + 0.25}
    when = {"date": times} if times.tz is None else {"timestamp": times.tz_convert("UTC")}
    bars = pd.DataFrame({**when, "ticker": ticker, **prices, "volume": 10})
    return bars.assign(adj_close=bars["close"])


def scores_at(*moments):
    known = pd.to_datetime(list(moments))
    return pd.DataFrame({"ticker": "A", "available_at": known, "sentiment": 1.0})


def test_a_special_session_has_its_own_decision_at_the_usual_hour():
    days = INDIA.sessions("2023-11-10", "2023-11-13").union([DIWALI])
    panel = build_panel(bars_at(days), scores_at("2023-11-11 12:00Z"), clock=INDIA)
    assert list(panel.dates) == list(days)
    assert panel.schedule["decided_at"][1] == pd.Timestamp("2023-11-12 03:40Z")
    assert panel.news.ravel().tolist() == [0, 1, 0]
    assert panel.clock.shift("2023-11-13", -1) == DIWALI


def test_a_stray_row_of_one_ticker_makes_no_session_for_the_others():
    days = INDIA.sessions("2023-11-10", "2023-11-13")
    prices = [bars_at(days.union([DIWALI])), bars_at(days, "B"), bars_at(days, "C")]
    assert list(build_panel(pd.concat(prices), clock=INDIA).dates) == list(days)


def test_years_before_the_calendar_starts_are_told_by_the_prices():
    days = pd.bdate_range("1996-10-01", "1996-12-27").union(pd.bdate_range("1997-01-06", periods=5))
    assert build_panel(bars_at(days), clock=Clock("XTKS")).dates[0] == days[0]


@pytest.mark.parametrize(
    ("times", "remedy"),
    [
        (pd.date_range("2024-01-01", "2024-01-31"), "24/7"),
        (pd.date_range("2024-01-01", "2024-01-31", freq="h", tz="UTC"), "24/7"),
        (pd.bdate_range("2024-01-01", "2024-12-31"), "XLON"),
    ],
)
def test_prices_of_another_calendar_are_refused(times, remedy):
    with pytest.raises(InputError, match=f"when XNYS was closed.*{remedy}"):
        build_panel(bars_at(times))


def test_a_sunday_evening_opens_mondays_bar_and_is_decided_before_it():
    days = pd.to_datetime(["2024-09-20", "2024-09-22", "2024-09-23", "2024-09-24"])
    panel = build_panel(bars_at(days), scores_at("2024-09-22 22:30Z"), clock=CURRENCIES)
    assert panel.dates.day.tolist() == [20, 23, 24]
    assert [field[1, 0] for field in panel.candles] == [2, 3.5, 1.5, 3.25, 20]
    assert panel.news.ravel().tolist() == [0, 0, 1]  # It came after Sunday's open.


def test_intraday_bars_of_a_sunday_evening_belong_to_monday():
    hours = pd.date_range("2024-09-22 21:00Z", periods=5, freq="h")
    schedule = build_panel(bars_at(hours), clock=CURRENCIES).schedule
    assert schedule["session"].dt.day.tolist() == [23] * 5


def test_intraday_bars_of_a_special_session_are_kept():
    days = [pd.date_range(f"2024-01-{day} 09:15", periods=7, freq="h") for day in (19, 20, 23)]
    hours = days[0].append(days[1:]).tz_localize("Asia/Kolkata")
    assert len(build_panel(bars_at(hours), clock=INDIA)) == 21


def test_a_short_last_bar_sees_nothing_after_the_close():
    hours = pd.date_range("2024-01-16 09:30", periods=7, freq="h", tz="America/New_York")
    panel = build_panel(bars_at(hours), scores_at("2024-01-16 21:10Z"), clock=Clock(fill="close"))
    assert panel.schedule["decided_at"].iloc[-1] == pd.Timestamp("2024-01-16 21:00Z")
    assert not panel.news.any()


@pytest.mark.parametrize(("fill", "expected"), [("next-open", [0, 0, 1]), ("close", [0, 1, 0])])
def test_news_after_the_brokers_rollover_waits_for_the_next_daily_bar(fill, expected):
    days, evening = pd.date_range("2024-09-23", periods=3), scores_at("2024-09-23 22:30Z")
    panel = build_panel(bars_at(days), evening, clock=Clock("24/5", fill))
    assert panel.news.ravel().tolist() == expected
