"""The one clock: when each decision is taken, and so what it may see.

A session is a date without a zone. A moment is a time in UTC.
"""

from dataclasses import dataclass
from datetime import date
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from qtcore.errors import InputError, unknown_name

if TYPE_CHECKING:
    from exchange_calendars import ExchangeCalendar

Fill = Literal["next-open", "close"]
Day: TypeAlias = date | str | pd.Timestamp

DECISION_LEAD = pd.Timedelta(minutes=5)
# How many sessions beyond the first or last news of a ticker may still be read as "no news".
MAX_SESSIONS_BEYOND_NEWS = 5
FIRST_YEAR = 1970
# This calendar's days end at midnight UTC, but most brokers' end at 17:00 in New York.
CURRENCIES, BROKERS_ROLLOVER = "24/5", pd.Timedelta(hours=17)
SESSIONS_PER_YEAR = 252
# India's two exchanges share their hours and holidays.
_ALIASES = {"NSE": "XBOM", "XNSE": "XBOM"}
# No market that trades round the clock opens its week before 17:00 UTC on Sunday.
_SUNDAY_EVENING = pd.Timedelta(hours=7)


@dataclass(frozen=True)
class Clock:
    """An exchange's sessions, and the moment in each at which a decision is taken.

    A session is a date without a time zone, and a moment is a time in UTC.

    Attributes
    ----------
    exchange
        The name of a calendar in exchange-calendars, such as "XNYS", "XLON" or "24/7".
    fill
        With "next-open", the decision is taken five minutes before the open and fills at the open.
        With "close", it is taken at the close and fills there.
    extra_sessions
        Sessions that the prices have and the calendar lacks. They keep the usual hours.
    sunday_evenings
        Whether the week's trading starts on Sunday evening.
    brokers_days
        Whether a day on the "24/5" calendar may end at 17:00 in New York, as most brokers' days do.
    """

    exchange: str = "XNYS"
    fill: Fill = "next-open"
    extra_sessions: tuple[pd.Timestamp, ...] = ()
    sunday_evenings: bool = False
    brokers_days: bool = True

    def __post_init__(self) -> None:
        if self.fill not in get_args(Fill):
            raise unknown_name("fill", self.fill, get_args(Fill))
        _calendar(self.exchange)

    @property
    def zone(self) -> str:
        """The name of the exchange's time zone."""
        return str(_calendar(self.exchange).tz)

    @property
    def sessions_per_year(self) -> int:
        """The customary 252, or 365 in a market that never closes."""
        return 365 if _calendar(self.exchange).weekmask == "1111111" else SESSIONS_PER_YEAR

    @property
    def round_the_clock(self) -> bool:
        """Whether a session lasts all day and night, as for currencies, futures and coins."""
        latest = self._hours.iloc[-10:]
        return bool((latest["close"] - latest["open"]).median() > pd.Timedelta(hours=20))

    @property
    def bar_lag(self) -> int:
        """The number of bars by which the latest known bar precedes the traded one: 1 or 0."""
        return 1 if self.fill == "next-open" else 0

    def sessions(self, start: Day | None = None, end: Day | None = None) -> pd.DatetimeIndex:
        """List the sessions of a period.

        Parameters
        ----------
        start, end
            The first and the last day, both included. The default is the whole calendar.

        Returns
        -------
        DatetimeIndex
            The sessions, oldest first.
        """
        known = self._hours.index
        first, last = (None if day is None else pd.Timestamp(day) for day in (start, end))
        return known[known.slice_indexer(first, last)]

    def shift(self, day: Day, sessions: int) -> pd.Timestamp:
        """Count sessions forward or back from a day.

        Parameters
        ----------
        day
            The day to count from, which need not be a session.
        sessions
            How many sessions to move. A negative number moves back.

        Returns
        -------
        Timestamp
            The session that is reached. Counting stops at either end of the calendar.
        """
        known = self.sessions()
        if sessions > 0:
            position = known.searchsorted(pd.Timestamp(day), side="right") - 1 + sessions
        else:
            position = known.searchsorted(pd.Timestamp(day)) + sessions
        return known[np.clip(position, 0, len(known) - 1)]

    def opens(self, sessions: ArrayLike) -> pd.DatetimeIndex:
        """Look up when sessions open.

        Parameters
        ----------
        sessions
            Dates that are all sessions of the exchange.

        Returns
        -------
        DatetimeIndex
            The moment of each open, in UTC.
        """
        return self._moments("open", sessions)

    def closes(self, sessions: ArrayLike) -> pd.DatetimeIndex:
        """Look up when sessions close.

        Parameters
        ----------
        sessions
            Dates that are all sessions of the exchange.

        Returns
        -------
        DatetimeIndex
            The moment of each close, in UTC.
        """
        return self._moments("close", sessions)

    def decision_times(self, sessions: ArrayLike) -> pd.DatetimeIndex:
        """Look up when the decisions of sessions are taken.

        Parameters
        ----------
        sessions
            Dates that are all sessions of the exchange.

        Returns
        -------
        DatetimeIndex
            The moment of each decision, in UTC.
        """
        moments = self._moments("close" if self.fill == "close" else "before_open", sessions)
        if self.exchange != CURRENCIES or not self.brokers_days:
            return moments
        # Nothing in a daily bar tells whose day it is, so the earlier of the two counts.
        days = pd.DatetimeIndex(sessions) - pd.Timedelta(days=self.bar_lag)
        rollovers = _in_utc((days + BROKERS_ROLLOVER).tz_localize("America/New_York"))
        return moments.where(moments < rollovers, rollovers)

    def first_session(self, known_at: ArrayLike) -> pd.DatetimeIndex:
        """Find the first decision that may see each piece of data.

        Parameters
        ----------
        known_at
            The moments at which the data became known, with a time zone.

        Returns
        -------
        DatetimeIndex
            The session of the first decision at or after each moment, or NaT beyond the calendar.
        """
        known = self.sessions()
        position = first_decision(self.decision_times(known), known_at)
        return known.insert(len(known), pd.NaT)[position]

    def first_session_to_close(self, moments: ArrayLike) -> pd.DatetimeIndex:
        """Find the session that is under way at each moment, or else the next one.

        Parameters
        ----------
        moments
            Times with a time zone.

        Returns
        -------
        DatetimeIndex
            One session for each moment, or NaT beyond the calendar.
        """
        known = self.sessions()
        position = self.closes(known).searchsorted(_in_utc(moments), side="right")
        return known.insert(len(known), pd.NaT)[position]

    def in_trading_hours(self, moments: ArrayLike) -> NDArray[np.bool_]:
        """Tell which moments fall within a session.

        Parameters
        ----------
        moments
            Times with a time zone.

        Returns
        -------
        ndarray of bool
            True from a session's open up to, but not including, its close.
        """
        known, times = self.sessions(), _in_utc(moments)
        opened = self.opens(known).searchsorted(times, side="right")
        return opened > self.closes(known).searchsorted(times, side="right")

    def stretches(self) -> pd.IntervalIndex:
        """List the intervals of continuous trading.

        Returns
        -------
        IntervalIndex
            One interval for each session, or two if the exchange closes for lunch.
        """
        hours = self._hours
        starts = pd.concat([hours["open"], hours["break_end"].dropna()]).sort_values()
        ends = pd.concat([hours["close"], hours["break_start"].dropna()]).sort_values()
        return pd.IntervalIndex.from_arrays(starts, ends, closed="left")

    @property
    def _hours(self) -> pd.DataFrame:
        return _hours(self.exchange, self.extra_sessions, self.sunday_evenings)

    def _moments(self, column: str, sessions: ArrayLike) -> pd.DatetimeIndex:
        days = pd.DatetimeIndex(sessions)
        moments = pd.DatetimeIndex(self._hours[column].reindex(days))
        if moments.hasnans:
            day = days[moments.isna()][0]
            raise InputError(f"{day:%Y-%m-%d} is not a session of {self.exchange}.")
        return moments


