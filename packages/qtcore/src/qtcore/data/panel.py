"""The panel: finished arrays in which row k holds only what was known at decision k."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from qtcore.arrays import Flags, Floats, Integers
from qtcore.clock import Clock, Day
from qtcore.data.bars import Bars, Candles, arrange_bars, halts
from qtcore.data.indicators import Indicators, primo_indicators
from qtcore.data.scores import arrange_scores, without_placeholders
from qtcore.data.trailing import trailing_median, trailing_volatility
from qtcore.errors import InputError

# A history that ends within so many sessions of the others' is stale, and not a delisting.
STALE_SESSIONS = 5


@dataclass(frozen=True)
class Panel:
    """A market of N tickers over T decisions, of which those from `first` on are traded.

    Known at the decision:

    - `last_price` (T, N): the latest close, NaN before a ticker's first bar.
    - `last_adjustment` (T, N): the real shares in one adjusted share, at that close.
    - `listed` (T, N): whether the ticker has a bar in the latest period that is known.
    - `member` (T, N): whether it is in the universe, and above the floors.
    - `volatility` and `usual_volume` (T, N): the trailing standard deviation of its returns, and
      the trailing median of its volume in adjusted shares. NaN where they are unknown.
    - `indicators` (T, N, F), `news` (T, N, K), and `context` (T, N, C), NaN where it is unknown.

    The outcome, which only the ledger and the report may read:

    - `candles` and `adjustment` (T, N): the bar that the decision trades in, NaN if there is none.
    - `halted` (T, N): whether that bar is flat and without volume.
    - `ended` (T, N): whether the ticker's last bar lies in the past.
    - `stale_from` (N,): the row from which a history that ends just short of the others' is
      missing, and T for the others. No period reaches beyond it.
    """

    clock: Clock
    tickers: list[str]
    schedule: pd.DataFrame
    periods_per_year: float
    last_price: Floats
    last_adjustment: Floats
    listed: Flags
    member: Flags
    volatility: Floats
    usual_volume: Floats
    indicators: Floats
    indicator_names: list[str]
    news: Floats
    news_names: list[str]
    context: Floats
    context_names: list[str]
    candles: Candles
    adjustment: Floats
    halted: Flags
    ended: Flags
    stale_from: Integers
    dated_universe: bool = False
    first: int = 0

    def __len__(self) -> int:
        return len(self.last_price)

    @property
    def dates(self) -> pd.DatetimeIndex:
        """The dates of the rows that are traded."""
        return pd.DatetimeIndex(self.schedule["date"].iloc[self.first :])

    @property
    def eligible(self) -> Flags:
        """(T, N): where a ticker can be bought, as it is listed and a member."""
        return self.listed & self.member

    @property
    def traded_value(self) -> Floats:
        """(T, N): what the usual volume is worth at the last price."""
        return self.usual_volume * self.last_price

    @property
    def risk_free(self) -> Floats:
        """(T,): the yearly interest rate at each decision, as a fraction."""
        return self.schedule["risk_free"].to_numpy()

    @property
    def stale_tickers(self) -> list[str]:
        """The members whose history ends a few sessions before the others'."""
        columns = np.flatnonzero(self.stale_from < len(self))
        return [self.tickers[one] for one in columns if self.member[self.stale_from[one], one]]

    @property
    def current_rows(self) -> int:
        """How many rows there are before any member's prices are stale."""
        stale = (self.stale_from[self.tickers.index(ticker)] for ticker in self.stale_tickers)
        return int(min(stale, default=len(self)))

    def rows(self, start: Day | None = None, end: Day | None = None) -> range:
        """The rows whose bars lie wholly within the sessions from `start` to `end`."""
        starts, sessions = (pd.Index(self.schedule[name]) for name in ("first_session", "session"))
        stop = sessions.searchsorted(pd.Timestamp(end), side="right") if end else len(self)
        first = starts.searchsorted(pd.Timestamp(start)) if start else 0
        rows = range(first, min(stop, self.current_rows))
        if not rows:
            last = sessions[self.current_rows - 1]
            raise InputError(
                f"The prices have no bar from {start} to {end}. "
                f"They run from {sessions[0]:%Y-%m-%d} to {last:%Y-%m-%d}."
            )
        return rows

    def period(self, rows: range) -> Self:
        """A panel that trades `rows`. Earlier rows stay as history, and later ones are gone."""
        cut = replace(self, schedule=self.schedule.iloc[: rows.stop], first=rows.start)
        return cut._take(slice(rows.stop))

    def between(self, start: Day | None = None, end: Day | None = None) -> Self:
        return self.period(self.rows(start, end))

    def select(self, tickers: Sequence[str]) -> Self:
        if list(tickers) == self.tickers:
            return self
        columns = [self.tickers.index(ticker) for ticker in tickers]
        chosen = replace(self, tickers=list(tickers), stale_from=self.stale_from[columns])
        return chosen._take((slice(None), columns))

    def ready(self, rows: slice = slice(None)) -> Flags:
        """Where an agent may trade: the ticker is eligible and its indicators are warm."""
        return (
            self.listed[rows] & self.member[rows] & np.isfinite(self.indicators[rows]).all(axis=2)
        )

    def warmed_up(self) -> Self:
        """This panel from the first row on which an agent can trade anything."""
        warm = self.ready(slice(self.first, None)).any(axis=1)
        if not warm.any():
            raise InputError(
                f"From {self.dates[0]:%Y-%m-%d} to {self.dates[-1]:%Y-%m-%d} there is no bar of "
                f"{', '.join(self.tickers[:5])}{'' if self.member.all() else ' as a member'} "
                "with enough history to warm up the indicators. "
                "Give more prices, choose another period, or drop the ticker."
            )
        return replace(self, first=self.first + int(warm.argmax()))

    def _take(self, index: object) -> Self:
        arrays = {
            name: values[index]
            for name, values in vars(self).items()
            if getattr(values, "ndim", 0) > 1 and name != "schedule"
        }
        return replace(self, candles=self.candles.take(index), **arrays)


