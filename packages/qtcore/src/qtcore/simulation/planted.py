"""A simulated market with a planted news signal, in which the best possible trader is known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from qtcore.arrays import Floats, Integers
from qtcore.clock import SESSIONS_PER_YEAR, Clock, Day
from qtcore.scales import SCALES
from qtcore.strategies.history import History, Strategy

VOLATILITY = 0.015
CORRELATION = 0.3
OVERNIGHT_SHARE = 0.2  # of a day's variance
COST = 5e-4


@dataclass(frozen=True)
class Simulation:
    """Prices and features in the readers' forms, and the truth behind them."""

    prices: pd.DataFrame
    features: pd.DataFrame
    sessions: pd.DatetimeIndex
    signal: Integers  # (T, N); a session's expected return is proportional to it
    best_weights: Floats  # (T, N)

    def oracle(self, start: Day) -> Strategy:
        """The long-only strategy that knows the expected returns, for a period from `start`."""
        first = self.sessions.searchsorted(pd.Timestamp(start))

        def strategy(history: History) -> Floats:
            return self.best_weights[first + history.step]

        return strategy


def simulate_market(
    tickers: int = 1,
    days: int = 4_000,
    seed: int = 0,
    *,
    sharpe: float = 2.5,
    feature: str = "price_impact_potential",
    start: Day = "2000-01-03",
) -> Simulation:
    """Simulate correlated tickers without drift, in which `feature` predicts the day's return.

    The other six features are noise. The signal's strength is set so that the oracle's expected
    Sharpe ratio is about `sharpe` after costs of 5 basis points.
    """
    random, clock = np.random.default_rng(seed), Clock()
    sessions = clock.sessions(start)[:days]
    shape = (len(sessions), tickers)
    scores = {name: random.integers(low, high + 1, shape) for name, (low, high) in SCALES.items()}
    signal = scores[feature]
    edge, best_weights = _weakest_edge(signal, sharpe)

    def noise(share: float) -> Floats:
        common = random.standard_normal((len(sessions), 1)) * CORRELATION**0.5
        own = random.standard_normal(shape) * (1 - CORRELATION) ** 0.5
        return (common + own) * VOLATILITY * share**0.5

    night, day = 1 + noise(OVERNIGHT_SHARE), 1 + noise(1 - OVERNIGHT_SHARE) + edge * signal
    close = 50 * np.cumprod(night * day, axis=0)
    open_ = close / day
    wicks = np.abs(random.normal(0, VOLATILITY / 4, (2, *shape)))
    columns = {
        "open": open_,
        "high": np.maximum(open_, close) * (1 + wicks[0]),
        "low": np.minimum(open_, close) * (1 - wicks[1]),
        "close": close,
        "adj_close": close,
        "volume": np.round(random.lognormal(14, 0.3, shape)),
    }
    names = np.tile(
        [f"SIM{number:0{len(str(tickers))}}" for number in range(1, tickers + 1)], shape[0]
    )
    prices = {"date": sessions.repeat(tickers), "ticker": names}
    features = {"ticker": names, "available_at": clock.decision_times(sessions).repeat(tickers)}
    return Simulation(
        prices=pd.DataFrame(prices | {name: grid.ravel() for name, grid in columns.items()}),
        features=pd.DataFrame(features | {name: grid.ravel() for name, grid in scores.items()}),
        sessions=sessions,
        signal=signal,
        best_weights=best_weights,
    )


def _weakest_edge(signal: Integers, sharpe: float) -> tuple[float, Floats]:
    """The smallest return for each point of signal at which `sharpe` is within reach, and how.

    Under equal correlations the best long-only weights are proportional to the signal's excess
    over some threshold, so each threshold is tried.
    """
    options = []
    for threshold in range(max(int(signal.max()), 1)):
        weights = np.maximum(signal - threshold, 0) / max(signal.max() - threshold, 1)
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1)
        variance = CORRELATION * weights.sum(axis=1) ** 2
        variance += (1 - CORRELATION) * (weights**2).sum(axis=1)
        needed = sharpe / SESSIONS_PER_YEAR**0.5 * VOLATILITY * variance.mean() ** 0.5
        needed += COST * np.abs(np.diff(weights, axis=0)).sum(axis=1).mean()
        options.append((needed / (weights * signal).sum(axis=1).mean(), weights))
    edge, weights = min(options, key=lambda option: option[0])
    return (edge if sharpe else 0.0), weights
