"""PrimoRL's rewards. Each is the plain return until an episode has 30 returns to judge it by."""

import numpy as np

from qtcore.accounting import kernel
from qtcore.arrays import Floats, Integers
from qtcore.errors import InputError
from qtcore.ledger import Ledger
from qtcore.rewards import Step

WARM_UP = 30
MEMORY = 100
# The account's volatility counts as at least this share of the market's. Without a floor, the
# first trade after a spell in cash would earn a boundless reward.
VOLATILITY_FLOOR = 0.25


class DifferentialSharpe:
    """Moody and Saffell's differential Sharpe ratio: what one more return does to the ratio.

    It is about the return over its volatility, so the market's volatility puts it back on the
    scale of the returns that are paid before it.
    """

    def __init__(self, copies: int, volatility: float) -> None:
        self.mean, self.mean_square = np.zeros((2, copies))
        self.volatility = volatility

    def __call__(self, step: Step) -> Floats:
        return _differential_sharpe(
            step.returns, step.age, self.mean, self.mean_square, self.volatility
        )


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


@kernel
def _differential_sharpe(
    returns: Floats, age: Integers, mean: Floats, mean_square: Floats, volatility: float
) -> Floats:
    rewards = returns.copy()
    for account in range(len(returns)):
        first, second = mean[account], mean_square[account]
        first_change, second_change = returns[account] - first, returns[account] ** 2 - second
        if age[account] >= WARM_UP:
            variance = max(second - first**2, (VOLATILITY_FLOOR * volatility) ** 2)
            gain = (variance + first**2) * first_change - first * second_change / 2
            rewards[account] = volatility * gain / (variance * np.sqrt(variance))
        # Plain averages at first, which also forget the episode before; then exponential ones.
        rate = 1 / min(age[account] + 1, MEMORY)
        mean[account] += rate * first_change
        mean_square[account] += rate * second_change
    return rewards
