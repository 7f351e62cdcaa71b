"""From settings to Stable-Baselines3's algorithms and policies."""

from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import A2C, DDPG, PPO, SAC, TD3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.utils import ConstantSchedule, LinearSchedule

from primorl.policies import SharedActorCritic, SharedSAC, SharedTD3, TickerBlocks
from primorl.settings import AgentSettings, OnPolicySettings
from primorl.vec_env import MarketVecEnv

# Each algorithm, and its policy with shared weights.
CLASSES: dict[str, tuple[Any, type[BasePolicy]]] = {
    "ppo": (PPO, SharedActorCritic),
    "a2c": (A2C, SharedActorCritic),
    "sac": (SAC, SharedSAC),
    "td3": (TD3, SharedTD3),
    "ddpg": (DDPG, SharedTD3),
}
OUR_SETTINGS = set(AgentSettings.model_fields) - {"gamma"} | {"log_std_init"}


def make_algorithm(settings: AgentSettings, env: MarketVecEnv, seed: int) -> BaseAlgorithm:
    tickers = len(env.market.panel.tickers)
    policy, policy_options = _policy(settings, tickers)
    options = settings.model_dump(exclude=OUR_SETTINGS)
    if "exploration_noise" in options:
        spread = np.full(tickers, options.pop("exploration_noise"))
        options["action_noise"] = NormalActionNoise(np.zeros(tickers), spread)
    rate = settings.learning_rate
    return CLASSES[settings.algorithm][0](
        policy,
        env,
        learning_rate=LinearSchedule(rate, 0, 1) if settings.anneal else rate,
        policy_kwargs=policy_options,
        seed=seed,
        device="cpu",  # networks this small train slower on a GPU
        **options,
    )


def make_policy(
    settings: AgentSettings,
    observation_space: gymnasium.Space[Any],
    action_space: gymnasium.Space[Any],
    tickers: int,
) -> BasePolicy:
    """An untrained policy of the shape that `make_algorithm` trains."""
    policy, options = _policy(settings, tickers)
    return policy(observation_space, action_space, ConstantSchedule(0), **options)


def _policy(settings: AgentSettings, tickers: int) -> tuple[Any, dict[str, Any]]:
    algorithm, shared_policy = CLASSES[settings.algorithm]
    options: dict[str, Any] = {
        "net_arch": settings.hidden,
        "optimizer_class": torch.optim.AdamW,
        "optimizer_kwargs": {"fused": True, "eps": 1e-5, "weight_decay": settings.weight_decay},
    }
    if isinstance(settings, OnPolicySettings):
        options["log_std_init"] = settings.log_std_init
    if settings.algorithm == "ddpg":
        options["n_critics"] = 1
    if not settings.shared:
        return algorithm.policy_aliases["MlpPolicy"], options
    return shared_policy, options | {
        "features_extractor_class": TickerBlocks,
        "features_extractor_kwargs": {"tickers": tickers},
    }
