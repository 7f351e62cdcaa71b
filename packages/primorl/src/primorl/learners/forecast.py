"""Forecast returns with a sparse linear model, and trade toward them with an eye on costs."""

from typing import Literal

import numpy as np
from pydantic import Field, PositiveInt

from primorl.learner import Model, Seeds, Training
from primorl.learners.linear import LinearLearner, LinearModel
from primorl.portfolio.pacing import tune_pace
from primorl.portfolio.restraint import Periods
from primorl.portfolio.sample import Sample
from qtcore.arrays import Flags, Floats
from qtcore.data.panel import Panel


class Forecast(LinearLearner):
    """The supervised learner that an RL agent has to beat. It has no chance in it.

    Attributes
    ----------
    horizons
        The numbers of bars that it forecasts. Higher costs move its aim to the longer ones.
    """

    algorithm: Literal["forecast"] = "forecast"
    seeds: Seeds = Field([])
    horizons: list[PositiveInt] = Field([1, 5, 20], min_length=1, max_length=10)

    def fit(self, training: Training, validation: Panel | None, seed: int) -> Model:
        periods = Periods.of(training.panel, validation, training.rules, self.restraint)
        if (edge := periods.find_edge()) is None:
            return LinearModel.benchmark(periods)
        reader = periods.whole
        inputs = reader.read(edge.inputs)
        next_bar = inputs @ edge.weights.astype(np.float32)
        weights = _at_horizons(inputs, next_bar, reader.traded, self.horizons)
        expected = (next_bar * reader.risk.volatility)[reader.panel.first :]
        pace = tune_pace(Sample.of(inputs @ weights, reader, training.rules), expected)
        pace = pace._replace(tilt=weights @ pace.tilt, timing=weights @ pace.timing)
        return LinearModel.checked(periods, edge.inputs, pace)


def _at_horizons(inputs: Floats, next_bar: Floats, traded: Flags, horizons: list[int]) -> Floats:
    """The weights (K, H) that forecast the mean return over each horizon.

    They are fitted to the one-bar forecasts that followed, which are far less noisy than returns.
    """
    from scipy.ndimage import uniform_filter1d  # slow to load, and no decision needs it

    ahead = [
        uniform_filter1d(next_bar, bars, axis=0, mode="constant", origin=-(bars // 2))[traded]
        for bars in sorted(horizons)
    ]
    seen = inputs[traded]
    products = (seen.T @ np.column_stack(ahead)).astype(float)
    return np.linalg.lstsq((seen.T @ seen).astype(float), products, 1e-5)[0].astype(np.float32)
