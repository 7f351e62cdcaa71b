"""Which bars a market has, when each is decided, and which bar each row of prices goes into."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qtcore.clock import FIRST_YEAR, Clock, Day
from qtcore.errors import InputError

WEEKS_PER_YEAR = 52
DAYS_OR_LONGER = ("1d", "1w")
_SATURDAY, _SUNDAY = 5, 6
# Special sessions are rare. Another country's calendar differs on about one weekday in 40.
_STRAY_WEEKDAYS, _STRAY_WEEKEND_DAYS, _STRAYS_IN_ANY_FILE = 0.01, 0.05, 2


class BarPlan(NamedTuple):
    """How rows of prices become bars. A part is one date or time of the prices.

    - `schedule`: one row for each bar, with its `date` (its last session, or its start within a
      day), the `first_session` and `session` that it starts and ends in, and `decided_at`, the
      moment of the decision that trades in it.
    - `clock`: the clock that the schedule follows, as `fit_clock` gives it.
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
    clock = fit_clock(clock, prices)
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
        if clock.sunday_evenings:
            interval = interval or "1d"

    schedule, bar_of_part = _merged(parts, interval, clock)
    per_year = clock.sessions_per_year * float(schedule["session"].value_counts().median())
    part_of_row = pd.DatetimeIndex(parts["date"]).get_indexer(stamps)
    return BarPlan(
        schedule, clock, WEEKS_PER_YEAR if interval == "1w" else per_year, part_of_row, bar_of_part
    )


def fit_clock(clock: Clock, prices: pd.DataFrame) -> Clock:
    """The clock, with the sessions that the prices have and its calendar lacks.

    Such a day is a session if at least half of the tickers that were trading then have a bar on
    it. Prices that belong to another calendar altogether are refused.
    """
    plain = Clock(clock.exchange, clock.fill)
    if "timestamp" in prices:
        bars = _days_of_intraday_bars(prices, plain)
    else:
        bars = prices[["date", "ticker"]]
    days, known = pd.DatetimeIndex(bars["date"].unique()), plain.sessions()
    strays = days[days.year >= FIRST_YEAR].difference(known)
    evenings = strays[:0]
    if plain.round_the_clock and plain.sessions_per_year != 365:
        evenings = strays[strays.day_of_week == _SUNDAY]
    strays = strays.difference(evenings)
    if len(strays):
        spans = bars.groupby("ticker")["date"].agg(["min", "max"])
        begun = spans["min"].sort_values().searchsorted(strays, side="right")
        trading = begun - spans["max"].sort_values().searchsorted(strays)
        present = bars[bars["date"].isin(strays)].groupby("date")["ticker"].nunique()
        strays = strays[2 * present[strays].to_numpy() >= trading]
        # Beyond the years that the calendar knows, the prices alone tell the sessions.
        _refuse_other_calendar(strays[(strays > known[0]) & (strays < known[-1])], days, clock)
    extra = tuple(sorted({*clock.extra_sessions, *strays}))
    return replace(
        clock, extra_sessions=extra, sunday_evenings=clock.sunday_evenings or len(evenings) > 0
    )


def _days_of_intraday_bars(prices: pd.DataFrame, clock: Clock) -> pd.DataFrame:
    """The day and ticker of each bar in the usual hours, be it on a session or at a weekend.

    A holiday is no session here, because many intraday feeds quote straight through it.
    """
    codes, starts = pd.factorize(prices["timestamp"])
    days, known = starts.tz_convert(clock.zone).tz_localize(None).normalize(), clock.sessions()
    unlisted = (days.day_of_week >= _SATURDAY) | (days < known[0]) | (days > known[-1])
    strays = days[unlisted & (days.year >= FIRST_YEAR)].unique().difference(known)
    every_day = replace(clock, extra_sessions=tuple(strays))
    days = every_day.first_session_to_close(starts).where(every_day.in_trading_hours(starts))
    return pd.DataFrame({"date": days[codes], "ticker": prices["ticker"].array}).dropna()


def _refuse_other_calendar(strays: pd.DatetimeIndex, days: pd.DatetimeIndex, clock: Clock) -> None:
    weekend = strays.day_of_week >= _SATURDAY
    for odd, share, remedy in [
        (strays[weekend], _STRAY_WEEKEND_DAYS, '"24/7" for coins or "24/5" for currencies'),
        (strays[~weekend], _STRAY_WEEKDAYS, '"XLON" for London or "24/5" for currencies'),
    ]:
        if len(odd) > _STRAYS_IN_ANY_FILE + share * len(days):
            raise InputError(
                f"The prices have bars on {len(strays)} day(s) when {clock.exchange} was closed, "
                f"the first on {strays[0]:%Y-%m-%d}. Remove them, or name their exchange with "
                f"--exchange or exchange under [market], such as {remedy}."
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
        last += pd.Timedelta(days=_SUNDAY - last.weekday())
    dates = sessions = clock.sessions(days[0], last)
    if sessions.empty:
        raise InputError(f"No bar lies on a session of {clock.exchange}. Check the exchange.")
    if clock.sunday_evenings:
        dates = sessions.union(days[(days.day_of_week == _SUNDAY) & (days < sessions[-1])])
        sessions = sessions[sessions.searchsorted(dates)]
    decided_at = clock.decision_times(sessions)
    return pd.DataFrame({"date": dates, "session": sessions, "decided_at": decided_at})


def _intraday_parts(starts: pd.DatetimeIndex, clock: Clock) -> pd.DataFrame:
    length = _bar_length(pd.Series(starts))
    starts = starts[clock.first_session_to_close(starts).notna()]
    starts = starts[starts + length > clock.opens(clock.first_session_to_close(starts))]
    if starts.empty:
        raise InputError(f"No bar lies in the hours of {clock.exchange}. Check the time zone.")
    parts = pd.DataFrame({"date": starts, "session": clock.first_session_to_close(starts)})
    decided_at = pd.Series(starts.tz_convert("UTC").as_unit("ns"))
    if clock.fill == "close":
        # The last bar before lunch or the close is often short, and must not see beyond its end.
        bells = clock.stretches().right
        bell = pd.Series(bells[bells.searchsorted(starts, side="right")])
        ends = [decided_at + length, decided_at.shift(-1), bell]
        decided_at = pd.concat(ends, axis=1).min(axis=1)
    return parts.assign(decided_at=decided_at)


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
