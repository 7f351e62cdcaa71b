"""The settings of `rrl`. Torch is imported only once it trains."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from pydantic import Field, PositiveFloat

from primorl.learner import Model, Training
from primorl.learners.linear import LinearLearner, LinearModel
from primorl.portfolio.restraint import Periods
from qtcore.data.panel import Panel


class RRL(LinearLearner):
    """Climbs the gradient of the Sharpe ratio after costs, through the smooth ledger.

    Attributes
    ----------
    updates
        Steps of the gradient, each on a few stretches of the training period.
    learning_rate
        Of Adam. It falls in a straight line to 0.
    """

    batched: ClassVar = True

    algorithm: Literal["rrl"] = "rrl"
    updates: int = Field(100, ge=1, le=100_000)
    learning_rate: PositiveFloat = 0.07

    def fit(self, training: Training, validation: Panel | None, seed: int) -> Model:
        return self.fit_seeds(training, validation, [seed])[0]

    def fit_seeds(
        self, training: Training, validation: Panel | None, seeds: Sequence[int]
    ) -> list[Model]:
        periods = Periods.of(training.panel, validation, training.rules, self.restraint)
        if (edge := periods.find_edge()) is None:
            return [LinearModel.benchmark(periods)] * len(seeds)
        from primorl.learners.rrl.ascent import Ascent, climb

        inputs = edge.main_inputs()
        ascent = Ascent(seeds, self.updates, self.learning_rate, training.on_progress)
        return [
            LinearModel.checked(periods, inputs, pace, curve)
            for pace, curve in climb(periods, inputs, ascent)
        ]
