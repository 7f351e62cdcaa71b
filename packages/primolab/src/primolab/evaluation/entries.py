"""The contestants of a study: one strategy with one seed on one account."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from qtcore.data.panel import Panel
from qtcore.envs.rules import Rules
from qtcore.execution.backtesting import Record, Trader, backtest

Role = Literal["agent", "ensemble", "ablation", "baseline"]


@dataclass(frozen=True)
class Entry:
    strategy: str
    seed: int | None
    account: str
    role: Role
    panel: Panel  # the test period, as this strategy is shown it
    make_trader: Callable[[], Trader]  # a fresh one for each back-test

    def trade(self, rules: Rules) -> Record:
        return backtest(self.panel, rules, self.make_trader())
