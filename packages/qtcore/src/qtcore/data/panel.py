"""The panel: finished arrays in which row k holds only what was known at decision k."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from qtcore.arrays import Flags, Floats
from qtcore.clock import MAX_SESSIONS_BEYOND_NEWS, Clock, Day
from qtcore.data.bars import Candles, arrange_bars
from qtcore.data.indicators import Indicators, primo_indicators
from qtcore.data.scores import arrange_scores
from qtcore.errors import InputError


@dataclass(frozen=True)
class Panel:
    """A market of N tickers over T decisions, of which those from `first` on are traded.

    Known at the decision:

    - `last_price` (T, N): the latest close, NaN before a ticker's first bar.
    - `listed` (T, N): whether the ticker has a bar in the latest period that is known.
    - `indicators` (T, N, F) and `news` (T, N, K).

    The outcome, which only the ledger and the report may read:

    - `candles` (T, N): the bar that the decision trades in, NaN where there is none.
    - `ended` (T, N): whether the ticker's last bar lies in the past.
    """

    clock: Clock
    tickers: list[str]
    schedule: pd.DataFrame
    periods_per_year: float
    last_price: Floats
    listed: Flags
    indicators: Floats
    indicator_names: list[str]
    news: Floats
    news_names: list[str]
    candles: Candles
    ended: Flags
    first: int = 0

    def __len__(self) -> int:
        return len(self.last_price)

    @property
    def dates(self) -> pd.DatetimeIndex:
        """The dates of the rows that are traded."""
        return pd.DatetimeIndex(self.schedule["date"].iloc[self.first :])

    def rows(self, start: Day | None = None, end: Day | None = None) -> range:
        """The rows whose bars lie wholly within the sessions from `start` to `end`."""
        starts, sessions = (pd.Index(self.schedule[name]) for name in ("first_session", "session"))
        rows = range(
            starts.searchsorted(pd.Timestamp(start)) if start else 0,
            sessions.searchsorted(pd.Timestamp(end), side="right") if end else len(self),
        )
        if not rows:
            raise InputError(
                f"The prices have no bar from {start} to {end}. "
                f"They run from {sessions[0]:%Y-%m-%d} to {sessions[-1]:%Y-%m-%d}."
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
        return replace(self, tickers=list(tickers))._take((slice(None), columns))

    def ready(self, rows: slice = slice(None)) -> Flags:
        """Where an agent may trade: the ticker is listed and its indicators are warm."""
        return self.listed[rows] & np.isfinite(self.indicators[rows]).all(axis=2)

    def warmed_up(self) -> Self:
        """This panel from the first row on which an agent can trade anything."""
        warm = self.ready(slice(self.first, None)).any(axis=1)
        if not warm.any():
            raise InputError(
                f"From {self.dates[0]:%Y-%m-%d} to {self.dates[-1]:%Y-%m-%d} there is no bar of "
                f"{', '.join(self.tickers[:5])} with enough history to warm up the indicators. "
                "Give more prices, choose another period, or drop the ticker."
            )
        return replace(self, first=self.first + int(warm.argmax()))

    def _take(self, index: object) -> Self:
        names = ("last_price", "listed", "indicators", "news", "ended")
        arrays = {name: getattr(self, name)[index] for name in names}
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
) -> Panel:
    """Build the panel of all history from tables in the form that the readers give.

    `through` adds sessions beyond the last price, for deciding on one that has not yet opened.
    """
    clock = clock or Clock()
    tickers = list(tickers or sorted(prices["ticker"].unique()))
    bars = arrange_bars(prices, tickers, clock, interval=interval, adjust=adjust, through=through)
    clock, has_bar = bars.clock, np.isfinite(bars.candles.close)
    for ticker, own_bars in zip(tickers, has_bar.T, strict=True):
        if not own_bars.any():
            raise InputError(f"The prices of {ticker} have no bar in {clock.exchange}'s hours.")

    known_close = pd.DataFrame(bars.candles.close).shift(clock.bar_lag)
    values, names = _known_indicators(bars.candles, has_bar, indicators, clock.bar_lag)
    news, news_names = _known_news(features, tickers, bars.schedule, clock)
    return Panel(
        clock=clock,
        tickers=tickers,
        schedule=bars.schedule,
        periods_per_year=bars.periods_per_year,
        last_price=known_close.ffill().to_numpy(),
        listed=known_close.notna().to_numpy(),
        indicators=values,
        indicator_names=names,
        news=news,
        news_names=news_names,
        candles=bars.candles,
        ended=~np.logical_or.accumulate(has_bar[::-1])[::-1],
    )


def refuse_uncovered(features: pd.DataFrame, panel: Panel) -> None:
    """Refuse a period that reaches so far beyond the features that "no news" would be a guess."""
    spans = features.groupby("ticker")["available_at"].agg(["min", "max"])
    clock, sessions = panel.clock, panel.schedule["session"].iloc[panel.first :]
    for ticker, listed in zip(panel.tickers, panel.listed[panel.first :].T, strict=True):
        if not listed.any():
            continue
        if ticker not in spans.index:
            raise InputError(f"The features hold nothing for {ticker}. Score its news, or drop it.")
        first, last = clock.first_session(spans.loc[ticker]).fillna(clock.sessions()[-1])
        start, end = sessions[listed].iloc[[0, -1]]
        slack = MAX_SESSIONS_BEYOND_NEWS
        if start < clock.shift(first, -slack) or end > clock.shift(last, slack):
            raise InputError(
                f"The features of {ticker} cover {first:%Y-%m-%d} to {last:%Y-%m-%d}, but the "
                f"period from {start:%Y-%m-%d} to {end:%Y-%m-%d} reaches more than {slack} "
                "sessions beyond them. Score more news, or shorten the period."
            )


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
