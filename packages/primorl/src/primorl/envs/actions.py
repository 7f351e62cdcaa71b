"""PrimoRL's actions: one number from -1 to 1 for each ticker."""

from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from qtcore.arrays import Flags, Floats, Integers
from qtcore.compiling import kernel
from qtcore.envs.actions import ActionRule
from qtcore.execution.ledger import Ledger


class ContinuousActions(ActionRule):
    def space(self, tickers: int) -> gymnasium.spaces.Box:
        return gymnasium.spaces.Box(-1, 1, (tickers,), np.float32)

    def check(self, actions: Any, ledger: Ledger) -> None:
        if actions.shape != (shape := ledger.accounts.shares.shape):
            raise ValueError(f"Give one action for each of {shape[1]} ticker(s).")


class TargetWeights(ContinuousActions):
    """Each ticker's target share of the account. Negative means none unless shorts are allowed.

    Targets that add up to more than `max_exposure` shrink in proportion.
    """

    def orders(self, actions: Any, ledger: Ledger, ready: Flags) -> Floats:
        self.check(actions, ledger)
        lowest, budget = -float(ledger.limits.shorts), ledger.limits.max_exposure
        rows = ledger.accounts.row
        return ledger.orders_for(_target_weights(actions, ready, rows, lowest, budget))


@dataclass(frozen=True)
class ShareOrders(ContinuousActions):
    """The paper's way: an order for that fraction of `hmax` real shares."""

    hmax: int

    def orders(self, actions: Any, ledger: Ledger, ready: Flags) -> Floats:
        self.check(actions, ledger)
        panel, rows = ledger.panel, ledger.accounts.row
        adjustment = panel.last_adjustment[panel.first :]
        return _share_orders(actions * self.hmax, self.hmax, ready, rows, adjustment)


@kernel
def _share_orders(
    wanted: Floats, hmax: int, ready: Flags, row: Integers, adjustment: Floats
) -> Floats:
    orders = np.zeros(wanted.shape)
    for account, ticker in np.ndindex(wanted.shape):
        if ready[row[account], ticker] and not np.isnan(wanted[account, ticker]):
            shares = np.trunc(min(max(float(wanted[account, ticker]), -hmax), hmax))
            orders[account, ticker] = shares / adjustment[row[account], ticker]
    return orders


@kernel
def _target_weights(
    actions: Floats, ready: Flags, row: Integers, lowest: float, budget: float
) -> Floats:
    copies, tickers = actions.shape
    weights = np.empty((copies, tickers))
    for account in range(copies):
        gross = 0.0
        for ticker in range(tickers):
            weight = np.nan
            if ready[row[account], ticker] and not np.isnan(actions[account, ticker]):
                weight = min(max(actions[account, ticker], lowest), 1.0)
                gross += abs(weight)
            weights[account, ticker] = weight
        shrink = budget / max(gross, budget)
        for ticker in range(tickers):
            weights[account, ticker] *= shrink
    return weights