def first_decision(decision_times: pd.DatetimeIndex, known_at: ArrayLike) -> NDArray[np.intp]:
    """The position of the first decision at or after each moment, or one past the last."""
    return decision_times.searchsorted(_in_utc(known_at), side="left")


def end_of_day(days: ArrayLike, zone: str) -> pd.DatetimeIndex:
    """The moment at which something that has only a date counts as known."""
    return localize(pd.DatetimeIndex(days).normalize() + pd.Timedelta(days=1), zone).as_unit("ns")


def localize(clock_times: pd.DatetimeIndex, zone: str) -> pd.DatetimeIndex:
    """A zone's clock times in UTC. Where the clocks change, the later reading is taken."""
    later = np.zeros(len(clock_times), dtype=bool)
    local = clock_times.tz_localize(zone, ambiguous=later, nonexistent=pd.Timedelta(hours=1))
    return local.tz_convert("UTC")


def _in_utc(moments: ArrayLike) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(moments).tz_convert("UTC").as_unit("ns")


@cache
def _calendar(exchange: str) -> "ExchangeCalendar":
    """One month of the calendar, which is cheap to build and knows the zone and the bounds."""
    import exchange_calendars  # It is slow to load, and reading most files needs no calendar.

    try:
        name = exchange_calendars.resolve_alias(_ALIASES.get(exchange.upper(), exchange.upper()))
    except exchange_calendars.errors.InvalidCalendarName:
        raise unknown_name("exchange", exchange, exchange_calendars.get_calendar_names()) from None
    return exchange_calendars.get_calendar(name, start="2022-01-01", end="2022-02-01")


