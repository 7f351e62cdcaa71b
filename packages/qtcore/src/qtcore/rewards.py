"""What a reward is: a function of one step of a batch of accounts, on the scale of a return."""

from collections.abc import Callable
from typing import Any, NamedTuple

from qtcore.arrays import Flags, Floats, Integers
from qtcore.ledger import Ledger


class Step(NamedTuple):
    """What B accounts just did. Nothing of it reaches an observation."""

    returns: Floats  # (B,) from this fill to the next, after costs
    age: Integers  # (B,) steps in the episode before this one
    actions: Any
    ledger: Ledger
    ready: Flags  # (T, N)

    @property
    def rows(self) -> Integers:
        """The ledger's row of each account's decision."""
        return self.ledger.accounts.row - 1

    @property
    def weights(self) -> Floats:
        """(B, N): the portfolio after the trades."""
        return self.ledger.weights(self.rows)

    def news(self, feature: str) -> Floats:
        """(B, N): one feature as the decision saw it, unscaled."""
        panel = self.ledger.panel
        return panel.news[panel.first + self.rows, :, panel.news_names.index(feature)]


Reward = Callable[[Step], Floats]


def plain_return(step: Step) -> Floats:
    return step.returns.copy()
