"""A simulated market with one strong news signal that lasts a day."""

import numpy as np
import pandas as pd

from qtcore.arrays import Floats, Integers
from qtcore.clock import SESSIONS_PER_YEAR
from qtcore.scales import SCALES
from qtcore.simulation.tables import Simulation, feature_table, price_table

VOLATILITY = 0.015
CORRELATION = 0.3
OVERNIGHT_SHARE = 0.2  # of a day's variance
COST = 5e-4


def planted_market(
    sessions: pd.DatetimeIndex, tickers: int, seed: int, sharpe: float, feature: str
) -> Simulation:
    """Correlated tickers without drift, in which `feature` predicts the day's return.

    The other six features are noise. The oracle is long only, and pays 5 basis points.
    """
    random = np.random.default_rng(seed)
    shape = (len(sessions), tickers)
    scores = {name: random.integers(low, high + 1, shape) for name, (low, high) in SCALES.items()}
    signal = scores[feature]
    edge, best_weights = _weakest_edge(signal, sharpe)

    def noise(share: float) -> Floats:
        common = random.standard_normal((len(sessions), 1)) * CORRELATION**0.5
        own = random.standard_normal(shape) * (1 - CORRELATION) ** 0.5
        return (common + own) * VOLATILITY * share**0.5

    night, day = 1 + noise(OVERNIGHT_SHARE), 1 + noise(1 - OVERNIGHT_SHARE) + edge * signal
    wicks = np.abs(random.normal(0, VOLATILITY / 4, (2, *shape)))
    return Simulation(
        prices=price_table(sessions, night, day, wicks, random.lognormal(14, 0.3, shape)),
        features=feature_table(sessions, scores, np.ones(shape, bool)),
        sessions=sessions,
        signal=signal,
        best_weights=best_weights,
        market={"impact": 0},  # which the oracle takes no account of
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
