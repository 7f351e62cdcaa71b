"""From settings to Stable-Baselines3's algorithms and policies."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from stable_baselines3 import A2C, DDPG, PPO, SAC, TD3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.utils import ConstantSchedule, LinearSchedule
from stable_baselines3.common.vec_env import VecEnv

from primorl.edges.inputs import Input
from primorl.learners.sb3.dqn import DoubleDQN, EpisodicDQN, QPolicy
from primorl.learners.sb3.encoders import GridConvolution, TickerBlocks, TimeConvolution
from primorl.learners.sb3.policies import SharedActorCritic, SharedSAC, SharedTD3
from primorl.learners.sb3.settings import AgentSettings, DQNSettings, OnPolicySettings
from primorl.learners.sb3.ticker_env import input_space
from qtcore.envs.observations import observation_space
from qtcore.envs.rules import Rules

# Each algorithm, and our policy for it.
CLASSES: dict[str, tuple[Any, type[BasePolicy]]] = {
    "ppo": (PPO, SharedActorCritic),
    "a2c": (A2C, SharedActorCritic),
    "sac": (SAC, SharedSAC),
    "td3": (TD3, SharedTD3),
    "ddpg": (DDPG, SharedTD3),
    "dqn": (EpisodicDQN, QPolicy),
    "ddqn": (DoubleDQN, QPolicy),
    "dueling-ddqn": (DoubleDQN, QPolicy),
}
MIN_UPDATES_TO_ANNEAL = 8
OUR_SETTINGS = set(AgentSettings.model_fields) - {"gamma"} | {"seeds", "log_std_init", "dropout"}


def make_algorithm(
    settings: AgentSettings, env: VecEnv, seed: int, tickers: int, window: int
) -> BaseAlgorithm:
    policy, policy_options = _policy(settings, tickers, window)
    options = settings.model_dump(exclude=OUR_SETTINGS)
    if "exploration_noise" in options:
        deviation = np.full(tickers, options.pop("exploration_noise"))
        options["action_noise"] = NormalActionNoise(np.zeros(tickers), deviation)
    if isinstance(settings, DQNSettings):
        options["steps"] = settings.steps
    if "learning_starts" in options:
        options["learning_starts"] = min(options["learning_starts"], settings.steps // 4)
    # The last update of an annealed run is at a rate of 0, and a short run has none to spare.
    updates = settings.steps / (settings.copies * options.get("n_steps", 1))
    rate, anneal = settings.learning_rate, settings.anneal and updates >= MIN_UPDATES_TO_ANNEAL
    return CLASSES[settings.algorithm][0](
        policy,
        env,
        learning_rate=LinearSchedule(rate, 0, 1) if anneal else rate,
        policy_kwargs=policy_options,
        seed=seed,
        device="cpu",  # networks this small train slower on a GPU
        **options,
    )


def make_policy(
    settings: AgentSettings, rules: Rules, tickers: int, columns: int, inputs: Sequence[Input] = ()
) -> BasePolicy:
    """A policy of the shape that `make_algorithm` trains, for acting with saved weights.

    With `inputs`, it is one that sees those of a single ticker.
    """
    tickers = 1 if inputs else tickers
    policy, options = _policy(settings, tickers, rules.window)
    # A real optimiser would import torch's compiler, which takes longer than a back-test.
    options["optimizer_class"] = lambda *_, **__: None
    seen = input_space(inputs) if inputs else observation_space(tickers, rules.window, columns)
    return policy(seen, rules.action_rule.space(tickers), ConstantSchedule(0), **options)


def _policy(settings: AgentSettings, tickers: int, window: int) -> tuple[Any, dict[str, Any]]:
    algorithm, policy = CLASSES[settings.algorithm]
    options: dict[str, Any] = {
        "net_arch": settings.hidden,
        "optimizer_kwargs": {"l2": settings.l2, "weight_decay": settings.weight_decay},
        "optimizer_class": _adam,
    }
    if isinstance(settings, OnPolicySettings):
        options["log_std_init"] = settings.log_std_init
    if settings.algorithm == "ddpg":
        options["n_critics"] = 1
    if isinstance(settings, DQNSettings):
        options |= {"dropout": settings.dropout, "duelling": settings.algorithm == "dueling-ddqn"}
    elif not settings.shared:
        policy = algorithm.policy_aliases["MlpPolicy"]

    if settings.channels:
        shape = {"tickers": tickers, "window": window, "channels": settings.channels}
        encoder = TimeConvolution if settings.shared else GridConvolution
        options |= {"features_extractor_class": encoder, "features_extractor_kwargs": shape}
    elif settings.shared:
        shape = {"tickers": tickers}
        options |= {"features_extractor_class": TickerBlocks, "features_extractor_kwargs": shape}
    return policy, options


def _adam(
    parameters: Iterable[torch.Tensor], l2: float, weight_decay: float, **options: Any
) -> torch.optim.Adam:
    """Adam with an L2 penalty in the loss and decoupled weight decay. Torch's has one or other."""
    optimizer = torch.optim.Adam(
        parameters,
        **options,
        eps=1e-5,
        fused=True,
        weight_decay=l2 or weight_decay,
        decoupled_weight_decay=not l2,
    )

    def decay(*_: object) -> None:
        for group in optimizer.param_groups:
            for weights in group["params"]:
                if weights.grad is not None:
                    weights.detach().mul_(1 - group["lr"] * weight_decay)

    optimizer.param_groups[0] |= {"l2": l2, "decay": weight_decay}  # for the compiled update
    if l2 and weight_decay:
        optimizer.register_step_pre_hook(decay)
    return optimizer
