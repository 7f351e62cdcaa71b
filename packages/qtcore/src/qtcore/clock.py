"""The one clock: when each decision is taken, and so what it may see.

A session is a date without a zone. A moment is a time in UTC.
"""

from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import Literal, TypeAlias, get_args

import exchange_calendars
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from qtcore.errors import InputError, unknown_name

Fill = Literal["next-open", "close"]
Day: TypeAlias = date | str | pd.Timestamp

DECISION_LEAD = pd.Timedelta(minutes=5)
# How many sessions beyond the first or last news of a ticker may still be read as "no news".
MAX_SESSIONS_BEYOND_NEWS = 5
FIRST_YEAR = 1970
SESSIONS_PER_YEAR = 252


@dataclass(frozen=True)
class Clock:
    """An exchange's sessions, with one decision in each.

    With `fill="next-open"` the decision is taken five minutes before the open and fills at the
    open. With `fill="close"` it is taken at the close and fills there.
    """

    exchange: str = "XNYS"
    fill: Fill = "next-open"

    def __post_init__(self) -> None:
        if self.fill not in get_args(Fill):
            raise unknown_name("fill", self.fill, get_args(Fill))
        _calendar(self.exchange)

    @property
    def zone(self) -> str:
        return str(_calendar(self.exchange).tz)

    @property
    def sessions_per_year(self) -> int:
        """The customary 252, or 365 in a market that never closes."""
        return 365 if _calendar(self.exchange).weekmask == "1111111" else SESSIONS_PER_YEAR

    @property
    def bar_lag(self) -> int:
        """How many bars before the one that it trades in a decision's latest known bar lies."""
        return 1 if self.fill == "next-open" else 0

    def sessions(self, start: Day | None = None, end: Day | None = None) -> pd.DatetimeIndex:
        """The sessions from `start` to `end`, both included. By default, all that are known."""
        known = _hours(self.exchange).index
        first, last = (None if day is None else pd.Timestamp(day) for day in (start, end))
        return known[known.slice_indexer(first, last)]

    def shift(self, day: Day, sessions: int) -> pd.Timestamp:
        """The session that lies so many after `day`, or before it if the count is negative."""
        known = self.sessions()
        if sessions > 0:
            position = known.searchsorted(pd.Timestamp(day), side="right") - 1 + sessions
        else:
            position = known.searchsorted(pd.Timestamp(day)) + sessions
        return known[np.clip(position, 0, len(known) - 1)]

    def opens(self, sessions: ArrayLike) -> pd.DatetimeIndex:
        return self._moments("open", sessions)

    def closes(self, sessions: ArrayLike) -> pd.DatetimeIndex:
        return self._moments("close", sessions)

    def decision_times(self, sessions: ArrayLike) -> pd.DatetimeIndex:
        return self._moments("close" if self.fill == "close" else "before_open", sessions)

    def first_session(self, known_at: ArrayLike) -> pd.DatetimeIndex:
        """The session whose decision is the first to see each moment; NaT beyond the calendar."""
        known = self.sessions()
        position = first_decision(self.decision_times(known), known_at)
        return known.insert(len(known), pd.NaT)[position]

    def in_trading_hours(self, moments: ArrayLike) -> NDArray[np.bool_]:
        """Whether each moment lies from a session's open up to, but not including, its close."""
        known, times = self.sessions(), _in_utc(moments)
        opened = self.opens(known).searchsorted(times, side="right")
        return opened > self.closes(known).searchsorted(times, side="right")

    def _moments(self, column: str, sessions: ArrayLike) -> pd.DatetimeIndex:
        days = pd.DatetimeIndex(sessions)
        moments = pd.DatetimeIndex(_hours(self.exchange)[column].reindex(days))
        if moments.hasnans:
            day = days[moments.isna()][0]
            raise InputError(f"{day:%Y-%m-%d} is not a session of {self.exchange}.")
        return moments


def first_decision(decision_times: pd.DatetimeIndex, known_at: ArrayLike) -> NDArray[np.intp]:
    """The position of the first decision at or after each moment, or one past the last."""
    return decision_times.searchsorted(_in_utc(known_at), side="left")


def end_of_day(days: ArrayLike, zone: str) -> pd.DatetimeIndex:
    """The moment at which something that has only a date counts as known."""
    midnights = pd.DatetimeIndex(days).normalize() + pd.Timedelta(days=1)
    later_reading = np.zeros(len(midnights), dtype=bool)
    local = midnights.tz_localize(zone, ambiguous=later_reading, nonexistent="shift_forward")
    return _in_utc(local)


def _in_utc(moments: ArrayLike) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(moments).tz_convert("UTC").as_unit("ns")


@cache
def _calendar(exchange: str) -> exchange_calendars.ExchangeCalendar:
    try:
        name = exchange_calendars.resolve_alias(exchange.upper())
    except exchange_calendars.errors.InvalidCalendarName:
        raise unknown_name("exchange", exchange, exchange_calendars.get_calendar_names()) from None
    # Only an instance knows its bounds, and a short one is cheap to build.
    bound = exchange_calendars.get_calendar(name, start="2022-01-01", end="2022-02-01").bound_min()
    earliest = pd.Timestamp(FIRST_YEAR, 1, 1)
    return exchange_calendars.get_calendar(name, start=max(bound or earliest, earliest))


@cache
def _hours(exchange: str) -> pd.DataFrame:
    hours = _calendar(exchange).schedule[["open", "close"]]
    # Where one session closes as the next opens, its bar is not known five minutes earlier.
    early = hours["open"] - DECISION_LEAD
    hours["before_open"] = early.mask(early < hours["close"].shift(), hours["open"])
    return hours.set_axis(pd.DatetimeIndex(hours.index.to_numpy()).as_unit("ns"))
