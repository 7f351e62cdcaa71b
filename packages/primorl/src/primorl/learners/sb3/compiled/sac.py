"""Soft actor-critic (Haarnoja and others, 2018)."""

from typing import Any, ClassVar

import numpy as np
import torch

from primorl.learners.sb3.compiled.layers import Network
from primorl.learners.sb3.compiled.off_policy import OffPolicy, Recalled
from primorl.learners.sb3.compiled.on_policy import LOG_ROOT_TAU
from primorl.learners.sb3.compiled.weights import Weights
from qtcore.arrays import Floats
from qtcore.compiling import kernel

# Stable-Baselines3's bounds of the log deviation, and its guard against the log of zero.
LOWEST, HIGHEST, TINY = -20, 2, 1e-6


class SoftActorCritic(OffPolicy):
    """For an unshared `SACPolicy`."""

    parts: ClassVar = ("actor", "critic", "critic_target")

    def __init__(self, model: Any, actor: Weights, critic: Weights, target: Weights) -> None:
        super().__init__(model, actor, critic, target)
        self.trunk, self.mean, self.log_std = (
            Network.of([part], actor)
            for part in (model.actor.latent_pi, model.actor.mu, model.actor.log_std)
        )
        self.critics = [Network.of([part], critic) for part in model.critic.q_networks]
        self.targets = [Network.of([part], target) for part in model.critic_target.q_networks]
        self.temperature = Weights([model.log_ent_coef]) if model.ent_coef_optimizer else None

    def act(self, seen: Floats, noise: Floats) -> tuple[Floats, Floats]:
        """Actions and their log probabilities."""
        hidden = self.trunk.forward(seen)
        return _squash(self.mean.forward(hidden), self.log_std.forward(hidden), noise)

    def explore(self, seen: Floats) -> Floats:
        return self.act(seen, torch.randn(len(seen), *self.model.action_space.shape).numpy())[0]

    def update(self, batch: Recalled, rate: float) -> dict[str, Any]:
        """One step of the temperature, the critics, the actor and the targets, in that order."""
        model, (actor, critic, target) = self.model, self.weights
        seen, taken, rewards, following, discounts = batch
        count, (noise, next_noise) = len(seen), torch.randn(2, *taken.shape).numpy()
        next_actions, next_likelihoods = self.act(following, next_noise)
        actions, likelihoods = self.act(seen, noise)
        if self.temperature:
            temperature = np.exp(self.temperature.values[0])
            self.temperature.gradient[0] = -likelihoods.mean() - model.target_entropy
            self.temperature.step(model.ent_coef_optimizer, rate)
        else:
            temperature = np.float32(model.ent_coef)

        future = np.minimum(*_values(self.targets, following, next_actions))
        goal = rewards + discounts * (future - temperature * next_likelihoods)
        errors = np.subtract(_values(self.critics, seen, taken), goal)
        for network, own in zip(self.critics, errors, strict=True):
            network.backward(own / count)
        critic.step(model.critic.optimizer, rate)

        by_actions = np.zeros_like(actions)
        first_is_lower = np.less_equal(*_values(self.critics, seen, actions))
        for network, lower in zip(self.critics, (first_is_lower, ~first_is_lower), strict=True):
            sums = network.backward(lower / np.float32(-count), learn=False)
            by_actions += sums @ network.layers[0].weight[seen.shape[1] :].T
        heads, log_std = (self.mean, self.log_std), self.log_std.layers[0].outputs
        gradients = _through_squash(by_actions, actions, log_std, noise, temperature / count)
        parts = [
            head.layers[0].to_inputs(head.backward(own))
            for head, own in zip(heads, gradients, strict=True)
        ]
        self.trunk.backward(np.add(*parts))
        actor.step(model.actor.optimizer, rate)
        target.follow(critic, model.tau)
        return {"critic_loss": np.vdot(errors, errors) / (2 * count), "ent_coef": temperature}


def _values(critics: list[Network], seen: Floats, actions: Floats) -> list[Floats]:
    inputs = np.concatenate([seen, actions], axis=1)
    return [network.forward(inputs) for network in critics]


@kernel
def _squash(mean: Floats, log_std: Floats, noise: Floats) -> tuple[Floats, Floats]:
    actions, likelihoods = np.empty_like(mean), np.zeros((len(mean), 1), np.float32)
    for row, column in np.ndindex(mean.shape):
        bounded: Any = min(max(log_std[row, column], LOWEST), HIGHEST)
        draw = noise[row, column]
        action = np.float32(np.tanh(mean[row, column] + np.exp(bounded) * draw))
        likelihoods[row, 0] -= draw**2 / 2 + bounded + LOG_ROOT_TAU + np.log(1 - action**2 + TINY)
        actions[row, column] = action
    return actions, likelihoods


@kernel
def _through_squash(
    by_actions: Floats, actions: Floats, log_std: Floats, noise: Floats, by_likelihood: float
) -> tuple[Floats, Floats]:
    """The gradients by the mean and by the log deviation."""
    by_mean, by_log_std = np.empty_like(actions), np.zeros_like(actions)
    for place in np.ndindex(actions.shape):
        slope = 1 - actions[place] ** 2
        by_action = by_actions[place] + by_likelihood * 2 * actions[place] / (slope + TINY)
        by_mean[place] = slope * by_action
        if LOWEST <= log_std[place] <= HIGHEST:
            by_log_std[place] = by_mean[place] * np.exp(log_std[place]) * noise[place]
            by_log_std[place] -= by_likelihood
    return by_mean, by_log_std
