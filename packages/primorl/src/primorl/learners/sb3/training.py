"""The one training loop: Stable-Baselines3's, watched from a callback."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger, TensorBoardOutputFormat

from primorl.learner import Training
from primorl.learners.networks import small_network_mode
from primorl.learners.sb3.agent import Agent
from primorl.learners.sb3.algorithms import make_algorithm
from primorl.learners.sb3.freezing import freeze
from primorl.learners.sb3.settings import AgentSettings
from primorl.learners.sb3.vec_env import MarketVecEnv
from qtcore.data.panel import Panel
from qtcore.envs.market import Market
from qtcore.envs.rewards import Reward
from qtcore.envs.rules import Rules
from qtcore.errors import InputError
from qtcore.evaluation.metrics import backtested_sharpe
from qtcore.pickling import fresh_copy

CHECKPOINTS = 20


class Trained(NamedTuple):
    """An agent and its learning curve.

    The curve has `steps`, the mean `reward` since the point before in units of the market's
    volatility, the `share_` of each discrete action, and the `validation_sharpe` and
    `monitored_sharpe` if there were such periods.
    """

    agent: Agent
    curve: pd.DataFrame


def train(
    panel: Panel,
    rules: Rules,
    settings: AgentSettings,
    seed: int = 0,
    *,
    validation: Panel | None = None,
    reward: Reward | None = None,
) -> Trained:
    """Train one of Stable-Baselines3's agents, outside a study.

    Parameters
    ----------
    panel
        The training period.
    rules, settings
        From `market_rules` and `agent_settings`.
    seed
        The same seed gives the same agent.
    validation
        A later period. The checkpoint with the best Sharpe ratio there is kept.
    reward
        Your own, in place of the environment's.

    Returns
    -------
    The agent and its learning curve.
    """
    agent = train_agent(
        Training(panel, rules, fresh_copy(reward)), settings, seed, validation=validation
    )
    return Trained(agent, pd.DataFrame(agent.curve))


def train_agent(
    training: Training,
    settings: AgentSettings,
    seed: int,
    *,
    validation: Panel | None = None,
    monitor: Panel | None = None,
    start_from: Agent | None = None,
    frozen: float = 0,
) -> Agent:
    """Train an agent. `monitor` is back-tested for the curve alone.

    Training goes on from the weights of `start_from`, with the share `frozen` of its layers held
    still.
    """
    panel, rules, logs = training.panel, training.rules, training.logs
    market = Market(panel, rules, copies=settings.copies, reward=training.reward)
    logger = Logger(None, [TensorBoardOutputFormat(str(logs))] if logs else [])
    with small_network_mode():
        model = make_algorithm(settings, MarketVecEnv(market), seed)
        model.set_logger(logger)
        if start_from:
            model.policy.load_state_dict(start_from.policy.state_dict())
            freeze(model.policy, frozen)
        agent = Agent(model.policy, settings, rules, market.scaling, panel.tickers)
        watcher = _Watcher(agent, validation, monitor, training.on_progress)
        try:
            model.learn(settings.steps, watcher, log_interval=None)  # type: ignore[arg-type]
        except RuntimeError:  # torch cannot sample a discrete action from NaN
            _refuse_diverged(agent)
            raise
    logger.close()
    if watcher.best_weights:
        model.policy.load_state_dict(watcher.best_weights)
    model.policy.set_training_mode(False)
    return replace(agent, curve=pd.DataFrame(watcher.curve))


class _Watcher(BaseCallback):
    """Draws the learning curve, and remembers the weights that did best on validation."""

    def __init__(
        self,
        agent: Agent,
        validation: Panel | None,
        monitor: Panel | None,
        on_progress: Callable[[float], object] | None,
    ) -> None:
        super().__init__()
        self.agent, self.on_progress = agent, on_progress
        self.validation, self.monitor = validation, monitor
        self.choices = np.zeros(len(agent.rules.action_names))
        self.curve: list[dict[str, float]] = []
        self.rewards: list[float] = []
        self.due = agent.settings.steps / CHECKPOINTS
        self.best_sharpe = -np.inf
        self.best_weights: dict[str, torch.Tensor] = {}

    def _on_training_start(self) -> None:
        if self.monitor is not None:
            self.model.policy.set_training_mode(False)
            sharpe = validation_sharpe(self.agent, self.monitor)
            self.curve.append({"steps": 0, "reward": np.nan, "monitored_sharpe": sharpe})

    def _on_step(self) -> bool:
        self.rewards.append(self.locals["rewards"].mean())
        if self.choices.size:
            chosen = self.locals["actions"].astype(int).ravel()
            self.choices += np.bincount(chosen, minlength=self.choices.size)
        return True

    def _on_rollout_start(self) -> None:
        # The weights have just been updated, and the model is out of training mode.
        if self.num_timesteps >= self.due:
            self.due += self.agent.settings.steps / CHECKPOINTS
            self._checkpoint()

    def _on_training_end(self) -> None:
        self.model.policy.set_training_mode(False)
        self._checkpoint()

    def _checkpoint(self) -> None:
        _refuse_diverged(self.agent)
        point = {"steps": self.num_timesteps, "reward": float(np.mean(self.rewards))}
        for name, count in zip(self.agent.rules.action_names, self.choices, strict=True):
            point[f"share_{name}"] = count / self.choices.sum()
        self.rewards.clear()
        self.choices[:] = 0
        if self.monitor is not None:
            point["monitored_sharpe"] = validation_sharpe(self.agent, self.monitor)
        if self.validation is not None:
            point["validation_sharpe"] = sharpe = validation_sharpe(self.agent, self.validation)
            if sharpe >= self.best_sharpe:
                self.best_sharpe = sharpe
                self.best_weights = copy.deepcopy(self.model.policy.state_dict())
        self.curve.append(point)
        for name, value in point.items():
            self.logger.record(f"primo/{name}", value)
        self.logger.dump(self.num_timesteps)
        if self.on_progress:
            self.on_progress(min(self.num_timesteps / self.agent.settings.steps, 1))


def _refuse_diverged(agent: Agent) -> None:
    """Its actions would be NaN, which reads as an agent that chose never to trade."""
    if not all(weights.isfinite().all() for weights in agent.policy.parameters()):
        raise InputError(
            f"The training of {agent.settings.algorithm} diverged: its weights are no longer "
            "numbers. Lower learning_rate, and see that a reward of your own is always finite."
        )


def validation_sharpe(agent: Agent, panel: Panel) -> float:
    return backtested_sharpe(panel, agent.rules, agent.trader(panel))
