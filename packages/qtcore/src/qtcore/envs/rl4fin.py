"""The RL4FIN environment (Paduraru, Patilea and Iordache, 2024), as rules on the one ledger."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal

import gymnasium
import numpy as np
from pydantic import Field

from qtcore.arrays import Flags, Floats
from qtcore.data.bars import Candles
from qtcore.data.indicators import rl4fin_indicators
from qtcore.envs.actions import ActionRule
from qtcore.envs.rewards import Reward, Step
from qtcore.envs.rules import Rules
from qtcore.errors import InputError
from qtcore.execution.ledger import Ledger

LONG, HOLD, SHORT = range(3)


@dataclass(frozen=True)
class LongHoldShort(ActionRule):
    """One ticker, all in: 0 goes long, 1 holds and 2 goes short.

    To hold is to be out of the market, or with `hold = "keep"` to make no trade. A position that
    is already on the chosen side is left as it is.
    """

    names: ClassVar = ("long", "hold", "short")

    hold: Literal["flat", "keep"]

    def space(self, tickers: int) -> gymnasium.spaces.Discrete[np.int64]:
        if tickers != 1:
            raise InputError("rl4fin trades one ticker. Name one, or set per_ticker = true.")
        return gymnasium.spaces.Discrete(3)

    def orders(self, actions: Any, ledger: Ledger, ready: Flags) -> Floats:
        shares, tradable = ledger.accounts.shares, ready[ledger.accounts.row]
        sides = np.array([1, 0 if self.hold == "flat" else np.nan, -1])
        side = sides[actions.reshape(shares.shape)]
        return ledger.orders_for(np.where(tradable & (side != np.sign(shares)), side, np.nan))


class RL4FINRules(Rules):
    """The RL4FIN environment, in which the agent goes long, holds or goes short in one ticker.

    The reward is the account's return.

    Attributes
    ----------
    env
        Always "rl4fin".
    hold
        With "flat", to hold is to leave the market. With "keep", it is to make no trade.
    hold_penalty
        Taken from the reward of each step that holds. The account never pays it.
    """

    paper: ClassVar = {"fill": "close"}
    single_ticker: ClassVar = True
    default_algorithm: ClassVar = "ddqn"

    env: Literal["rl4fin"] = "rl4fin"
    shorts: bool = True
    trim: bool = False
    episode_length: int | None = Field(200, ge=2)
    hold: Literal["flat", "keep"] = "flat"
    hold_penalty: float = Field(1e-3, ge=0)

    def indicators(self, candles: Candles) -> dict[str, Floats]:
        return rl4fin_indicators(candles)

    @property
    def action_rule(self) -> ActionRule:
        return LongHoldShort(self.hold)

    def make_reward(self, ledger: Ledger, volatility: float) -> Reward:
        return partial(_return_less_penalty, self.hold_penalty)


def _return_less_penalty(penalty: float, step: Step) -> Floats:
    return step.returns - penalty * (step.actions.ravel() == HOLD)
