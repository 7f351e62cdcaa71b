"""Find the pace at which given views earn the best Sharpe ratio after costs."""

import numpy as np

from primorl.portfolio.rule import Pace
from primorl.portfolio.sample import WINDOW, Sample
from qtcore.arrays import Floats

CELLS = 30_000  # bars times tickers on which a pace is tried
MIN_WINDOWS = 3
POPULATION, GENERATIONS = 24, 25
LOG_TIMING, BASE, RATE, BAND = (-1.5, 2), (-2, 2), (0.05, 1), (0, 3)
# Without shorts, much of an aim lies below zero and is cut off, so it may be larger.
LOG_SIZE_WITH_SHORTS, LOG_SIZE_WITHOUT = (-3, 0.5), (-3, 1.5)
NEXT_VIEW = (0, 3)  # its weight over that of the view before


def tune_pace(sample: Sample, expected: Floats) -> Pace:
    """The best pace for the views, if returns beyond the market's premium are `expected` (T, N).

    Paces are judged by these returns and not by those that came, so that luck picks nothing.
    """
    from scipy.optimize import differential_evolution  # slow to load, and no decision needs it

    bars, tickers = expected.shape
    count = min(max(CELLS // (tickers * WINDOW), MIN_WINDOWS), -(-bars // WINDOW))
    rows = sample.windows((np.arange(count)[None] + 0.5) / count)
    ledger = sample.ledger.map(lambda array: array[rows])
    surprises = (sample.outcomes - expected - sample.premium)[rows]

    def paces(numbers: Floats) -> Pace:
        size, timing, base, rate, band, *ratios = numbers.astype(np.float32)[..., None, None]
        mix = np.concatenate([np.ones_like(size), *ratios], axis=-1).cumprod(axis=-1)
        weights = np.exp(size) * mix / mix.sum(axis=-1, keepdims=True)
        return sample.pace(weights, np.exp(timing), base, rate, band)

    def loss(numbers: Floats) -> Floats:
        returns, weights = ledger.run(paces(numbers))
        return -sample.objective(returns, -(weights * surprises).sum(axis=-1))

    size = LOG_SIZE_WITH_SHORTS if ledger.mandate.shorts else LOG_SIZE_WITHOUT
    bounds = [size, LOG_TIMING, BASE, RATE, BAND] + [NEXT_VIEW] * (len(sample.units) - 1)
    random, (low, high) = np.random.default_rng(0), np.transpose(bounds)
    best = differential_evolution(
        loss,
        bounds,
        init=random.uniform(low, high, (POPULATION, len(bounds))),
        maxiter=GENERATIONS,
        tol=0,
        polish=False,
        vectorized=True,
        updating="deferred",
        rng=random,
    )
    return Pace(*(part[0, 0] for part in paces(best.x[:, None])))
