"""The QTMRL environment (arXiv 2508.20467), as rules on the one ledger."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal

import gymnasium
import numpy as np
from pydantic import Field

from qtcore.arrays import Flags, Floats
from qtcore.data.bars import Candles
from qtcore.data.indicators import qtmrl_indicators
from qtcore.envs.actions import ActionRule
from qtcore.envs.rewards import DifferentialSharpe, Reward, Step, plain_return
from qtcore.envs.rules import Rules
from qtcore.execution.kernel import ROUNDING
from qtcore.execution.ledger import Ledger

# With fractions, halving a holding would never end it. Below this share of the account it is sold.
REMNANT = 1e-3


@dataclass(frozen=True)
class BuyOrSell(ActionRule):
    """One bit for each ticker: 1 buys and 0 sells.

    A purchase spends `buy_share` of the cash at the decision, and a sale sells `sell_share` of the
    holding, rounded up to a lot. The paper's single integer, whose bit i is ticker i's, works too.
    """

    names: ClassVar = ("sell", "buy")

    buy_share: float
    sell_share: float

    def space(self, tickers: int) -> gymnasium.spaces.MultiBinary:
        return gymnasium.spaces.MultiBinary(tickers)

    def orders(self, actions: Any, ledger: Ledger, ready: Flags) -> Floats:
        accounts, shares = ledger.accounts, ledger.accounts.shares
        if actions.ndim == 1:
            # As Python's integers, which have a bit for any number of tickers.
            bits = np.arange(shares.shape[1], dtype=object)
            actions = actions.astype(object)[:, None] >> bits & 1
        if actions.shape != shares.shape:
            raise ValueError(f"Give one bit for each of {shares.shape[1]} ticker(s).")
        tradable = ready[accounts.row]
        price = np.where(tradable, ledger.last_price[accounts.row], np.inf)
        bought = self.buy_share * np.maximum(accounts.cash, 0)[:, None] / price
        sold = self.sell_share * shares
        if (lot := ledger.lots()) is None:
            sold = np.where(
                sold * ledger.last_price[accounts.row] < REMNANT * accounts.equity[:, None],
                shares,
                sold,
            )
        else:
            bought = np.floor(bought / lot + ROUNDING) * lot
            sold = np.ceil(sold / lot - ROUNDING) * lot
        return np.where(actions.astype(bool), bought, -sold * tradable)


class QTMRLRules(Rules):
    """The QTMRL environment, in which the agent buys or sells each ticker at every bar.

    Attributes
    ----------
    env
        Always "qtmrl".
    buy_share
        The share of the cash that one purchase spends.
    sell_share
        The share of a holding that one sale sells.
    reward
        "differential-sharpe", or "return" as in the paper. The agent has no action that does
        nothing, so one that is paid the return buys as readily as it sells when it has no edge.
    invalid_penalty
        This number, times the share of the tickers whose action could not be filled, is taken from
        the reward. Such an action is a sale without a holding, or a purchase without cash.
    """

    paper: ClassVar = {"fill": "close", "reward": "return"}
    default_algorithm: ClassVar = "a2c"

    env: Literal["qtmrl"] = "qtmrl"
    cash: float = Field(10_000, gt=0, le=1e13)
    window: int = Field(20, ge=1, le=1_000)
    buy_share: float = Field(0.2, gt=0, le=1)
    sell_share: float = Field(0.5, gt=0, le=1)
    reward: Literal["differential-sharpe", "return"] = "differential-sharpe"
    invalid_penalty: float = Field(1e-4, ge=0)

    def indicators(self, candles: Candles) -> dict[str, Floats]:
        return qtmrl_indicators(candles)

    @property
    def action_rule(self) -> ActionRule:
        return BuyOrSell(self.buy_share, self.sell_share)

    def make_reward(self, ledger: Ledger, volatility: float) -> Reward:
        sharpe = DifferentialSharpe(len(ledger.accounts.row), volatility)
        gain = plain_return if self.reward == "return" else sharpe
        return partial(_less_penalty, gain, self.invalid_penalty)


def _less_penalty(gain: Reward, penalty: float, step: Step) -> Floats:
    invalid = (step.ledger.accounts.traded == 0) & step.ready[step.rows]
    return gain(step) - penalty * invalid.mean(axis=1)
