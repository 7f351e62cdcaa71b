"""What a reward is: a function of one step of a batch of accounts, on the scale of a return."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from qtcore.arrays import Flags, Floats, Integers
from qtcore.compiling import kernel
from qtcore.execution.ledger import Ledger

WARM_UP = 30
MEMORY = 100
# The account's volatility counts as at least this share of the market's. Without a floor, the
# first trade after a spell in cash would earn a boundless reward.
VOLATILITY_FLOOR = 0.25


class Step(NamedTuple):
    """What B accounts did in one step. A reward function is given this.

    Attributes
    ----------
    returns
        (B,). Each account's return from this fill to the next, after costs.
    age
        (B,). The number of steps in the episode before this one.
    actions
        The actions that were taken, one for each account.
    ledger
        The accounts after the step.
    ready
        (T, N). Whether an agent may trade each ticker in each row of the period.
    """

    returns: Floats
    age: Integers
    actions: Any
    ledger: Ledger
    ready: Flags

    @property
    def rows(self) -> Integers:
        """(B,). The row of each account's decision, counted from the start of the period."""
        return self.ledger.accounts.row - 1

    @property
    def weights(self) -> Floats:
        """(B, N). The portfolio weights after the trades, at the prices that the decision knew."""
        return self.ledger.weights(self.rows)

    def news(self, feature: str) -> Floats:
        """Look up one news feature as the decisions saw it.

        Parameters
        ----------
        feature
            The feature's name, such as "sentiment".

        Returns
        -------
        ndarray
            (B, N). The scores on their own scale, which are 0 without news.
        """
        panel = self.ledger.panel
        return panel.news[panel.first + self.rows, :, panel.news_names.index(feature)]


Reward = Callable[[Step], Floats]


def plain_return(step: Step) -> Floats:
    return step.returns.copy()


class DifferentialSharpe:
    """Moody and Saffell's differential Sharpe ratio: what one more return does to the ratio.

    It is about the return over its volatility, so the market's volatility puts it back on the
    scale of the plain returns that are paid until an episode has 30 of them.
    """

    def __init__(self, copies: int, volatility: float) -> None:
        self.mean, self.mean_square = np.zeros((2, copies))
        self.volatility = volatility

    def __call__(self, step: Step) -> Floats:
        return _differential_sharpe(
            step.returns, step.age, self.mean, self.mean_square, self.volatility
        )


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
