"""The latest data, laid out as one session's decision may see it, or refused as stale."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from primolab.store.saved import SavedRun
from qtcore.clock import Clock, Day, first_decision
from qtcore.data.indicators import Indicators
from qtcore.data.panel import Panel, refuse_uncovered
from qtcore.envs.rules import Rules
from qtcore.errors import InputError

SESSIONS_PER_WEEK = 5


class Refusal(InputError):
    """An InputError that knows which argument it is about."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


@contextmanager
def about(field: str) -> Iterator[None]:
    try:
        yield
    except Refusal:
        raise
    except (InputError, OSError) as error:
        raise Refusal(field, str(error)) from None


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


def check_session(day: Day, rules: Rules, clock: Clock) -> pd.Timestamp:
    """A session on which `rules` take a decision, and whose last bar can exist by now."""
    try:
        session = pd.Timestamp(date.fromisoformat(day) if isinstance(day, str) else day).normalize()
    except ValueError:
        raise InputError(f"The session, {day!r}, is not a day. Write it like 2024-01-31.") from None
    if session not in clock.sessions():
        raise InputError(f"{session.date()} is not a session of {clock.exchange}. Choose one.")
    if rules.interval == "1w":
        week = session.to_period("W")
        chosen = clock.sessions(week.start_time, week.end_time)[clock.bar_lag - 1]
        if session != chosen:
            raise InputError(
                f"This run trades weekly bars, and decides that week on {chosen.date()} alone."
            )
    # A vendor's file can hold today's unfinished bar, which only a decision at the close may use.
    bar = clock.shift(session, -clock.bar_lag)
    known_at = (clock.closes if clock.bar_lag else clock.opens)([bar])[0]
    if known_at > now():
        raise InputError(
            f"A decision for {session.date()} needs the bar of {bar.date()}. Ask again after "
            f"{known_at.tz_convert(clock.zone):%Y-%m-%d %H:%M %Z}."
        )
    return session


def first_session_seen(session: pd.Timestamp, rules: Rules, clock: Clock) -> pd.Timestamp:
    """The earliest session whose news can reach the observation."""
    span = rules.window * (SESSIONS_PER_WEEK if rules.interval == "1w" else 1)
    return clock.shift(session, 1 - span)


def known_prices(
    prices: pd.DataFrame, session: pd.Timestamp, clock: Clock, skip: Collection[str]
) -> pd.DataFrame:
    """The bars that the decision may see, adjusted so that each ticker's last is at real prices."""
    if "date" not in prices:
        raise InputError("The prices are intraday bars. Give daily prices.")
    needed = clock.shift(session, -clock.bar_lag)
    known = prices[prices["date"] <= needed]
    last = known.groupby("ticker").last()
    ends = last["date"].reindex(prices["ticker"].unique())
    if unborn := list(ends.index[ends.isna()]):
        raise InputError(f"The prices of {_some(unborn)} start after {needed.date()}.")
    stale = ends[ends < needed].drop(list(skip), errors="ignore")
    if len(stale):
        remedy = "or skip a ticker that is halted or delisted"
        if len(stale) == len(ends):
            remedy = f"or name the session {clock.shift(stale.max(), clock.bar_lag).date()}"
        ending = f"{'on' if stale.nunique() == 1 else 'by'} {stale.max().date()}"
        raise InputError(
            f"The prices of {_some(list(stale.index))} are stale: they end {ending}, and a "
            f"decision for {session.date()} needs the bar of {needed.date()}. "
            f"Update them, {remedy}."
        )
    factor = known["ticker"].map(last["adj_close"] / last["close"])
    return known.assign(adj_close=known["adj_close"] / factor)


def session_panel(
    run: SavedRun,
    prices: pd.DataFrame,
    features: pd.DataFrame | None,
    session: pd.Timestamp,
    skip: Collection[str],
    own_indicators: Indicators | None,
    clock: Clock,
) -> Panel:
    """The panel that trades `session` alone, with no ticker of `skip` to trade."""
    panel = run.rules.build_panel(
        prices,
        features,
        tickers=run.tickers,
        adjust=run.study.data.adjust,
        own_indicators=own_indicators,
        through=session,
        clock=clock,
    )
    panel = panel.period(range(len(panel) - 1, len(panel)))
    traded = ~np.isin(panel.tickers, list(skip))
    ready, window = panel.ready(), run.rules.window
    # The back-test's window held warm indicators in every row, so this one must too.
    warm = ready[-1] & ready[: max(len(panel) - window + 1, 0)].any(axis=0)
    if cold := [panel.tickers[column] for column in np.flatnonzero(traded & ~warm)]:
        bars = np.isfinite(panel.candles.close[:, panel.tickers.index(cold[0])]).sum()
        raise InputError(
            f"The history of {_some(cold)} is shorter than the warm-up: {bars} bar(s) do not give "
            f"every indicator{f' for a window of {window}' if window > 1 else ''}. "
            "Give earlier prices, or skip a ticker that is newly listed."
        )
    listed = panel.listed.copy()
    listed[-1] &= traded
    return replace(panel, listed=listed)


def check_features(features: pd.DataFrame, panel: Panel, rules: Rules) -> list[str]:
    """Refuse features that stop short of the session. Notes those that only may."""
    clock = panel.clock
    refuse_uncovered(features, replace(panel, first=max(len(panel) - rules.window, 0)))
    sessions = clock.sessions()
    decisions = clock.decision_times(sessions)
    today = first_decision(decisions, panel.schedule["decided_at"].iloc[-1:])[0]
    reached = pd.Series(first_decision(decisions, features["available_at"]), features["ticker"])
    spans = reached.groupby(level=0).agg(["min", "max", "nunique"])
    traded = spans.index.isin(np.array(panel.tickers)[panel.listed[-1]])
    behind = spans[traded & (spans["max"] < today)]
    # Where every earlier session has a row, a missing one does not mean a day without news.
    stale = behind[behind["nunique"] > behind["max"] - behind["min"]]
    if len(stale):
        raise InputError(
            f"The features of {_some(list(stale.index))} are stale: they end with the session "
            f"{sessions[stale['max'].max()].date()}, and this one is {sessions[today].date()}. "
            "Score the latest news, or add a row of zeros if there was none."
        )
    if len(behind):
        return [f"The features of {_some(list(behind.index))} end earlier: read as no news."]
    return []


def _some(tickers: list[str]) -> str:
    return ", ".join(tickers[:10]) + (f" and {len(tickers) - 10} more" if tickers[10:] else "")
