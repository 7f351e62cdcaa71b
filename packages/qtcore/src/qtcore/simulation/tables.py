"""A simulated market as the tables that the readers give, with the truth behind them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from qtcore.arrays import Flags, Floats, Integers
from qtcore.clock import Clock, Day
from qtcore.strategies.history import History, Strategy


@dataclass(frozen=True)
class Simulation:
    """A simulated market of N tickers over T sessions, with the truth behind it.

    Attributes
    ----------
    prices
        The bars, as `read_prices` returns them.
    features
        The scores, as `read_features` returns them.
    sessions
        The T sessions.
    signal
        (T, N). A ticker's expected return in a session, beyond the market's, is proportional to it.
    best_weights
        (T, N). The weights that the oracle holds.
    market
        The keys of a study's [market] that the oracle trades on.
    context
        The table for the key `context` of a study's [data], or None.
    universe
        The table for the key `universe`, or None.
    """

    prices: pd.DataFrame
    features: pd.DataFrame
    sessions: pd.DatetimeIndex
    signal: Integers | Floats
    best_weights: Floats
    market: dict[str, Any] = field(default_factory=dict)
    context: pd.DataFrame | None = None
    universe: pd.DataFrame | None = None

    def oracle(self, start: Day) -> Strategy:
        """Make the strategy that knows the true expected returns.

        Parameters
        ----------
        start
            The first session of the period that it is to trade.

        Returns
        -------
        Strategy
            It holds `best_weights`.
        """
        first = self.sessions.searchsorted(pd.Timestamp(start))

        def strategy(history: History) -> Floats:
            return self.best_weights[first + history.step]

        return strategy


def ticker_names(tickers: int) -> list[str]:
    return [f"SIM{number:0{len(str(tickers))}}" for number in range(1, tickers + 1)]


def price_table(
    sessions: pd.DatetimeIndex, night: Floats, day: Floats, wicks: Floats, volume: Floats
) -> pd.DataFrame:
    """Bars from the growth (T, N) before and after each open, and the two `wicks` beyond it."""
    close = 50 * np.cumprod(night * day, axis=0)
    open_ = close / day
    columns = {
        "open": open_,
        "high": np.maximum(open_, close) * (1 + wicks[0]),
        "low": np.minimum(open_, close) * (1 - wicks[1]),
        "close": close,
        "adj_close": close,
        "volume": np.round(volume),
    }
    days, tickers = close.shape
    labels = {"date": sessions.repeat(tickers), "ticker": np.tile(ticker_names(tickers), days)}
    return pd.DataFrame(labels | {name: grid.ravel() for name, grid in columns.items()})


def feature_table(
    sessions: pd.DatetimeIndex, scores: dict[str, Integers], has_news: Flags
) -> pd.DataFrame:
    """A row of `scores` (T, N) wherever there is news, known just in time for its session."""
    rows, columns = np.nonzero(has_news)
    labels = {
        "ticker": np.array(ticker_names(has_news.shape[1]))[columns],
        "available_at": Clock().decision_times(sessions)[rows],
    }
    return pd.DataFrame(labels | {name: grid[has_news] for name, grid in scores.items()})
