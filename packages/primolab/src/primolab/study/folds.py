"""Which rows a learner trains on, and which it is validated on."""

from datetime import date
from typing import NamedTuple

from primolab.study.ablations import Part
from primolab.study.inputs import Inputs
from qtcore.data.panel import Panel


class Fold(NamedTuple):
    train: range
    validation: range | None = None

    @property
    def parts(self) -> dict[Part, range]:
        parts: dict[Part, range] = {"train": self.train}
        return parts | {"validation": self.validation} if self.validation else parts

    @property
    def known(self) -> int:
        """How many rows training and validation can see."""
        return (self.validation or self.train).stop

    def last_session(self, panel: Panel) -> date:
        """The last that training and validation can see."""
        return panel.schedule["session"].iloc[self.known - 1].date()


def first_fold(inputs: Inputs) -> Fold:
    """The study's own training and validation periods."""
    periods, rows = inputs.study.data.periods, inputs.panel.rows
    return Fold(*(rows(*periods[name]) for name in ("train", "validation") if name in periods))


def make_folds(inputs: Inputs) -> dict[int, Fold]:
    """One fold, or one for each retraining of a walk-forward, by the row where it takes over."""
    walk, (train, validation) = inputs.study.walk_forward, first_fold(inputs)
    test = inputs.panel.rows(*inputs.study.data.test)
    rolling = walk is not None and walk.window == "rolling"
    return {
        test.start + shift: Fold(
            range(train.start + shift * rolling, train.stop + shift),
            validation and range(validation.start + shift, validation.stop + shift),
        )
        for shift in range(0, len(test), walk.every if walk else len(test))
    }


def refit_fold(inputs: Inputs) -> Fold:
    """Training up to the last bar, on a window of the usual length if the study's rolls."""
    walk, train, end = inputs.study.walk_forward, first_fold(inputs).train, inputs.panel.rows().stop
    return Fold(range(end - len(train) if walk and walk.window == "rolling" else train.start, end))