@cache
def _listed_hours(exchange: str) -> pd.DataFrame:
    month, earliest = _calendar(exchange), pd.Timestamp(FIRST_YEAR, 1, 1)
    whole = type(month)(start=max(month.bound_min() or earliest, earliest))
    hours = whole.schedule.apply(lambda moments: moments.dt.as_unit("ns"))
    return hours.set_axis(pd.DatetimeIndex(hours.index.to_numpy()).as_unit("ns"))


@lru_cache(maxsize=32)
def _hours(exchange: str, extra: tuple[pd.Timestamp, ...], sunday_evenings: bool) -> pd.DataFrame:
    hours, zone = _listed_hours(exchange).copy(), str(_calendar(exchange).tz)
    if extra:
        added = _usual_hours(hours, pd.DatetimeIndex(extra).as_unit("ns"), zone)
        hours = pd.concat([hours, added]).sort_index()
    if sunday_evenings:
        evening = _in_utc((hours.index - _SUNDAY_EVENING).tz_localize("UTC"))
        early = hours["open"].clip(upper=pd.Series(evening, hours.index))
        early = early.mask(early < hours["close"].shift(), hours["close"].shift())
        hours["open"] = hours["open"].mask(hours.index.day_of_week == 0, early)
    # Where one session closes as the next opens, its bar is not known five minutes earlier.
    early = hours["open"] - DECISION_LEAD
    return hours.assign(before_open=early.mask(early < hours["close"].shift(), hours["open"]))


def _usual_hours(hours: pd.DataFrame, days: pd.DatetimeIndex, zone: str) -> pd.DataFrame:
    """For each day, the clock times of the nearest session that is not a half day."""
    length = (hours["close"] - hours["open"]).dt.total_seconds()
    full = hours[length == length.rolling(9, min_periods=1, center=True).median()]
    models = full.iloc[full.index.get_indexer(days, method="nearest")]

    def moved(moments: pd.Series) -> pd.DatetimeIndex:
        local = pd.DatetimeIndex(moments).tz_convert(zone).tz_localize(None)
        return localize(local + (days - models.index), zone)

    return pd.DataFrame({name: moved(moments) for name, moments in models.items()}, days)
