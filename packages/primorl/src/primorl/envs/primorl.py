"""The PrimoRL environment of Botunac and others (2025), as rules on the one ledger."""

from typing import ClassVar, Literal

from pydantic import Field, field_validator

from primorl.envs.actions import ShareOrders, TargetWeights
from primorl.envs.rewards import REWARDS
from qtcore.envs.actions import ActionRule
from qtcore.envs.rewards import Reward
from qtcore.envs.rules import Rules
from qtcore.execution.ledger import Ledger


class PrimoRLRules(Rules):
    """One continuous action for each ticker, which is a target weight or an order for shares."""

    paper: ClassVar = {"fill": "close", "cost_bps": 0, "action": "shares"}

    env: Literal["primorl"] = "primorl"
    action: Literal["weights", "shares"] = "weights"
    hmax: int = Field(1_000, ge=1)
    reward: str = "differential-sharpe"
    news_weight: float = Field(0.1, ge=0)  # of the news-aware reward's bonus

    @field_validator("reward")
    @classmethod
    def _known_reward(cls, name: str) -> str:
        REWARDS[name]
        return name.lower()

    @property
    def action_rule(self) -> ActionRule:
        return ShareOrders(self.hmax) if self.action == "shares" else TargetWeights()

    def make_reward(self, ledger: Ledger, volatility: float) -> Reward:
        return REWARDS[self.reward](ledger, volatility, self)
