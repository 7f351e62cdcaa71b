"""A sparse linear model, averaged over the likely choices of its inputs.

Each candidate input is a portfolio, and the model is the mix of a few of them with the best
Sharpe ratio. That is a regression whose standard errors hold however tickers move together.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from qtcore.arrays import Floats

EFFECT_SIZE = 4  # the prior's standard deviation for a true input's t-statistic
BEAM, MAX_INPUTS = 40, 12
NEGLIGIBLE = 7  # in log probability, below the best choice


class Posterior(NamedTuple):
    weights: Floats  # (K,) the mean coefficients, if there is an edge
    inclusion: Floats  # (K,) each input's probability, if there is an edge
    log_odds: float  # the Bayes factor of some edge against none


def average_models(
    returns: Floats, prior: Callable[[Sequence[int]], Floats], continuation: float
) -> Posterior:
    """Weigh sets of candidates by their probability, given their portfolios' `returns` (T, K).

    `prior` gives each candidate's chance to be the next input after some others, and `continuation`
    the odds that there is a next one. Sets grow one input at a time from the likeliest so far.
    """
    units = np.ascontiguousarray(unit_columns(returns).T)
    statistics, ridge = units.sum(axis=1), EFFECT_SIZE**-2
    correlations = cache(lambda candidate: units @ units[candidate])

    def solve(chosen: tuple[int, ...]) -> tuple[Floats, Floats]:
        rows = np.array([correlations(one) for one in chosen]).reshape(-1, len(units))
        return rows, np.linalg.inv(rows[:, list(chosen)] + ridge * np.eye(len(chosen)))

    # For each set, the logarithms of its prior probability and of its Bayes factor.
    beam: dict[tuple[int, ...], tuple[float, float]] = {(): (0.0, 0.0)}
    scores: dict[tuple[int, ...], float] = {}
    for size in range(min(MAX_INPUTS, len(units))):
        priors, factors = defaultdict(list), {}
        for chosen, (log_prior, log_factor) in beam.items():
            rows, inverse = solve(chosen)
            explained = inverse @ rows
            left = np.maximum(1 + ridge - (rows * explained).sum(axis=0), ridge)
            surprise = statistics - statistics[list(chosen)] @ explained
            new_factors = log_factor + (surprise**2 / left - np.log(left / ridge)) / 2
            new_priors = log_prior + np.log(prior(chosen) * (continuation if size else 1) + 1e-300)
            new_factors[list(chosen)] = -np.inf
            for added in np.argsort(-new_priors - new_factors)[: min(BEAM, len(units) - size)]:
                grown = tuple(sorted((*chosen, int(added))))
                priors[grown].append(new_priors[added])
                factors[grown] = new_factors[added]
        grown_sets = {one: (np.logaddexp.reduce(priors[one]), factors[one]) for one in factors}
        beam = dict(sorted(grown_sets.items(), key=lambda item: -sum(item[1]))[:BEAM])
        scores |= {chosen: sum(logs) for chosen, logs in beam.items()}
        if sum(next(iter(beam.values()))) < max(scores.values()) - NEGLIGIBLE:
            break

    total = np.logaddexp.reduce(list(scores.values()))
    weights, inclusion = np.zeros((2, len(units)))
    for chosen, score in scores.items():
        probability, places = np.exp(score - total), list(chosen)
        weights[places] += probability * solve(chosen)[1] @ statistics[places]
        inclusion[places] += probability
    return Posterior(weights / _norms(returns), inclusion, float(total + np.log(1 - continuation)))


def unit_columns(returns: Floats) -> Floats:
    return returns / _norms(returns)


def _norms(returns: Floats) -> Floats:
    return np.linalg.norm(returns, axis=0) + 1e-30
