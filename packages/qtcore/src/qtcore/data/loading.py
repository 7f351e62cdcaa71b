"""The one loader: from a market's files to its panel, for runs, Gymnasium and decisions alike."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from qtcore.arrays import Flags
from qtcore.clock import Clock, Day
from qtcore.data import coverage
from qtcore.data.context import arrange_context, arrange_rates, context_columns
from qtcore.data.indicators import Indicators
from qtcore.data.panel import Panel, build_panel
from qtcore.data.sources import MAX_TICKERS, Sources
from qtcore.data.timing import Timing
from qtcore.data.trailing import trailing_median
from qtcore.data.universe import membership
from qtcore.errors import InputError
from qtcore.reading import ImpossibleBars, read_context, read_features, read_universe, screen_prices


@dataclass(frozen=True)
class Tables:
    """What a market's sources hold, in the readers' forms.

    `feeds` has a table of features for each set of columns, and `faults` the bars that no market
    printed, which were left out of `prices`.
    """

    sources: Sources
    tickers: list[str]
    prices: pd.DataFrame
    feeds: list[pd.DataFrame] = field(default_factory=list)
    faults: pd.DataFrame | None = None
    universe: pd.DataFrame | None = None
    context: list[pd.DataFrame] = field(default_factory=list)
    risk_free: pd.DataFrame | float = 0.0
    clock: Clock | None = None  # if it was fitted to more prices than these

    @cached_property
    def features(self) -> pd.DataFrame | None:
        """All feeds in one table, with NaN where a row's feed lacks a column."""
        return pd.concat(self.feeds, ignore_index=True) if self.feeds else None

    def lay_out(self, timing: Timing, indicators: Indicators, through: Day | None = None) -> Panel:
        """The panel of all history. `through` adds sessions beyond the last price."""
        panel = build_panel(
            self.prices,
            self.features,
            tickers=self.tickers,
            clock=self.clock or timing.clock,
            interval=timing.interval,
            indicators=indicators,
            adjust=self.sources.adjust,
            through=through,
            as_first_release=bool(timing.conventions),
        )
        decisions = pd.DatetimeIndex(panel.schedule["decided_at"])
        rates: Any = self.risk_free
        if isinstance(rates, pd.DataFrame):
            rates = arrange_rates(rates, decisions)
        days = self.sources.context_days
        context = [arrange_context(one, self.tickers, decisions, days) for one in self.context]
        return replace(
            panel,
            schedule=panel.schedule.assign(risk_free=rates),
            member=self._members(panel),
            dated_universe=self.universe is not None,
            context=np.concatenate([panel.context, *context], axis=2),
            context_names=[name for table in self.context for name in context_columns(table)],
        )

    def refuse_unusable(self, period: Panel, window: int, end: Day | None = None) -> None:
        """Refuse a period that would use a faulty bar, or that the other inputs do not cover."""
        self.refuse_faulty_bars(period, window, end)
        for feed in self.feeds:
            coverage.refuse_uncovered(feed, period)
        coverage.refuse_missing_context(period)

    def refuse_faulty_bars(self, period: Panel, window: int, end: Day | None = None) -> None:
        if self.faults is not None and len(self.faults):
            coverage.refuse_faulty_bars(self.faults, period, window, end)

    def _members(self, panel: Panel) -> Flags:
        member = panel.member
        if self.universe is not None:
            member = membership(self.universe, panel.schedule["first_session"], self.tickers)
        if floor := self.sources.min_price:
            member = member & (trailing_median(panel.last_price / panel.last_adjustment) >= floor)
        if floor := self.sources.min_traded_value:
            if np.isnan(panel.usual_volume).all():
                raise InputError("min_traded_value needs prices with a volume column.")
            member = member & (panel.traded_value >= floor)
        return member


def read_tables(
    sources: Sources, exchange: str, risk_free: Any = 0.0, index: str | None = None
) -> Tables:
    """Read a market's sources.

    Parameters
    ----------
    sources
        The files or DataFrames, and how to read them.
    exchange
        The exchange in whose zone a day ends.
    risk_free
        A yearly rate, or a source of such rates.
    index
        A ticker in the prices that is traded only if `sources` names it.

    Returns
    -------
    The tables. Unless `sources` names the tickers, they are all that have prices and, if there is
    a universe, were ever in it.
    """

    prices, faults = screen_prices(
        sources.prices,
        adjust=sources.adjust,
        tickers=sources.tickers,
        **sources.reading("prices", sources.prices, exchange),
    )
    universe = None
    if sources.universe is not None:
        options = sources.reading("universe", sources.universe, exchange)
        universe = read_universe(sources.universe, **options)
    priced = set(prices["ticker"].unique())
    tickers = sources.tickers or _all_tickers(priced | set(faults["ticker"]), universe, index)
    faults = faults[faults["ticker"].isin(tickers)]
    for message in faults["message"][~faults["ticker"].isin(priced)]:
        raise ImpossibleBars(message)
    if len(priced) > len(tickers):
        prices = prices[prices["ticker"].isin(tickers)]

    def read(source: Any) -> pd.DataFrame:
        return read_context(source, **sources.reading("context", source, exchange))

    feeds, context = (
        read_feeds(sources, exchange, tickers),
        list(map(read, sources.each("context"))),
    )
    names = [name for table in context for name in context_columns(table)]
    names += {name for feed in feeds for name in feed.columns}
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two inputs have a column named {repeated[0]}. Rename one of them.")
    rates = risk_free if isinstance(risk_free, int | float) else read(risk_free)
    return Tables(sources, tickers, prices, feeds, faults, universe, context, rates)


def read_feeds(sources: Sources, exchange: str, tickers: list[str]) -> list[pd.DataFrame]:
    """The features of `tickers`, in one table for each set of columns."""
    given, feeds = sources.each("features"), defaultdict(list)
    # Only a single source must have rows of every ticker, and only outside a universe.
    required = tickers if len(given) == 1 and sources.universe is None else None
    for source in given:
        options = sources.reading("features", source, exchange)
        feed = read_features(source, tickers=required, **options)
        feeds[frozenset(feed.columns)].append(feed[feed["ticker"].isin(tickers)])
    return [pd.concat(parts, ignore_index=True) for parts in feeds.values()]


def _all_tickers(priced: set[str], universe: pd.DataFrame | None, index: str | None) -> list[str]:
    tickers = {ticker for ticker in priced if ticker != index}
    if not tickers:
        raise InputError("The prices hold only the index. Name it in tickers under [data].")
    if universe is not None and not (tickers := tickers & set(universe["ticker"])):
        raise InputError("No ticker of the universe has prices. Check how the two spell them.")
    if len(tickers) > MAX_TICKERS:
        raise InputError(
            f"The prices hold {len(tickers):,} tickers, and a study takes at most "
            f"{MAX_TICKERS:,}. Name some in tickers under [data]."
        )
    return sorted(tickers)
