"""An intraday bar's timestamp is its start, whichever end the file gives."""

import pandas as pd
import pytest

from qtcore import read_prices

SHANGHAI = {"timezone": "Asia/Shanghai", "exchange": "XSHG"}
NEW_YORK = {"timezone": "America/New_York"}


def starts(stamps, volume=1, **options):
    days = [f"2024-01-{day} {time}" for day in (16, 17) for time in stamps.split()]
    volumes = volume * 2 if isinstance(volume, list) else volume
    frame = pd.DataFrame({"date": days, "open": 2, "high": 3, "low": 1, "close": 2, "v": volumes})
    bars = read_prices(frame, ticker="A", **options)
    if "bar_stamp" not in options:
        assert read_prices(bars, **options).equals(bars)
    local = bars["timestamp"].dt.tz_convert(options["timezone"])
    return " ".join(local[local.dt.day == 17].dt.strftime("%H:%M"))


@pytest.mark.parametrize(
    ("options", "ends", "expected"),
    [
        (SHANGHAI, "10:30 11:30 14:00 15:00", "09:30 10:30 13:00 14:00"),
        (NEW_YORK, "10:00 11:00 12:00 15:00 16:00", "09:30 10:00 11:00 14:00 15:00"),
        (NEW_YORK, "10:30 11:30 14:30 15:30 16:00", "09:30 10:30 13:30 14:30 15:30"),
    ],
)
def test_bars_that_bear_the_close_and_not_the_open_bear_their_end(options, ends, expected):
    assert starts(ends, **options) == expected
    assert starts(expected, **options) == expected


def test_with_extended_hours_the_volume_at_the_bell_tells():
    stamps = "09:25 09:30 09:35 15:55 16:00 16:05"
    assert starts(stamps, [1, 90, 50, 60, 9, 1], **NEW_YORK) == stamps
    assert starts(stamps, [1, 1, 90, 50, 60, 9], **NEW_YORK).startswith("09:20 09:25 09:30 15:50")


def test_the_user_has_the_last_word():
    coins = {"timezone": "UTC", "exchange": "24/7"}
    assert starts("05:00 06:00", **coins) == "05:00 06:00"
    assert starts("05:00 06:00", bar_stamp="end", **coins) == "04:00 05:00"
    assert starts("10:30 11:30", bar_stamp="start", **SHANGHAI) == "10:30 11:30"


def test_real_bars_are_judged_rightly_whichever_end_they_bear(real_data):
    bars = read_prices(real_data / "intraday")
    assert bars["timestamp"][0] == pd.Timestamp("2018-02-01 09:00Z")
    at_end = bars.assign(timestamp=bars["timestamp"] + pd.Timedelta(hours=1))
    assert read_prices(at_end).equals(bars)
