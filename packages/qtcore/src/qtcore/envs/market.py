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
    """A batch of B training or test episodes, which are stepped together on one ledger.

    Parameters
    ----------
    panel
        The period to trade. Rows in which the indicators are still warming up are skipped.
    rules
        The trading terms, the actions and the reward.
    copies
        The number of accounts, B.
    scaling
        The means and standard deviations by which observations are standardised. Without it this is
        a training market, and they are fitted on `panel`. For a later period, pass the training
        market's. Every episode then runs from the first row to the last.
    reward
        A function of a `Step`, in place of the reward of `rules`.

    Attributes
    ----------
    ledger
        The accounts' cash, holdings and latest fills.
    observer
        Builds the observations, whose Gymnasium space is its `space`.
    action_rule
        Turns actions into orders.
    action_space
        The Gymnasium space of one account's actions.
    training
        Whether the scaling was fitted on this period.
    episode_length
        The largest number of steps in an episode.
    age
        (B,). The number of steps that each episode has taken.
    ruined
        (B,). Whether each account has lost all its money.
    timed_out
        (B,). Whether each episode has reached its last step without being ruined.
    ended
        The number of episodes that must be restarted before the next step.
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
        """Start an episode in every account.

        In training the accounts start at different rows, so that one batch covers the period.

        Parameters
        ----------
        random
            Draws the rows at which the episodes start.

        Returns
        -------
        ndarray
            The B first observations.
        """
        self.restart(np.ones(self.copies, bool), random)
        if self.training and self.copies > 1 and self.episode_length == self.ledger.length:
            self.ledger.accounts.row[:] = random.integers(self.ledger.length, size=self.copies)
        return self.observe()

    def restart(self, which: Flags, random: np.random.Generator) -> None:
        """Start new episodes in some accounts, each at a row that leaves room for a whole episode.

        Parameters
        ----------
        which
            (B,). True for the accounts to restart.
        random
            Draws the rows at which the episodes start.
        """
        latest_start = self.ledger.length - self.episode_length
        self.ledger.restart(which, random.integers(latest_start + 1, size=which.sum()))
        self.age[which] = 0
        self.ruined[which] = self.timed_out[which] = False
        self.ended = int((self.ruined | self.timed_out).sum())

    def observe(self) -> Floats:
        """Build what each account sees at its next decision.

        Returns
        -------
        ndarray
            B flat observations, laid out as in `TradingEnv`.
        """
        return self.observer(self.ledger)

    def step(self, actions: Any) -> Floats:
        """Trade one bar in every account, and update `ruined`, `timed_out` and `ended`.

        Parameters
        ----------
        actions
            An array with one action for each account.

        Returns
        -------
        ndarray
            (B,). The rewards, on the scale of a return.
        """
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
