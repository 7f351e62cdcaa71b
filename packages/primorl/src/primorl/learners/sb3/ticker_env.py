"""The market as each ticker meets it, with each action credited its own profit.

One reward for the account buries a ticker's signal under the noise of all the others, and random
actions that are really traded cost more than a weak edge earns. So here an action is only a view
of one ticker, which is paid for as a position but not traded. The trading rule turns views into
trades afterwards, at the pace that the costs allow.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from primorl.edges.inputs import Input, Reader
from primorl.edges.risk import outcomes
from primorl.learners.sb3.policies import ONE_ACTION
from primorl.learners.sb3.vec_env import BatchVecEnv
from qtcore.arrays import Floats

OUTLIER = 4  # standard deviations, at which a return stops counting for more
TYPICAL_ACTION = 0.35  # the size that the risk aversion is set to give, well within the range
MIN_CORRELATION = 0.005


def input_space(inputs: Sequence[Input]) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, (len(inputs),), np.float32)


class Decisions(NamedTuple):
    """Every decision of a period, ticker after ticker."""

    seen: Floats  # (D, K)
    returns: Floats  # (D,) over the ticker's volatility, less their mean

    @classmethod
    def of(cls, reader: Reader, inputs: Sequence[Input]) -> Self:
        returns, traded = outcomes(reader.panel), reader.traded.T
        if len(traded) > 1 and all(one.scope != "market" for one in inputs):
            returns = returns - reader.risk.market(returns)  # only noise, to these inputs
        scaled = (returns / reader.risk.volatility).clip(-OUTLIER, OUTLIER).T[traded]
        return cls(reader.read(inputs).swapaxes(0, 1)[traded], scaled - scaled.mean())

    def slope(self, views: Floats) -> float:
        """The return that comes with each unit of `views` (D,)."""
        return float(np.mean(views * self.returns) / (np.mean(views**2) + 1e-12))


class TickerVecEnv(BatchVecEnv):
    """`copies` agents, spread over the decisions, that each walk on through them.

    The reward is the position's return less its risk, the two terms of the differential Sharpe
    ratio.
    """

    def __init__(self, reader: Reader, inputs: Sequence[Input], copies: int) -> None:
        super().__init__(copies, input_space(inputs), ONE_ACTION)
        self.decisions = seen, returns = Decisions.of(reader, inputs)
        fitted = seen @ np.linalg.lstsq(seen.T @ seen, seen.T @ returns, 1e-5)[0]
        self.risk_aversion = max(float(fitted.std()), MIN_CORRELATION) / TYPICAL_ACTION
        self.never = np.zeros(copies, bool)

    def reset(self) -> Floats:
        count = len(self.decisions.returns)
        spread = np.arange(self.num_envs) * count // self.num_envs
        self.places = (spread + self.random.integers(count)) % count
        return self.decisions.seen[self.places]

    def step_wait(self) -> VecEnvStepReturn:
        seen, returns = self.decisions
        positions = self.actions[:, 0]
        rewards = positions * (returns[self.places] - self.risk_aversion / 2 * positions)
        self.places = (self.places + 1) % len(returns)
        return seen[self.places], rewards, self.never, self.no_infos
