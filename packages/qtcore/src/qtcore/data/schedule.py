"""Which bars a market has, when each is decided, and which bar each row of prices goes into."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qtcore.clock import FIRST_YEAR, Clock, Day
from qtcore.errors import InputError

WEEKS_PER_YEAR = 52
DAYS_OR_LONGER = ("1d", "1w")


class BarPlan(NamedTuple):
    """How rows of prices become bars. A part is one date or time of the prices.

    - `schedule`: one row for each bar, with its `date` (its last session, or its start within a
      day), the `first_session` and `session` that it starts and ends in, and `decided_at`, the
      moment of the decision that trades in it.
    - `clock`: the clock that the schedule follows.
    - `part_of_row`: the part of each row of prices, or -1 for a row that is left out.
    - `bar_of_part`: the bar of each part. Neighbouring parts share a bar where they are merged.
    """

    schedule: pd.DataFrame
    clock: Clock
    periods_per_year: float
    part_of_row: NDArray[np.intp]
    bar_of_part: NDArray[np.intp]


def plan_bars(
    prices: pd.DataFrame, clock: Clock, interval: str | None = None, through: Day | None = None
) -> BarPlan:
    """Plan bars of `interval`, or of the prices' own length.

    The schedule of daily prices runs on to `through` if that lies beyond their last day.
    """
    if "timestamp" in prices:
        stamps = pd.DatetimeIndex(prices["timestamp"]).tz_convert(clock.zone)
        parts = _intraday_parts(stamps.unique().sort_values(), clock)
        if interval in DAYS_OR_LONGER:  # a day must not open, or be decided, before the bell
            parts = parts[parts["date"] >= clock.opens(parts["session"])].reset_index(drop=True)
    elif interval not in (None, *DAYS_OR_LONGER):
        raise InputError(f"Bars of {interval} cannot be made from daily prices.")
    else:
        stamps = pd.DatetimeIndex(prices["date"])
        parts = _daily_parts(stamps.unique().sort_values(), clock, interval, through)

    schedule, bar_of_part = _merged(parts, interval, clock)
    per_year = clock.sessions_per_year * float(schedule["session"].value_counts().median())
    part_of_row = pd.DatetimeIndex(parts["date"]).get_indexer(stamps)
    return BarPlan(
        schedule, clock, WEEKS_PER_YEAR if interval == "1w" else per_year, part_of_row, bar_of_part
    )


def _daily_parts(
    days: pd.DatetimeIndex, clock: Clock, interval: str | None, through: Day | None
) -> pd.DataFrame:
    days = days[days.year >= FIRST_YEAR]
    if days.empty:
        raise InputError(f"The prices end before {FIRST_YEAR}, where the calendar starts.")
    # A weekly bar is often stamped with its first day, which would show that week in advance.
    if len(days) > 4 and days.diff().median() >= pd.Timedelta(days=5):
        raise InputError(
            "The prices are weekly or coarser. Give daily prices, and for weekly bars set "
            'interval = "1w" under [market].'
        )
    last = max(days[-1], pd.Timestamp(through or days[-1]))
    if interval == "1w":
        last += pd.Timedelta(days=6 - last.weekday())
    sessions = clock.sessions(days[0], last)
    if len(strays := days.difference(sessions)):
        raise InputError(
            f"The prices have bars on {len(strays)} day(s) when {clock.exchange} was closed, the "
            f"first on {strays[0]:%Y-%m-%d}. Remove them, or set exchange under [market]."
        )
    decided_at = clock.decision_times(sessions)
    return pd.DataFrame({"date": sessions, "session": sessions, "decided_at": decided_at})


def _intraday_parts(starts: pd.DatetimeIndex, clock: Clock) -> pd.DataFrame:
    length = _bar_length(pd.Series(starts))
    starts = starts[starts.tz_localize(None).normalize().isin(clock.sessions())]
    sessions = starts.tz_localize(None).normalize()
    regular = (starts < clock.closes(sessions)) & (starts + length > clock.opens(sessions))
    if not regular.any():
        raise InputError(f"No bar lies in the hours of {clock.exchange}. Check the time zone.")
    decided_at = (starts + length if clock.fill == "close" else starts).tz_convert("UTC")
    schedule = {"date": starts, "session": sessions, "decided_at": decided_at.as_unit("ns")}
    return pd.DataFrame(schedule)[regular].reset_index(drop=True)


def _bar_length(starts: pd.Series) -> pd.Timedelta:
    if len(starts) < 2:
        raise InputError("The prices hold a single bar. At least two are needed.")
    return starts.diff().mode().iloc[0]


def _merged(
    parts: pd.DataFrame, interval: str | None, clock: Clock
) -> tuple[pd.DataFrame, NDArray[np.intp]]:
    """Join neighbouring parts into bars. A joined bar is known only once its last part is."""
    sessions = parts["session"]
    if interval is None:
        return parts.assign(first_session=sessions), np.arange(len(parts))
    if interval in DAYS_OR_LONGER:
        keys = [sessions if interval == "1d" else sessions.dt.to_period("W")]
        date = ("session", "last")
    else:
        length, given = pd.Timedelta(interval), _bar_length(parts["date"])
        if length % given:
            raise InputError(f"Bars of {interval} cannot be made from the prices' bars of {given}.")
        first_bar = parts["date"].groupby(sessions).transform("first")
        keys = [sessions, (parts["date"] - first_bar) // length]
        date = ("date", "first")
    bars = parts.groupby(keys)
    schedule = bars.agg(
        date=date,
        session=("session", "last"),
        first_session=("session", "first"),
        decided_at=("decided_at", "last" if clock.fill == "close" else "first"),
    )
    return schedule.reset_index(drop=True), bars.ngroup().to_numpy()
