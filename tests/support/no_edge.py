"""Simulated returns of a strategy's seeds and of an opponent, with equal true Sharpe ratios."""

import numpy as np

from qtcore.evaluation.statistics import LEVEL, compare_sharpes

VOLATILITY, YEAR, BURN_IN = 0.015, 252, 100
KINDS = ("shadows", "wanders", "times", "beats-cash")


def fat_tailed(random, shape):
    """Student's t with four degrees of freedom, scaled to a variance of 1."""
    return random.standard_t(4, shape) / 2**0.5


def clustered(random, sets, days):
    """GARCH(1, 1) with a variance of 1."""
    shocks, variance = fat_tailed(random, (days + BURN_IN, sets)), np.ones(sets)
    for day in shocks:
        day *= variance**0.5
        variance = 0.03 + 0.1 * day**2 + 0.87 * variance
    return shocks[BURN_IN:].T


def pairs(kind, days, sets, seeds, seed_spread):
    """Each seed's true Sharpe ratio is off the opponent's by a draw with that spread."""
    random = np.random.default_rng([days, seeds, KINDS.index(kind)])
    drift = 0.5 / YEAR**0.5
    for market, other in zip(*(clustered(random, sets, days) for _ in "ab"), strict=True):
        skill = random.normal(0, seed_spread / YEAR**0.5, (seeds, 1))
        own = fat_tailed(random, (seeds, days))
        if kind == "shadows":  # stays close to the market, and the seeds mostly agree
            pair = 0.96 * market + 0.26 * other + 0.104 * own + drift + skill, market + drift
        elif kind == "wanders":  # each seed has much noise of its own
            pair = (market + own) / 2**0.5 + drift + skill, market + drift
        elif kind == "times":  # is in or out, for ten days on average
            held = np.cumsum(random.random((seeds, days)) < 0.1, axis=1) % 2
            pair = held * (market + skill * 2**0.5), market
        else:  # is compared with an account that never trades
            pair = market + skill, np.zeros(days)
        yield pair[0] * VOLATILITY, pair[1] * VOLATILITY


def false_alarms(kind, days, sets=1_000, seeds=5, seed_spread=0.5):
    """The share of the sets in which a difference is declared."""
    tests = (compare_sharpes(*pair, YEAR) for pair in pairs(kind, days, sets, seeds, seed_spread))
    return np.mean([test.p_value < LEVEL for test in tests])
