"""Train a Stable-Baselines3 model by the quickest loop that fits its policy."""

from collections.abc import Callable
from typing import Any

import scipy.linalg  # noqa: F401 - loads the BLAS of the compiled loops, so that it is limited too
from gymnasium import spaces
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.sac.policies import SACPolicy
from threadpoolctl import threadpool_limits

from primorl.learners.sb3.compiled.convolutions import PASSES
from primorl.learners.sb3.compiled.on_policy import learn_on_policy
from primorl.learners.sb3.compiled.q_learning import QLearning
from primorl.learners.sb3.compiled.sac import SoftActorCritic
from primorl.learners.sb3.dqn import EpisodicDQN
from primorl.learners.sb3.watcher import Watcher, refuse_diverged


def learn(model: BaseAlgorithm, steps: int, watcher: Watcher) -> None:
    if loop := _compiled_loop(model):
        watcher.init_callback(model)
        with threadpool_limits(1, "blas"):
            loop(model, steps, watcher)
        watcher.checkpoint()
        return
    try:
        model.learn(steps, watcher, log_interval=None)  # type: ignore[arg-type]
    except RuntimeError:  # torch cannot sample a discrete action from NaN
        refuse_diverged(model.policy)
        raise
    model.policy.cpu()


def _compiled_loop(model: BaseAlgorithm) -> Callable[[Any, int, Watcher], None] | None:
    if isinstance(model, PPO | A2C):
        return None if isinstance(model.action_space, spaces.Discrete) else learn_on_policy
    if model.policy.features_extractor_class in PASSES:
        return None
    if isinstance(model, EpisodicDQN):
        return None if model.halved or model.device.type != "cpu" else QLearning.learn
    return SoftActorCritic.learn if type(model.policy) is SACPolicy else None
