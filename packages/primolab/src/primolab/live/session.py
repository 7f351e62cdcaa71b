"""Which session a decision is for."""

from datetime import date

import pandas as pd

from primolab.live.refusals import TooEarly
from primolab.study.definition import Study
from qtcore.clock import Clock, Day
from qtcore.envs.rules import Rules
from qtcore.errors import InputError

SESSIONS_PER_WEEK = 5


def now() -> pd.Timestamp:
    return pd.Timestamp.now("UTC")


def next_session(clock: Clock) -> tuple[pd.Timestamp, pd.Timestamp]:
    """The session to decide on now, and the open at which that changes.

    It is the next to open. A decision at the close needs its own bar, so there it is the latest.
    """
    sessions = clock.sessions()
    opens = clock.opens(sessions)
    coming = opens.searchsorted(now(), side="right")
    return sessions[coming - 1 + clock.bar_lag], opens[coming]


def as_session(day: Day) -> pd.Timestamp:
    try:
        return pd.Timestamp(date.fromisoformat(day) if isinstance(day, str) else day).normalize()
    except ValueError:
        raise InputError(f"The session, {day!r}, is not a day. Write it like 2024-01-31.") from None


def deciding_session(session: pd.Timestamp, rules: Rules, clock: Clock) -> pd.Timestamp:
    """The session on which `rules` decide the bar that holds `session`."""
    if rules.interval != "1w":
        return session
    week = session.to_period("W")
    return clock.sessions(week.start_time, week.end_time)[clock.bar_lag - 1]


def check_session(day: Day, rules: Rules, clock: Clock) -> pd.Timestamp:
    """A session on which `rules` take a decision, and whose last bar can exist by now."""
    session = as_session(day)
    if session not in clock.sessions():
        raise InputError(f"{session.date()} is not a session of {clock.exchange}. Choose one.")
    if session != (chosen := deciding_session(session, rules, clock)):
        raise InputError(
            f"This run trades weekly bars, and decides that week on {chosen.date()} alone."
        )
    # A vendor's file can hold today's unfinished bar, which only a decision at the close may use.
    bar = clock.shift(session, -clock.bar_lag)
    moments = clock.closes if clock.bar_lag else clock.opens
    if (known_at := moments([bar])[0]) > now():
        sessions = clock.sessions()
        latest = sessions[moments(sessions).searchsorted(now(), side="right") - 1 + clock.bar_lag]
        raise TooEarly(
            f"A decision for {session.date()} needs the bar of {bar.date()}. Ask again after "
            f"{known_at.tz_convert(clock.zone):%Y-%m-%d %H:%M %Z}.",
            latest.date(),
        )
    return session


def first_session_seen(
    session: pd.Timestamp, bars: int, study: Study, clock: Clock
) -> pd.Timestamp:
    """The earliest session of the `bars` whose news a decision needs."""
    span = bars * (SESSIONS_PER_WEEK if study.market.interval == "1w" else 1)
    return clock.shift(session, 1 - span)
