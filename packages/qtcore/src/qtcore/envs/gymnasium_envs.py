"""A market behind Gymnasium's two contracts, for any RL library."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from qtcore.arrays import Flags, Floats
from qtcore.envs.market import Market


class TradingEnv(gymnasium.Env[Floats, Any]):
    """One account in a market: the batch of one.

    The market's rules define the actions and the reward, and `Observer` the observation. An
    episode starts with cash alone. It terminates if the account is ruined, and is truncated at
    the period's last close or after `episode_length` steps. `info` has the `equity` at the close
    of the bar just traded.
    """

    def __init__(self, market: Market) -> None:
        self.market = market
        self.observation_space = market.observer.space
        self.action_space = market.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        return self.market.reset(self.np_random)[0], {}

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        market = self.market
        reward = market.step(np.asarray(action)[None]).item()
        info = {"equity": market.ledger.accounts.equity.item()}
        return market.observe()[0], reward, market.ruined.item(), market.timed_out.item(), info


class TradingVectorEnv(VectorEnv[Floats, Any, Any]):
    """All of a market's accounts, stepped at once. An episode that ends restarts in that step."""

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012

    def __init__(self, market: Market) -> None:
        self.market, self.num_envs = market, market.copies
        self.single_observation_space = market.observer.space
        self.single_action_space = market.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        return self.market.reset(self.np_random), {}

    def step(self, actions: Any) -> tuple[Floats, Floats, Flags, Flags, dict[str, Any]]:
        market = self.market
        rewards = market.step(np.asarray(actions))
        terminated, truncated = market.ruined.copy(), market.timed_out.copy()
        info: dict[str, Any] = {}
        if market.ended:
            ended = terminated | truncated
            info = {"final_obs": market.observe(), "_final_obs": ended}
            info |= {"final_info": {}, "_final_info": ended}
            market.restart(ended, self.np_random)
        return market.observe(), rewards, terminated, truncated, info
