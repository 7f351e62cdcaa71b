"""The differential Sharpe ratio, plus a bonus for holding what the news favours."""

from typing import Any

from qtcore.arrays import Floats
from qtcore.envs.rewards import DifferentialSharpe, Reward, Step
from qtcore.errors import InputError
from qtcore.execution.ledger import Ledger


def news_aware(ledger: Ledger, volatility: float, rules: Any) -> Reward:
    """The bonus is the weights times the sentiments, times `news_weight` of the volatility.

    It shapes learning and never enters the account.
    """
    if "sentiment" not in ledger.panel.news_names:
        raise InputError('The reward "news-aware" needs features with a sentiment column.')
    sharpe = DifferentialSharpe(len(ledger.accounts.row), volatility)
    bonus = rules.news_weight * volatility

    def reward(step: Step) -> Floats:
        return sharpe(step) + bonus * (step.weights * step.news("sentiment")).sum(axis=1)

    return reward
