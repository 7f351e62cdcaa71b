"""A market behind Stable-Baselines3's own vector contract."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from qtcore.arrays import Floats
from qtcore.envs.market import Market


class MarketVecEnv(VecEnv):
    """Rewards come in units of the market's volatility, so one set of defaults fits any market."""

    render_mode = None

    def __init__(self, market: Market) -> None:
        self.market = market
        self.random = np.random.default_rng()
        self._empty_infos: list[dict[str, Any]] = [{} for _ in range(market.copies)]
        super().__init__(market.copies, market.observer.space, market.action_space)

    def reset(self) -> Floats:
        if self._seeds[0] is not None:
            self.random = np.random.default_rng(self._seeds[0])
            self._reset_seeds()
        return self.market.reset(self.random)

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        market, infos = self.market, self._empty_infos
        rewards = (market.step(self.actions) / market.scaling.volatility).astype(np.float32)
        ended = market.ruined | market.timed_out
        if market.ended:
            infos, final = infos.copy(), market.observe()
            for copy in np.flatnonzero(ended):
                infos[copy] = {
                    "terminal_observation": final[copy],
                    "TimeLimit.truncated": market.timed_out[copy],
                }
            market.restart(ended, self.random)
        return market.observe(), rewards, ended, infos

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise NotImplementedError("The copies are one market, without attributes of their own.")

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        raise NotImplementedError("The copies are one market, without methods of their own.")

    def env_is_wrapped(self, wrapper_class: Any, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def close(self) -> None:
        """A market holds nothing but memory."""
