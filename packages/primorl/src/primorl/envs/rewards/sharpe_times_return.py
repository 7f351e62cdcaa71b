"""The reward of the PrimoRL authors' code. It pays the return until an episode has 30."""

import numpy as np

from qtcore.arrays import Floats
from qtcore.envs.rewards import VOLATILITY_FLOOR, WARM_UP, Reward, Step
from qtcore.execution.ledger import Ledger


class SharpeTimesReturn:
    """The episode's Sharpe ratio so far times the return, as in the authors' code.

    It pays for losses whenever that ratio is negative, and is here for comparison.
    """

    def __init__(self, copies: int, volatility: float, periods_per_year: float) -> None:
        self.total, self.total_square = np.zeros((2, copies))
        self.floor, self.periods_per_year = (VOLATILITY_FLOOR * volatility) ** 2, periods_per_year

    def __call__(self, step: Step) -> Floats:
        continuing, count = step.age > 0, step.age + 1
        self.total = self.total * continuing + step.returns
        self.total_square = self.total_square * continuing + step.returns**2
        mean = self.total / count
        variance = np.maximum(self.total_square / count - mean**2, self.floor)
        sharpe = mean * np.sqrt(self.periods_per_year / variance)
        return np.where(step.age < WARM_UP, 1, sharpe) * step.returns


def sharpe_times_return(ledger: Ledger, volatility: float, rules: object) -> Reward:
    return SharpeTimesReturn(len(ledger.accounts.row), volatility, ledger.panel.periods_per_year)
