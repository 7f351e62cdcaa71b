"""The loop of the algorithms that learn from a memory of earlier steps."""

from abc import ABC, abstractmethod
from contextlib import ExitStack
from typing import Any, ClassVar, NamedTuple

import numpy as np

from primorl.learners.sb3.compiled.weights import Weights, flattened
from primorl.learners.sb3.watcher import Watcher
from qtcore.arrays import Floats


class Recalled(NamedTuple):
    """A batch of earlier steps. A discount is 0 where the episode truly ended."""

    seen: Floats
    actions: Any
    rewards: Floats
    following: Floats
    discounts: Floats


class OffPolicy(ABC):
    """The passes and the update of `model`, with the `weights` of each of its `parts`."""

    parts: ClassVar[tuple[str, ...]]

    def __init__(self, model: Any, *weights: Weights) -> None:
        self.model, self.weights = model, weights

    @abstractmethod
    def explore(self, seen: Floats) -> Any: ...

    @abstractmethod
    def update(self, batch: Recalled, rate: float) -> dict[str, Any]:
        """Take one step of the gradient, and give the figures to log."""

    def stepped(self, remaining: float) -> None:  # noqa: B027
        """Told of each step of the copies, and of the share of the training that is left."""

    @classmethod
    def learn(cls, model: Any, steps: int, watcher: Watcher) -> None:
        """What `model.learn` does, with the same random numbers."""
        seen = model.env.reset()
        with ExitStack() as stack:
            weights = [stack.enter_context(flattened(getattr(model, part))) for part in cls.parts]
            learner = cls(model, *weights)
            while model.num_timesteps < steps:
                watcher.checkpoint_if_due()
                for _ in range(model.train_freq.frequency):
                    seen = learner._remember_a_step(seen, watcher)
                    learner.stepped(remaining := 1 - model.num_timesteps / steps)
                for _ in range(
                    model.gradient_steps * (model.num_timesteps > model.learning_starts)
                ):
                    figures = learner.update(learner._recall(), model.lr_schedule(remaining))
                    for name, value in figures.items():
                        model.logger.record(f"train/{name}", float(value))

    def _remember_a_step(self, seen: Floats, watcher: Watcher) -> Floats:
        model = self.model
        if model.num_timesteps < model.learning_starts:
            actions = np.array([model.action_space.sample() for _ in seen])
        else:
            actions = self.explore(seen)
        following, rewards, ends, infos = model.env.step(actions)
        final = following.copy()
        for copy in ends.nonzero()[0]:
            final[copy] = infos[copy]["terminal_observation"]
        model.replay_buffer.add(seen, final, actions, rewards, ends, infos)
        model.num_timesteps += len(seen)
        watcher.note(rewards, actions)
        return following

    def _recall(self) -> Recalled:
        batch = self.model.replay_buffer.sample(self.model.batch_size)
        parts = batch.observations, batch.actions, batch.rewards, batch.next_observations
        discounts = self.model.gamma * (1 - batch.dones.numpy())
        return Recalled._make([*(part.numpy() for part in parts), discounts])
