"""The sessions to score. Those that the data says nothing about are refused."""

from dataclasses import dataclass
from datetime import datetime

import pandas as pd

from qtcore.clock import MAX_SESSIONS_BEYOND_NEWS, Clock, Day
from qtcore.data.universe import membership
from qtcore.errors import InputError


def check_period(
    start: Day | None, end: Day | None
) -> tuple[pd.Timestamp | None, pd.Timestamp | None]:
    first, last = _day("start", start), _day("end", end)
    if first and last and first > last:
        raise InputError(
            f"The start, {first:%Y-%m-%d}, is after the end, {last:%Y-%m-%d}. Swap them."
        )
    return first, last


def _day(name: str, day: Day | None) -> pd.Timestamp | None:
    if day is None:
        return None
    try:
        moment = datetime.fromisoformat(day) if isinstance(day, str) else day
        return pd.Timestamp(pd.Timestamp(moment).date()).as_unit("ns")
    except ValueError:
        raise InputError(f"The {name}, {day!r}, is not a day. Write it like 2024-01-31.") from None


@dataclass(frozen=True)
class RequestedPeriod:
    """The user's start and end, if any. `news_name` stands for the news in messages."""

    start: pd.Timestamp | None
    end: pd.Timestamp | None
    clock: Clock
    news_name: str

    def sessions(self, subject: str, news: pd.Series, priced: pd.Index) -> pd.DatetimeIndex:
        """The sessions of a ticker or a market, given those of its articles and of its bars."""
        clock, name = self.clock, self.news_name
        oldest, newest = news.min(), news.max()
        if pd.isna(oldest):
            raise InputError(
                f"{name}: all news of {subject} lies beyond the calendar. Check its dates."
            )
        last_priced = clock.shift(priced.max(), clock.bar_lag)
        first = self.start or max(oldest, priced.min())
        last = self.end or min(newest, last_priced)
        sessions = clock.sessions(first, last)
        spans = (
            f"{subject} has news from {oldest:%Y-%m-%d} to {newest:%Y-%m-%d} in {name}, and "
            f"prices from {priced.min():%Y-%m-%d} to {priced.max():%Y-%m-%d}"
        )
        if sessions.empty:
            raise InputError(
                f"There is no session from {first:%Y-%m-%d} to {last:%Y-%m-%d}. {spans}."
            )
        margin = MAX_SESSIONS_BEYOND_NEWS
        if sessions[0] < clock.shift(oldest, -margin) or sessions[-1] > clock.shift(newest, margin):
            raise InputError(
                f"{spans}. Sessions more than {margin} beyond the news would read as days without "
                "any. Narrow --start and --end, or add the news."
            )
        if sessions[-1] > last_priced or sessions[-1] < priced.min():
            raise InputError(
                f"{spans}, so its last move before {sessions[-1]:%Y-%m-%d} is unknown. "
                "Change --end, or add the prices."
            )
        return sessions

    def members_sessions(
        self, spells: pd.DataFrame, news: pd.Series, spans: dict[str, pd.DatetimeIndex]
    ) -> dict[str, pd.DatetimeIndex]:
        """Each member's sessions, while it has prices. Only the feed as a whole must cover them."""
        priced = pd.Index([own[end] for own in spans.values() for end in (0, -1)])
        sessions, tickers = self.sessions("The market", news, priced), sorted(set(spells["ticker"]))
        found = {}
        for ticker, member in zip(tickers, membership(spells, sessions, tickers).T, strict=True):
            if member.any() and ticker in spans:
                first, last = spans[ticker][[0, -1]]
                last = self.clock.shift(last, self.clock.bar_lag)
                found[ticker] = sessions[member & (sessions >= first) & (sessions <= last)]
            elif member.any():
                found[ticker] = sessions[:0]
        if not any(map(len, found.values())):
            raise InputError(
                f"No member of the universe has prices from {sessions[0]:%Y-%m-%d} to "
                f"{sessions[-1]:%Y-%m-%d}. Check its tickers and dates."
            )
        return found
