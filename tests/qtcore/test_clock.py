import pandas as pd
import pytest

from qtcore import Clock, InputError
from qtcore.clock import end_of_day


def moments(*texts):
    return pd.to_datetime(list(texts), utc=True)


@pytest.mark.parametrize(
    ("exchange", "fill", "session", "decision"),
    [
        ("XNYS", "next-open", "2024-03-08", "2024-03-08 14:25"),
        ("XNYS", "next-open", "2024-03-11", "2024-03-11 13:25"),  # daylight saving has begun
        ("NYSE", "close", "2024-11-27", "2024-11-27 21:00"),
        ("XNYS", "close", "2024-11-29", "2024-11-29 18:00"),  # a half day
        ("XLON", "next-open", "2024-07-04", "2024-07-04 06:55"),
        ("XTKS", "next-open", "2024-07-04", "2024-07-03 23:55"),
    ],
)
def test_decision_times(exchange, fill, session, decision):
    assert Clock(exchange, fill).decision_times([session]).equals(moments(decision).as_unit("ns"))


def test_holidays_and_closures_are_not_sessions():
    assert len(Clock().sessions("2024-01-01", "2024-12-31")) == 252
    assert Clock().sessions("2012-10-29", "2012-10-30").empty  # Hurricane Sandy
    assert Clock().shift("2024-07-03", 1) == pd.Timestamp("2024-07-05")
    assert Clock().shift("2024-07-04", -1) == pd.Timestamp("2024-07-03")


def test_a_moment_feeds_the_first_decision_at_or_after_it():
    known = moments("2024-07-03 13:25:00", "2024-07-03 13:25:01", "2024-07-06 12:00:00")
    assert Clock().first_session(known).day.tolist() == [3, 5, 8]


def test_trading_hours_end_early_on_a_half_day():
    times = moments("2024-11-29 14:29", "2024-11-29 14:30", "2024-11-29 18:00", "2024-11-28 16:00")
    assert Clock().in_trading_hours(times).tolist() == [False, True, False, False]


def test_a_day_ends_at_local_midnight():
    ends = end_of_day(["2024-03-09", "2024-03-10"], "America/New_York")
    assert list(ends) == list(moments("2024-03-10 05:00", "2024-03-11 04:00"))


def test_an_unknown_exchange_gets_suggestions():
    with pytest.raises(InputError, match="XNYS"):
        Clock("XNYZ")
