"""DQN (Mnih and others, 2015), with the variants of `dqn.py`."""

from typing import Any, ClassVar

import numpy as np
import torch

from primorl.learners.sb3.compiled.layers import Network
from primorl.learners.sb3.compiled.off_policy import OffPolicy, Recalled
from primorl.learners.sb3.compiled.weights import Weights
from primorl.learners.sb3.dqn import DoubleDQN, Duelling
from qtcore.arrays import Floats, Integers


class QLearning(OffPolicy):
    parts: ClassVar = ("q_net", "q_net_target")

    def __init__(self, model: Any, online: Weights, target: Weights) -> None:
        super().__init__(model, online, target)
        self.online = Network.of([model.q_net.q_net], online)
        self.target = Network.of([model.q_net_target.q_net], target)
        self.body, self.head = Network(self.online.layers[:-1]), self.online.layers[-1]
        # A duelling head is linear, so it is one more matrix.
        outputs = torch.eye(len(self.head.bias))
        self.to_values = (Duelling()(outputs) if model.policy.duelling else outputs).numpy()
        self.calls = 0

    def explore(self, seen: Floats) -> Integers:
        return self.model.explored(self._preferred(seen))

    def stepped(self, remaining: float) -> None:
        model, (online, target) = self.model, self.weights
        self.calls += 1
        if self.calls % max(model.target_update_interval // model.n_envs, 1) == 0:
            target.follow(online, model.tau)
        model.exploration_rate = model.exploration_schedule(remaining)

    def update(self, batch: Recalled, rate: float) -> dict[str, Any]:
        model, rows, taken = self.model, np.arange(len(batch.seen)), batch.actions[:, 0]
        future = self.target.forward(batch.following) @ self.to_values
        double = isinstance(model, DoubleDQN)
        chosen = self._preferred(batch.following) if double else future.argmax(axis=1)
        goal = batch.rewards[:, 0] + batch.discounts[:, 0] * future[rows, chosen]

        hidden = self.body.forward(batch.seen)
        kept = torch.dropout(torch.ones(hidden.shape), model.policy.dropout, True).numpy()
        errors = (self.head.forward(hidden * kept) @ self.to_values)[rows, taken] - goal
        slopes = errors.clip(-1, 1)  # of the Huber loss
        gradient = slopes[:, None] / len(rows) * self.to_values.T[taken]
        self.head.backward(gradient, learn=True)
        self.body.backward(self.head.to_inputs(gradient) * kept)
        self.weights[0].step(model.policy.optimizer, rate, float(model.max_grad_norm))
        return {"loss": slopes @ (errors - slopes / 2) / len(rows)}

    def _preferred(self, seen: Floats) -> Integers:
        return (self.online.forward(seen) @ self.to_values).argmax(axis=1)
