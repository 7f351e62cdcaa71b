"""A market behind Stable-Baselines3's own vector contract."""

from typing import Any

import numpy as np
from gymnasium import Space
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from qtcore.arrays import Floats
from qtcore.envs.market import Market


class BatchVecEnv(VecEnv):
    """Copies that are stepped as one array, and are no environments of their own."""

    render_mode = None

    def __init__(self, copies: int, observations: Space[Any], actions: Space[Any]) -> None:
        self.random = np.random.default_rng()
        self.no_infos: list[dict[str, Any]] = [{} for _ in range(copies)]
        super().__init__(copies, observations, actions)

    def seed(self, seed: int | None = None) -> list[int | None]:
        self.random = np.random.default_rng(seed)
        return [seed] * self.num_envs

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name)] * self._count(indices)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise NotImplementedError("The copies are one market, without attributes of their own.")

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        raise NotImplementedError("The copies are one market, without methods of their own.")

    def env_is_wrapped(self, wrapper_class: Any, indices: VecEnvIndices = None) -> list[bool]:
        return [False] * self._count(indices)

    def close(self) -> None:
        """A market holds nothing but memory."""

    def _count(self, indices: VecEnvIndices) -> int:
        if indices is None:
            return self.num_envs
        return 1 if isinstance(indices, int) else len(list(indices))


class MarketVecEnv(BatchVecEnv):
    """All the accounts of a market as a Stable-Baselines3 `VecEnv`.

    Rewards are divided by the market's volatility, so that one set of defaults fits any market.

    Parameters
    ----------
    market
        The result of `make_market`.
    """

    def __init__(self, market: Market) -> None:
        self.market = market
        super().__init__(market.copies, market.observer.space, market.action_space)

    def reset(self) -> Floats:
        """Start an episode in every account.

        Returns
        -------
        ndarray
            The first observations.
        """
        return self.market.reset(self.random)

    def step_wait(self) -> VecEnvStepReturn:
        """Trade the actions that were given, and restart the episodes that end.

        Returns
        -------
        tuple
            The observations, the rewards, which episodes ended, and a dictionary for each account.
        """
        market, infos = self.market, self.no_infos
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
