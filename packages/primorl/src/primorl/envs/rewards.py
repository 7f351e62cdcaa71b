"""PrimoRL's own rewards. Each pays the plain return until an episode has 30 to judge it by."""

import numpy as np

from qtcore.arrays import Floats
from qtcore.envs.rewards import VOLATILITY_FLOOR, WARM_UP, DifferentialSharpe, Step
from qtcore.errors import InputError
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


class NewsAware:
    """The differential Sharpe ratio, plus a bonus for holding what the news favours.

    The bonus is the portfolio's weights times each ticker's sentiment, times `weight` of the
    market's volatility. It shapes learning and never enters the account.
    """

    def __init__(self, ledger: Ledger, volatility: float, weight: float) -> None:
        if "sentiment" not in ledger.panel.news_names:
            raise InputError('The reward "news-aware" needs features with a sentiment column.')
        self.sharpe = DifferentialSharpe(len(ledger.accounts.row), volatility)
        self.bonus = weight * volatility

    def __call__(self, step: Step) -> Floats:
        return self.sharpe(step) + self.bonus * (step.weights * step.news("sentiment")).sum(axis=1)
