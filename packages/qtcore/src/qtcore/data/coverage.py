"""Refuse a period for which the inputs are faulty, or missing."""

import math

import numpy as np
import pandas as pd

from qtcore.arrays import Flags
from qtcore.clock import MAX_SESSIONS_BEYOND_NEWS, Day
from qtcore.data.panel import Panel
from qtcore.errors import InputError
from qtcore.reading import ImpossibleBars

# No environment's indicators need more bars than this.
WARM_UP_BARS = 100
# A sparse feed may be silent for as long as it would be by this chance, up to so many sessions.
SILENCE_CHANCE, LONGEST_SILENCE = 1e-5, 63
_SPAN = ["min", "max", "nunique"]


def refuse_uncovered(features: pd.DataFrame, panel: Panel) -> None:
    """Refuse a period that reaches so far beyond the features that "no news" would be a guess.

    In a dated universe many tickers are seldom in the news, so there the feed counts as a whole.
    """
    traded = panel.eligible[panel.first :]
    if panel.dated_universe:
        times = features["available_at"][features["ticker"].isin(panel.tickers)]
        if times.empty:
            raise InputError("The features hold nothing for the universe. Score its news.")
        spans = times.groupby(np.full(len(times), "The features")).agg(_SPAN)
        _refuse_beyond(spans, panel, np.any(traded, axis=1).reshape(-1, 1))
        return
    spans = features.groupby("ticker")["available_at"].agg(_SPAN).reindex(panel.tickers)
    for ticker in spans.index[spans["nunique"].isna() & traded.any(axis=0)]:
        raise InputError(f"The features hold nothing for {ticker}. Score its news, or drop it.")
    _refuse_beyond(spans.rename("The features of {}".format), panel, traded)


def refuse_faulty_bars(
    faults: pd.DataFrame, panel: Panel, window: int, end: Day | None = None
) -> None:
    """Refuse the first of the `faults` that the period or its warm-up would use.

    `end` is the last day that was asked for, which faulty bars may keep the panel from reaching.
    """
    clock, sessions = panel.clock, panel.schedule["session"]
    lead = math.ceil((WARM_UP_BARS + window) * clock.sessions_per_year / panel.periods_per_year)
    first = clock.shift(sessions.iloc[panel.first], -lead)
    members = np.array(panel.tickers)[panel.member[panel.first :].any(axis=0)]
    used = faults["date"].between(first, pd.Timestamp(end or sessions.iloc[-1]))
    for message in faults["message"][used & faults["ticker"].isin(members)]:
        raise ImpossibleBars(message)


def refuse_missing_context(panel: Panel) -> None:
    """Refuse a period without a value of some context column, or with a gap in the rates."""
    rows = slice(panel.first, None)
    period = f"from {panel.dates[0]:%Y-%m-%d} to {panel.dates[-1]:%Y-%m-%d}"
    for name, values in zip(panel.context_names, panel.context[rows].T, strict=True):
        if np.isnan(values).all():
            raise InputError(
                f"The context has no {name} {period}: it starts later, or is stale by then. "
                "Give more of it, or leave it out."
            )
    if (unknown := np.isnan(panel.risk_free[rows])).sum() > MAX_SESSIONS_BEYOND_NEWS:
        days = panel.dates[unknown]
        raise InputError(
            f"The file of risk_free has no rate for {len(days):,} bars from {days[0]:%Y-%m-%d} to "
            f"{days[-1]:%Y-%m-%d}. Complete it, or give a number."
        )


def _refuse_beyond(spans: pd.DataFrame, panel: Panel, traded: Flags) -> None:
    """`spans` has a named row of `_SPAN` for each column of `traded`."""
    used, clock = traded.any(axis=0), panel.clock
    if not used.any():
        return
    spans, traded, days = spans[used], traded[:, used], clock.sessions()
    # These four are positions in the calendar.
    firsts, lasts = (
        days.get_indexer(clock.first_session(spans[end]).fillna(days[-1])) for end in ("min", "max")
    )
    rows = days.searchsorted(panel.schedule["session"].iloc[panel.first :])
    starts, ends = rows[traded.argmax(axis=0)], rows[::-1][traded[::-1].argmax(axis=0)]
    for (what, count), first, last, start, end in zip(
        spans["nunique"].items(), firsts, lasts, starts, ends, strict=True
    ):
        slack = _usual_silence(count / (last - first + 1))
        if start < first - slack or end > last + slack:
            raise InputError(
                f"{what} cover {days[first]:%Y-%m-%d} to {days[last]:%Y-%m-%d}, but the period "
                f"from {days[start]:%Y-%m-%d} to {days[end]:%Y-%m-%d} reaches more than {slack} "
                "sessions beyond them. Score more news, or shorten the period."
            )


def _usual_silence(rate: float) -> int:
    """The sessions without news that are no sign of its end, at `rate` times of news a session."""
    by_chance = math.log(SILENCE_CHANCE) / math.log(1 - rate) if rate < 1 else 0
    return min(max(round(by_chance), MAX_SESSIONS_BEYOND_NEWS), LONGEST_SILENCE)
