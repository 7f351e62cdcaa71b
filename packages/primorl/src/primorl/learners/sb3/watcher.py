"""The callback that watches training. Its hooks are the only private names of Stable-Baselines3
that Primo uses, and its documentation asks for them."""

import copy
from collections.abc import Callable, Sequence

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy

from qtcore.arrays import Floats
from qtcore.errors import InputError


class Watcher(BaseCallback):
    """Keeps a point of the learning curve and a copy of the weights at each checkpoint.

    `width` steps of the algorithm count as one step of the curve.
    """

    def __init__(
        self,
        steps: int,
        checkpoints: int = 1,
        width: int = 1,
        action_names: Sequence[str] = (),
        on_progress: Callable[[float], object] | None = None,
    ) -> None:
        super().__init__()
        self.steps, self.width, self.on_progress = steps, width, on_progress
        self.due = self.interval = steps / checkpoints
        self.action_names, self.choices = action_names, np.zeros(len(action_names))
        self.rewards: list[float] = []
        self.points: list[dict[str, float]] = []
        self.weights: list[dict[str, torch.Tensor]] = []

    def _on_step(self) -> bool:
        self.note(self.locals["rewards"], self.locals["actions"])
        return True

    def _on_rollout_start(self) -> None:
        self.checkpoint_if_due()

    def _on_training_end(self) -> None:
        self.checkpoint()

    def note(self, rewards: Floats, actions: Floats) -> None:
        """Count a step, or a whole rollout."""
        self.rewards.append(rewards.mean())
        if self.choices.size:
            self.choices += np.bincount(actions.astype(int).ravel(), minlength=self.choices.size)

    def checkpoint_if_due(self) -> None:
        """To be called when the weights have just been updated."""
        if self.model.num_timesteps / self.width >= self.due:
            self.due += self.interval
            self.checkpoint()

    def checkpoint(self) -> None:
        refuse_diverged(self.model.policy)
        steps = self.model.num_timesteps // self.width
        point = {"steps": steps, "reward": float(np.mean(self.rewards))}
        for name, count in zip(self.action_names, self.choices, strict=True):
            point[f"share_{name}"] = count / self.choices.sum()
        self.rewards.clear()
        self.choices[:] = 0
        self.points.append(point)
        self.weights.append(copy.deepcopy(self.model.policy.state_dict()))
        for name, value in point.items():
            self.logger.record(f"primo/{name}", value)
        self.logger.dump(steps)
        if self.on_progress:
            self.on_progress(min(steps / self.steps, 1))


def refuse_diverged(policy: BasePolicy) -> None:
    """Its actions would be NaN, which reads as an agent that chose never to trade."""
    if not all(weights.isfinite().all() for weights in policy.parameters()):
        raise InputError(
            "The training diverged: its weights are no longer numbers. Lower learning_rate, and "
            "see that a reward of your own is always finite."
        )
