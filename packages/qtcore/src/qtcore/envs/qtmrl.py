"""The QTMRL environment (arXiv 2508.20467), as rules on the one ledger."""

from functools import partial
from typing import Any, ClassVar, Literal

import gymnasium
import numpy as np
from pydantic import Field

from qtcore.arrays import Flags, Floats
from qtcore.data.bars import Candles
from qtcore.data.indicators import qtmrl_indicators
from qtcore.envs.rewards import DifferentialSharpe, Reward, Step, plain_return
from qtcore.envs.rules import Rules
from qtcore.execution.ledger import Ledger


class QTMRLRules(Rules):
    """One bit for each ticker: 1 buys and 0 sells.

    A purchase spends `buy_share` of the cash at the decision, and a sale sells `sell_share` of the
    holding, rounded up. The paper's single integer, whose bit i is ticker i's, works too. The
    `reward` is paid less `invalid_penalty` times the share of the tickers whose action came to
    nothing: a sale without a holding, or a purchase without the cash for a share.

    The paper rewards the return. With no way to stand still, an agent paid so buys as readily as it
    sells on a day without an edge, which adds risk and no return.
    """

    paper: ClassVar = {"fill": "close", "reward": "return"}
    action_names: ClassVar = ("sell", "buy")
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

    def action_space(self, tickers: int) -> gymnasium.spaces.MultiBinary:
        return gymnasium.spaces.MultiBinary(tickers)

    def orders(self, actions: Any, ledger: Ledger, ready: Flags) -> Floats:
        row, cash, shares = ledger.accounts[:3]
        if actions.ndim == 1:
            # As Python's integers, which have a bit for any number of tickers.
            actions = (
                actions.astype(object)[:, None] >> np.arange(shares.shape[1], dtype=object) & 1
            )
        if actions.shape != shares.shape:
            raise ValueError(f"Give one bit for each of {shares.shape[1]} ticker(s).")
        price = np.where(ready[row], ledger.last_price[row], np.inf)
        bought = np.floor(self.buy_share * cash[:, None] / price)
        sold = np.ceil(self.sell_share * shares) * ready[row]
        return np.where(actions.astype(bool), bought, -sold)

    def make_reward(self, ledger: Ledger, volatility: float) -> Reward:
        sharpe = DifferentialSharpe(len(ledger.accounts.row), volatility)
        gain = plain_return if self.reward == "return" else sharpe
        return partial(_less_penalty, gain, self.invalid_penalty)


def _less_penalty(gain: Reward, penalty: float, step: Step) -> Floats:
    invalid = (step.ledger.accounts.traded == 0) & step.ready[step.rows]
    return gain(step) - penalty * invalid.mean(axis=1)
