"""The prices that one session's decision may see, or a refusal if they are stale or wrong."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from primolab.live.refusals import StalePrices, some
from primolab.study.acceptance import AuditSettings, entry_for
from qtcore.clock import Clock
from qtcore.data.adjustment import rebased
from qtcore.data.coverage import WARM_UP_BARS
from qtcore.data.loading import Tables
from qtcore.data.panel import STALE_SESSIONS, Panel
from qtcore.data.price_checks import REMEDIES, find_price_faults
from qtcore.data.universe import membership
from qtcore.errors import InputError
from qtcore.reading import ImpossibleBars


def known_tables(
    tables: Tables, session: pd.Timestamp, clock: Clock, skip: Collection[str]
) -> Tables:
    """The tables with the bars known by `session`, so that each ticker's last is at real prices."""
    if "date" not in tables.prices:
        raise InputError("The prices are intraday bars. Give daily prices.")
    needed = clock.shift(session, -clock.bar_lag)
    if (faults := tables.faults) is not None:
        for message in faults["message"][(faults["date"] == needed) & ~faults["ticker"].isin(skip)]:
            raise ImpossibleBars(message)
    known = tables.prices[tables.prices["date"] <= needed]
    ends = known.groupby("ticker")["date"].last().reindex(tables.tickers)
    unborn = list(ends.index[ends.isna()])
    if unborn and (tables.universe is None or len(unborn) == len(ends)):
        raise InputError(f"The prices of {some(unborn)} start after {needed.date()}.")
    required = ends = ends.dropna()
    if tables.universe is not None:
        # A member whose prices ended well before the others' is one that lacks prices.
        members = membership(tables.universe, [session], list(ends.index))[0]
        required = ends[members & (ends >= clock.shift(ends.max(), -STALE_SESSIONS))]
    stale = required[required < needed].drop(list(skip), errors="ignore")
    if len(stale):
        ending = f"{'on' if stale.nunique() == 1 else 'by'} {stale.max().date()}"
        message = (
            f"The prices of {some(list(stale.index))} are stale: they end {ending}, and a "
            f"decision for {session.date()} needs the bar of {needed.date()}. Update them"
        )
        if len(stale) == len(required):
            raise StalePrices(f"{message}.", clock.shift(stale.max(), clock.bar_lag).date())
        raise InputError(f"{message}, or skip a ticker that is halted or delisted.")
    return replace(tables, tickers=list(ends.index), prices=rebased(known), clock=clock)


def absent_tickers(tables: Tables, session: pd.Timestamp, clock: Clock) -> list[str]:
    """The tickers without the last bar that `session` may see. If most lack it, it is just late."""
    if "date" not in tables.prices:
        return []
    needed = clock.shift(session, -clock.bar_lag)
    ends = tables.prices[tables.prices["date"] <= needed].groupby("ticker")["date"].last()
    if ends.empty:
        return []
    absent, recent = ends < needed, ends >= clock.shift(ends.max(), -STALE_SESSIONS)
    if absent[recent].mean() > 0.5:
        absent &= ~recent
    return list(ends.index[absent])


def price_faults(
    tables: Tables, panel: Panel, window: int, audit: AuditSettings
) -> dict[str, InputError]:
    """The audit's price checks on the bars that the decision reads, as a refusal by ticker."""
    current = np.array(panel.tickers)[panel.listed[-1]]
    sessions = (WARM_UP_BARS + window) * panel.clock.sessions_per_year / panel.periods_per_year
    prices = tables.prices[tables.prices["ticker"].isin(current)]
    faults = find_price_faults(
        prices, panel.clock, adjust=tables.sources.adjust, last_sessions=round(sessions)
    )
    return {
        str(fault.ticker): InputError(
            f"{fault.check.capitalize()}: {fault.message}. {REMEDIES[fault.check]} If the prices "
            f'are right, pass --accept "{entry_for(fault)}", or else skip the ticker.'
        )
        for fault in faults
        if not audit.accepts(fault)
    }


def refuse_cold(panel: Panel, window: int) -> None:
    """Refuse a history too short for the indicators. In a universe such a ticker just waits."""
    ready = panel.ready()
    # The back-test's window held warm indicators in every row, so this one must too.
    warm = ready[-1] & ready[: max(len(panel) - window + 1, 0)].any(axis=0)
    cold = np.flatnonzero(panel.eligible[-1] & ~warm)
    if len(cold) and not (panel.dated_universe and warm.any()):
        bars = np.isfinite(panel.candles.close[:, cold[0]]).sum()
        raise InputError(
            f"The history of {some([panel.tickers[column] for column in cold])} is shorter than "
            f"the warm-up: {bars} bar(s) do not give every indicator"
            f"{f' for a window of {window}' if window > 1 else ''}. "
            "Give earlier prices, or skip a ticker that is newly listed."
        )
