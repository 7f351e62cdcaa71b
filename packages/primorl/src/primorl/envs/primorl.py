"""The PrimoRL environment of Botunac and others (2025), as rules on the one ledger."""

from typing import Any, ClassVar, Literal

import gymnasium
import numpy as np
from pydantic import Field

from primorl.envs.rewards import NewsAware, SharpeTimesReturn
from qtcore.arrays import Flags, Floats, Integers
from qtcore.envs.rewards import DifferentialSharpe, Reward, plain_return
from qtcore.envs.rules import Rules
from qtcore.execution.kernel import kernel
from qtcore.execution.ledger import Ledger


class PrimoRLRules(Rules):
    """One continuous action from -1 to 1 for each ticker.

    With `action = "weights"` it is the ticker's target share of the account. Negative means none
    unless shorts are allowed, and targets that add up to more than the account shrink in
    proportion. With `action = "shares"`, the paper's way, it is an order for that fraction of
    `hmax` shares.
    """

    paper: ClassVar = {"fill": "close", "cost_bps": 0, "action": "shares"}

    env: Literal["primorl"] = "primorl"
    action: Literal["weights", "shares"] = "weights"
    hmax: int = Field(1_000, ge=1)
    reward: Literal["differential-sharpe", "return", "sharpe-x-return", "news-aware"] = (
        "differential-sharpe"
    )
    news_weight: float = Field(0.1, ge=0)  # of the news-aware reward's bonus

    def action_space(self, tickers: int) -> gymnasium.spaces.Box:
        return gymnasium.spaces.Box(-1, 1, (tickers,), np.float32)

    def orders(self, actions: Any, ledger: Ledger, ready: Flags) -> Floats:
        accounts = ledger.accounts
        if actions.shape != accounts.shares.shape:
            raise ValueError(f"Give one action for each of {ready.shape[1]} ticker(s).")
        if self.action == "shares":
            shares = np.trunc(np.nan_to_num(actions).clip(-1, 1) * self.hmax)
            return shares.astype(np.float64) * ready[accounts.row]
        lowest, budget = (-1.0, float(self.max_exposure)) if self.shorts else (0.0, 1.0)
        return ledger.orders_for(_target_weights(actions, ready, accounts.row, lowest, budget))

    def make_reward(self, ledger: Ledger, volatility: float) -> Reward:
        copies = len(ledger.accounts.row)
        match self.reward:
            case "differential-sharpe":
                return DifferentialSharpe(copies, volatility)
            case "sharpe-x-return":
                return SharpeTimesReturn(copies, volatility, ledger.panel.periods_per_year)
            case "news-aware":
                return NewsAware(ledger, volatility, self.news_weight)
            case "return":
                return plain_return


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