def build_panel(
    prices: pd.DataFrame,
    features: pd.DataFrame | None = None,
    *,
    tickers: Sequence[str] | None = None,
    clock: Clock | None = None,
    indicators: Indicators = primo_indicators,
    interval: str | None = None,
    adjust: bool = True,
    through: Day | None = None,
    as_first_release: bool = False,
) -> Panel:
    """Build the panel of all history from tables in the form that the readers give.

    `through` adds sessions beyond the last price, for deciding on one that has not yet opened.
    `as_first_release` keeps the conventions of 0.1.0, for the runs that were made with it.
    """
    clock = clock or Clock()
    tickers = list(tickers or sorted(prices["ticker"].unique()))
    bars = arrange_bars(
        prices,
        tickers,
        clock,
        interval=interval,
        adjust=adjust,
        real_shares=not as_first_release,
        through=through,
    )
    clock, has_bar = bars.clock, np.isfinite(bars.candles.close)
    for ticker, own_bars in zip(tickers, has_bar.T, strict=True):
        if not own_bars.any():
            raise InputError(f"The prices of {ticker} have no bar in {clock.exchange}'s hours.")

    known_close = pd.DataFrame(bars.candles.close).shift(clock.bar_lag)
    values, names = _known_indicators(bars.candles, has_bar, indicators, clock.bar_lag)
    if features is not None and not as_first_release:
        features = without_placeholders(features)
    news, news_names = _known_news(features, tickers, bars.schedule, clock)
    halted = halts(bars.candles) & (not as_first_release)
    volume = np.where(bars.candles.volume > 0, bars.candles.volume / bars.first_adjustment, np.nan)
    volatility = trailing_volatility(np.where(halted, np.nan, bars.candles.close))

    def known(values: Floats) -> Floats:
        return (
            np.vstack([np.full_like(values[:1], np.nan), values[:-1]]) if clock.bar_lag else values
        )

    return Panel(
        clock=clock,
        tickers=tickers,
        schedule=bars.schedule.assign(risk_free=0.0),
        periods_per_year=bars.periods_per_year,
        last_price=known_close.ffill().to_numpy(),
        last_adjustment=known(bars.adjustment),
        listed=known_close.notna().to_numpy(),
        member=np.ones(has_bar.shape, bool),
        volatility=known(volatility.astype(np.float32)),
        usual_volume=known(trailing_median(volume)),
        indicators=values,
        indicator_names=names,
        news=news,
        news_names=news_names,
        context=np.zeros((*has_bar.shape, 0), np.float32),
        context_names=[],
        candles=bars.candles,
        adjustment=bars.adjustment,
        halted=halted,
        stale_from=np.full(len(tickers), len(has_bar))
        if as_first_release or through
        else _stale_ends(bars, has_bar),
        ended=~np.logical_or.accumulate(has_bar[::-1])[::-1],
    )


def _stale_ends(bars: Bars, has_bar: Flags) -> Integers:
    """For each ticker, the row after its last bar if that is within a few sessions of the end."""
    ends = len(has_bar) - has_bar[::-1].argmax(axis=0)
    sessions = pd.DatetimeIndex(bars.schedule["session"])[ends - 1]
    stale = (sessions < sessions.max()) & (
        sessions >= bars.clock.shift(sessions.max(), -STALE_SESSIONS)
    )
    return np.where(stale, ends, len(has_bar))


def _known_indicators(
    candles: Candles, has_bar: Flags, indicators: Indicators, lag: int
) -> tuple[Floats, list[str]]:
    """Compute each ticker's indicators on its own bars, and show them `lag` rows later."""
    length, width = has_bar.shape
    for ticker in range(width):
        rows = np.flatnonzero(has_bar[:, ticker])
        columns = indicators(candles.take((rows, ticker)))
        if ticker == 0:
            known = np.full((length + lag, width, len(columns)), np.nan, np.float32)
        known[rows + lag, ticker] = np.column_stack(list(columns.values()))
    return known[:length], list(columns)


def _known_news(
    features: pd.DataFrame | None, tickers: list[str], schedule: pd.DataFrame, clock: Clock
) -> tuple[Floats, list[str]]:
    if features is None:
        return np.zeros((len(schedule), len(tickers), 0), np.float32), []
    scores, names = arrange_scores(features, tickers, schedule, clock)
    return np.where(np.isnan(scores), 0, scores), names
