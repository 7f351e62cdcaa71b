"""Simulated returns of a strategy's seeds and of an opponent, with equal true Sharpe ratios."""

import numpy as np

from primolab.evaluation.tries import Try, weigh_tries
from qtcore.evaluation.statistics import LEVEL, compare_sharpes

VOLATILITY, YEAR, BURN_IN = 0.015, 252, 100
KINDS = ("shadows", "wanders", "times", "beats-cash")
KINDS_OF_TRIES = ("shadows", "wanders", "churns")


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


def pairs(kind, days, sets, seeds, seed_deviation):
    """Each seed's true Sharpe ratio differs from the opponent's with that standard deviation."""
    random = np.random.default_rng([days, seeds, KINDS.index(kind)])
    drift = 0.5 / YEAR**0.5
    for market, other in zip(*(clustered(random, sets, days) for _ in "ab"), strict=True):
        skill = random.normal(0, seed_deviation / YEAR**0.5, (seeds, 1))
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


def false_alarms(kind, days, sets=1_000, seeds=5, seed_deviation=0.5):
    """The share of the sets in which a difference is declared."""
    tests = (
        compare_sharpes(*pair, YEAR) for pair in pairs(kind, days, sets, seeds, seed_deviation)
    )
    return np.mean([test.p_value < LEVEL for test in tests])


def tries(kind, days, random, runs=20, seeds=3, edge=0.0):
    """Runs on one market, of which only the first has an `edge` in Sharpe ratio over holding."""
    market, *others = clustered(random, runs + 1, days)
    drift = 0.5 / YEAR**0.5
    for number, other in enumerate(others):
        own = fat_tailed(random, (seeds, days))
        if kind == "shadows":  # the runs stay close to the market, and so do a run's seeds
            returns = 0.96 * market + 0.26 * other + 0.104 * own + drift
        elif kind == "wanders":  # the seeds' true Sharpe ratios differ, by 1
            returns = (market + own) / 2**0.5 + drift + random.normal(0, YEAR**-0.5, (seeds, 1))
        else:  # all but the first churn, and pay so much for it that they really are worse
            returns = 0.96 * market + 0.28 * other + drift - (number > 0) * 2 / YEAR**0.5
        returns = np.atleast_2d(returns) + (number == 0) * edge / YEAR**0.5
        held = (market + drift)[None, None]
        yield Try(f"run-{number}", returns[None] * VOLATILITY, held * VOLATILITY, np.zeros(days))


def winners(kind, days, trials, edge=0.0):
    """The share of the trials in which `primo compare` names a winner among 20 runs."""
    random = np.random.default_rng([days, KINDS_OF_TRIES.index(kind)])
    standings = (
        weigh_tries(list(tries(kind, days, random, edge=edge)), YEAR) for _ in range(trials)
    )
    return np.mean([standing.winner is not None for standing in standings])
