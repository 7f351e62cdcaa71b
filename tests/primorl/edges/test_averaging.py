from itertools import combinations
from math import factorial

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from primorl.edges.averaging import EFFECT_SIZE, average_models
from primorl.edges.evidence import clearly_best


def test_the_search_agrees_with_a_sum_over_every_set():
    random = np.random.default_rng(0)
    returns = random.normal([0.15, 0.1, 0, 0], 1, (400, 4)) + random.normal(0, 0.5, (400, 1))
    units = returns / np.sqrt((returns**2).sum(axis=0))
    statistics, gram, continuation = units.sum(axis=0), units.T @ units, 0.5

    sets = [list(chosen) for size in range(1, 5) for chosen in combinations(range(4), size)]
    masses = []
    for chosen in sets:
        covariance = gram + EFFECT_SIZE**2 * gram[:, chosen] @ gram[chosen]
        factor = multivariate_normal(cov=covariance).pdf(statistics)
        factor /= multivariate_normal(cov=gram).pdf(statistics)
        orders = factorial(len(chosen)) * 0.25 ** len(chosen)
        masses.append(factor * orders * continuation ** (len(chosen) - 1) * (1 - continuation))
    inclusion = [sum(m for m, s in zip(masses, sets, strict=True) if one in s) for one in range(4)]

    posterior = average_models(returns, lambda _: np.full(4, 0.25), continuation)
    assert posterior.log_odds == pytest.approx(np.log(sum(masses)))
    assert posterior.inclusion == pytest.approx(np.array(inclusion) / sum(masses))


def test_the_first_option_stays_unless_another_is_clearly_better():
    noise = np.random.default_rng(0).normal(size=400)
    noise = (noise - noise.mean()) / noise.std()  # so the standard error is 0.05
    assert clearly_best(np.array([0 * noise, noise + 0.07])) == 0
    assert clearly_best(np.array([0 * noise, noise + 0.07, noise + 0.1])) == 2
