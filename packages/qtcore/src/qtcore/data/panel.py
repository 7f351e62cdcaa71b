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
    """A market of N tickers over T decisions, as arrays that are aligned on the clock.

    Row k holds only what was known at decision k. The exceptions are `candles`, `adjustment`,
    `halted`, `ended` and `stale_from`, which describe what happened after the decision. Only the
    ledger, the report and a learner's training targets may read those.

    Attributes
    ----------
    clock
        The sessions, and the time of the decision in each.
    tickers
        The names of the N columns.
    schedule
        One row for each decision, with the bar's `date`, its `first_session` and `session`, the
        moment `decided_at`, and the `risk_free` rate.
    periods_per_year
        The number of bars in a year, by which figures are annualised.
    last_price
        (T, N). The latest known close, or NaN before a ticker's first bar.
    last_adjustment
        (T, N). The number of real shares in one adjusted share at that close.
    listed
        (T, N). Whether the ticker has the latest bar that is known.
    member
        (T, N). Whether the ticker is in the universe and above its price and liquidity floors.
    volatility
        (T, N). The standard deviation of the last 20 returns, not annualised, or NaN.
    usual_volume
        (T, N). The median volume of the last 20 bars in adjusted shares, or NaN.
    indicators
        (T, N, F). The technical indicators, which are NaN during their warm-up.
    indicator_names
        The names of the F indicators.
    news
        (T, N, K). The news features, which are 0 where no news arrived.
    news_names
        The names of the K features.
    context
        (T, N, C). The context columns, which are NaN where unknown or stale.
    context_names
        The names of the C context columns.
    candles
        (T, N) each. The bar that the decision trades in, or NaN if there is none.
    adjustment
        (T, N). The number of real shares in one adjusted share at the end of that bar.
    halted
        (T, N). Whether that bar is flat and has no volume.
    ended
        (T, N). Whether the ticker's last bar lies in the past.
    stale_from
        (N,). The first missing row of a history that ends a few sessions before the others do, and
        T for any other history. No period reaches beyond a member's.
    dated_universe
        Whether the members come from a dated list.
    first
        The first row that is traded. Earlier rows serve as history.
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
        """(T, N). Whether a ticker can be bought, because it is listed and a member."""
        return self.listed & self.member

    @property
    def traded_value(self) -> Floats:
        """(T, N). The value of the usual volume at the last price."""
        return self.usual_volume * self.last_price

    @property
    def risk_free(self) -> Floats:
        """(T,). The yearly interest rate at each decision, as a fraction."""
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
        """Find the rows whose bars lie wholly within a period.

        Parameters
        ----------
        start, end
            The first and the last session, both included. The default is the whole panel.

        Returns
        -------
        range
            The row numbers. A period without any bar is refused.
        """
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
        """Cut the panel to a range of rows.

        Parameters
        ----------
        rows
            The rows to trade.

        Returns
        -------
        Panel
            A panel that keeps the earlier rows as history, and has none of the later ones.
        """
        cut = replace(self, schedule=self.schedule.iloc[: rows.stop], first=rows.start)
        return cut._take(slice(rows.stop))

    def between(self, start: Day | None = None, end: Day | None = None) -> Self:
        """Cut the panel to a period, such as that of training or of the test.

        Parameters
        ----------
        start, end
            The first and the last session to trade, both included. The default is the whole panel.

        Returns
        -------
        Panel
            A panel that keeps the earlier rows as history, and has none of the later ones.
        """
        return self.period(self.rows(start, end))

    def select(self, tickers: Sequence[str]) -> Self:
        """Keep some of the tickers.

        Parameters
        ----------
        tickers
            The tickers to keep, in the order in which they are wanted.

        Returns
        -------
        Panel
            A panel with those columns alone.
        """
        if list(tickers) == self.tickers:
            return self
        columns = [self.tickers.index(ticker) for ticker in tickers]
        chosen = replace(self, tickers=list(tickers), stale_from=self.stale_from[columns])
        return chosen._take((slice(None), columns))

    def ready(self, rows: slice = slice(None)) -> Flags:
        """Tell where an agent may trade.

        Parameters
        ----------
        rows
            The rows to look at. The default is all of them, the history included.

        Returns
        -------
        ndarray of bool
            (rows, N). True where the ticker is eligible and none of its indicators is NaN.
        """
        # A sum is finite only if all its terms are, and it is five times as quick as `all`.
        warm = np.isfinite(np.einsum("tnf->tn", self.indicators[rows]))
        return self.listed[rows] & self.member[rows] & warm

    def warmed_up(self) -> Self:
        """Skip the rows in which the indicators are still warming up.

        Returns
        -------
        Panel
            This panel, traded from the first row in which an agent can trade any ticker.
        """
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
    """Align prices and features on a clock.

    `Rules.build_panel` does the same with a market's own clock and indicators, and also takes a
    universe and context.

    Parameters
    ----------
    prices
        A table as `read_prices` returns it.
    features
        A table as `read_features` returns it. Each row goes to the first decision that may see it,
        and rows that reach the same decision are averaged.
    tickers
        The columns of the panel. The default is every ticker in the prices, sorted.
    clock
        The default is the New York Stock Exchange, with fills at the next open.
    indicators
        A function from one ticker's `Candles` to named columns.
    interval
        Merge the prices into longer bars, such as "15min", "1d" or "1w".
    adjust
        Whether to adjust prices and volume in the way that `adj_close` is adjusted.
    through
        Add sessions after the last price up to this day, to decide on one that has not opened.
    as_first_release
        Keep the conventions of release 0.1.0, for the runs that it made.

    Returns
    -------
    Panel
        The whole history. Its `between` gives a period.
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
