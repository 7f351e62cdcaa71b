"""A batch of episodes: the ledger with an action rule, a reward and an observation."""

from typing import Any

import numpy as np

from qtcore.arrays import Flags, Floats, Integers
from qtcore.compiling import kernel
from qtcore.data.panel import Panel
from qtcore.envs.observations import Observer, Scaling
from qtcore.envs.rewards import Reward, Step
from qtcore.envs.rules import Rules
from qtcore.execution.ledger import Ledger


class Market:
    """`copies` episodes in the period that `panel` trades.

    Without `scaling` this is a training market, and the scaling is fitted on it. For any other
    period, pass the training market's; every episode then runs from its first row to its last.
    """

    def __init__(
        self,
        panel: Panel,
        rules: Rules,
        *,
        copies: int = 1,
        scaling: Scaling | None = None,
        reward: Reward | None = None,
    ) -> None:
        self.panel, self.rules, self.copies = panel.warmed_up(), rules, copies
        self.scaling = scaling or Scaling.fit(self.panel)
        self.ledger = Ledger(self.panel, rules, copies)
        self.observer = Observer(self.panel, self.scaling, rules.window)
        self.action_rule = rules.action_rule
        self.action_space = self.action_rule.space(len(panel.tickers))
        self.reward = reward or rules.make_reward(self.ledger, self.scaling.volatility)
        self.training = scaling is None
        longest = rules.episode_length if self.training else None
        self.episode_length = min(longest or self.ledger.length, self.ledger.length)
        self.age = np.zeros(copies, np.int64)
        self.ruined = np.zeros(copies, bool)
        self.timed_out = np.zeros(copies, bool)
        self.ended = copies

    def reset(self, random: np.random.Generator) -> Floats:
        """Start every episode. In training the copies spread out, so a batch sees the period."""
        self.restart(np.ones(self.copies, bool), random)
        if self.training and self.copies > 1 and self.episode_length == self.ledger.length:
            self.ledger.accounts.row[:] = random.integers(self.ledger.length, size=self.copies)
        return self.observe()

    def restart(self, which: Flags, random: np.random.Generator) -> None:
        """Start new episodes for the chosen copies, each at a row that leaves room for it."""
        latest_start = self.ledger.length - self.episode_length
        self.ledger.restart(which, random.integers(latest_start + 1, size=which.sum()))
        self.age[which] = 0
        self.ruined[which] = self.timed_out[which] = False
        self.ended = int((self.ruined | self.timed_out).sum())

    def observe(self) -> Floats:
        return self.observer(self.ledger)

    def step(self, actions: Any) -> Floats:
        """Trade and give the rewards. `ruined` and `timed_out` then mark `ended` episodes."""
        if self.ended:
            raise RuntimeError("An episode has ended or not begun. Reset it before the next step.")
        ledger, accounts, ready = self.ledger, self.ledger.accounts, self.observer.ready
        ledger.step(self.action_rule.orders(actions, ledger, ready))
        rewards = self.reward(Step(accounts.returns, self.age, actions, ledger, ready))
        self.ended = _advance(
            self.age,
            accounts.row,
            accounts.equity,
            self.episode_length,
            ledger.length,
            self.ruined,
            self.timed_out,
        )
        return rewards


@kernel
def _advance(
    age: Integers,
    row: Integers,
    equity: Floats,
    episode_length: int,
    period_length: int,
    ruined: Flags,
    timed_out: Flags,
) -> int:
    ended = 0
    for account in range(len(age)):
        age[account] += 1
        ruined[account] = equity[account] <= 0
        over = age[account] >= episode_length or row[account] >= period_length
        timed_out[account] = over and not ruined[account]
        ended += over or ruined[account]
    return ended
