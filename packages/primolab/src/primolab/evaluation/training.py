"""How a run's models trained, and how the agent's did on the days that they learned from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import pandas as pd

from primolab.store.saved import SavedRun
from primolab.study.folds import Fold
from primolab.study.inputs import Inputs
from primolab.study.lineup import Contestant, Role
from qtcore.arrays import Integers
from qtcore.evaluation.metrics import backtested_sharpe

# Only so many of a period's last bars are back-tested, which bounds a long walk-forward's time.
FIT_BARS = 1_000

# By account, seed and fold, the Sharpe ratio in "train" and in "validation".
Sharpes = Mapping[tuple[str, int | None, int], Mapping[str, float]]


@dataclass(frozen=True)
class TrainingRecord:
    curves: pd.DataFrame | None = None
    input_shares: Mapping[str, pd.Series] = field(default_factory=dict)
    on_duty: Integers | None = None  # the agent's fold at each test bar
    sharpes: Sharpes = field(default_factory=dict)

    @classmethod
    def of(cls, run: SavedRun, inputs: Inputs, folds: Sequence[Fold]) -> Self:
        """`folds` are those that the models were trained on, if they lie within `inputs`."""
        agent = next(iter(run.contestants.values()))
        if agent.role is not Role.AGENT or not agent.learner.trains:
            return cls(run.learning_curves(), run.input_shares())
        on_duty = run.manifest.folds_on_duty(agent, inputs.test)
        sharpes = _sharpes(run, agent, inputs, folds)
        return cls(run.learning_curves(), run.input_shares(), on_duty, sharpes)


def _sharpes(run: SavedRun, agent: Contestant, inputs: Inputs, folds: Sequence[Fold]) -> Sharpes:
    sharpes: dict[tuple[str, int | None, int], dict[str, float]] = {}
    for account, tickers in inputs.accounts.items():
        whole = inputs.panel.select(tickers)
        for number, fold in enumerate(folds):
            for part, rows in fold.parts.items():
                period = whole.period(rows[-FIT_BARS:])
                if period.ready(slice(period.first, -1)).any():
                    period = period.warmed_up()
                for seed in agent.seeds:
                    trader = run.trader(agent, account, [seed], number, period, rows)
                    sharpe = backtested_sharpe(period, run.rules, trader)
                    sharpes.setdefault((account, seed, number), {})[part] = sharpe
    return sharpes
