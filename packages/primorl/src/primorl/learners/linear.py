"""The model that `forecast` and `rrl` learn: a trading rule that is linear in its inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, Self

import pandas as pd
from pydantic import BaseModel

from primorl.edges.inputs import Input
from primorl.learner import Learner, Model
from primorl.portfolio.plan import Plan
from primorl.portfolio.restraint import Periods
from primorl.portfolio.rule import Pace
from qtcore.data.panel import Panel
from qtcore.errors import InputError
from qtcore.execution.backtesting import Trader

DESCRIPTION = "model.json"


class StoredPlan(BaseModel):
    format_version: Literal[1] = 1
    plan: Plan


@dataclass(frozen=True)
class LinearModel(Model):
    plan: Plan
    curve: pd.DataFrame | None = None
    input_shares: pd.Series | None = None

    @classmethod
    def benchmark(cls, periods: Periods) -> Self:
        plan = periods.benchmark_plan()
        return cls(plan, input_shares=plan.input_shares(periods.whole, abs))

    @classmethod
    def checked(
        cls,
        periods: Periods,
        inputs: Sequence[Input],
        pace: Pace,
        curve: pd.DataFrame | None = None,
    ) -> Self:
        """The model that trades on `inputs` at `pace`, if restraint lets it."""
        plan = periods.checked(Plan(mandate=periods.mandate, inputs=list(inputs)).at(pace))
        return cls(plan, curve, plan.input_shares(periods.whole, lambda seen: seen @ pace.tilt))

    @property
    def news_memory(self) -> int:
        return self.plan.news_memory

    def trader(self, panel: Panel) -> Trader:
        return self.plan.trader(panel)

    def save(self, folder: Path) -> None:
        (folder / DESCRIPTION).write_text(StoredPlan(plan=self.plan).model_dump_json(indent=2))


class LinearLearner(Learner):
    """`restraint = false` trades on the likeliest inputs, however weak the evidence."""

    memoryless: ClassVar = True

    restraint: bool = True

    @property
    def any_tickers(self) -> bool:
        return True

    def load(self, folder: Path) -> Model:
        path = folder / DESCRIPTION
        try:
            return LinearModel(StoredPlan.model_validate_json(path.read_bytes()).plan)
        except ValueError:
            raise InputError(
                f"{path} is damaged, or was saved by a later Primo. Train it again, or upgrade."
            ) from None
