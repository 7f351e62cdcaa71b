"""PPO (Schulman and others, 2017) and A2C (Mnih and others, 2016)."""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import PPO

from primorl.learners.sb3.compiled.convolutions import PASSES
from primorl.learners.sb3.compiled.layers import Network
from primorl.learners.sb3.compiled.weights import Weight, Weights, flattened
from primorl.learners.sb3.watcher import Watcher
from qtcore.arrays import Flags, Floats
from qtcore.compiling import kernel

LOG_ROOT_TAU = np.log(2 * np.pi) / 2
LOGGED = ("policy_gradient_loss", "value_loss", "entropy_loss", "approx_kl", "clip_fraction")


class Samples(NamedTuple):
    """What was done in a rollout, a row for each step of each copy, and how it turned out."""

    actions: Floats
    log_probabilities: Floats
    advantages: Floats
    returns: Floats


class Loss(NamedTuple):
    clip_range: float  # infinite for A2C, whose gradient is that of PPO's first update unclipped
    ent_coef: float
    vf_coef: float
    normalize_advantage: bool


class ActorCritic:
    """The passes of an `ActorCriticPolicy`. Without a `log_std`, its actions are bits."""

    def __init__(self, policy: Any, weights: Weights) -> None:
        hidden, encoder = policy.mlp_extractor, policy.features_extractor
        self.actor = Network.of([hidden.policy_net, policy.action_net], weights)
        self.critic = Network.of([hidden.value_net, policy.value_net], weights)
        passes = PASSES.get(type(encoder))
        self.encoder = passes(encoder, weights) if passes else None
        self.continuous, empty = isinstance(policy.action_space, spaces.Box), np.empty(0, "f4")
        self.log_std = weights[policy.log_std] if self.continuous else Weight(empty, empty)

    def features(self, observations: Floats) -> Floats:
        return self.encoder.forward(observations) if self.encoder else observations

    def value(self, observations: Floats) -> Floats:
        return self.critic.forward(self.features(observations)).mean(axis=1)

    def forward(self, observations: Floats) -> tuple[Floats, Floats]:
        features = self.features(observations)
        return self.actor.forward(features), self.critic.forward(features)

    def backward(self, *gradients: Floats) -> None:
        heads = self.actor, self.critic
        sums = [head.backward(own) for head, own in zip(heads, gradients, strict=True)]
        if self.encoder:
            parts = [head.layers[0].to_inputs(own) for head, own in zip(heads, sums, strict=True)]
            self.encoder.backward(np.add(*parts))


def learn_on_policy(model: Any, steps: int, watcher: Watcher) -> None:
    """What `model.learn` does, with the same random numbers."""
    clipped = isinstance(model, PPO)
    clip_range = float(model.clip_range(1)) if clipped else np.inf
    loss = Loss(clip_range, float(model.ent_coef), float(model.vf_coef), model.normalize_advantage)
    seen = model.env.reset()
    with flattened(model.policy) as weights:
        network = ActorCritic(model.policy, weights)
        while model.num_timesteps < steps:
            watcher.checkpoint_if_due()
            seen, observations, samples, outputs = _roll_out(model, network, seen, watcher)
            rate = model.lr_schedule(1 - model.num_timesteps / steps)
            count, totals = len(observations), np.zeros(len(LOGGED))
            epochs, size = (model.n_epochs, model.batch_size) if clipped else (1, count)
            for _ in range(epochs):
                order = np.random.permutation(count) if clipped else np.arange(count)  # noqa: NPY002
                for start in range(0, count, size):
                    rows = order[start : start + size]
                    if clipped:  # A2C's one batch has just been through the network
                        outputs = network.forward(observations.take(rows, axis=0))
                    network.backward(
                        *_gradients(*outputs, *network.log_std, rows, samples, loss, totals)
                    )
                    weights.step(model.policy.optimizer, rate, float(model.max_grad_norm))
            for name, total in zip(LOGGED, totals, strict=True):
                model.logger.record(f"train/{name}", total / (epochs * count))


def _roll_out(
    model: Any, network: ActorCritic, seen: Floats, watcher: Watcher
) -> tuple[Floats, Floats, Samples, tuple[Floats, Floats]]:
    """Gives what is seen next, what was seen, the samples, and the network's outputs for them."""
    env, steps, copies, log_std = model.env, model.n_steps, model.n_envs, network.log_std.values
    draw = torch.randn if network.continuous else torch.rand
    actions = draw(steps, copies, *env.action_space.shape).numpy()  # the noise, at first
    observations = np.empty((copies, steps, seen.shape[1]), np.float32)
    rewards, beyond = np.zeros((2, steps, copies), np.float32)
    ends = np.empty((steps, copies), bool)
    for step in range(steps):
        observations[:, step] = seen
        taken = _sample(network.actor.forward(network.features(seen)), log_std, actions[step])
        seen, rewards[step], ends[step], infos = env.step(taken)
        # An episode that only ran out of time would have gone on earning.
        for copy in ends[step].nonzero()[0].tolist():
            if infos[copy].get("TimeLimit.truncated"):
                beyond[step, copy] = network.value(infos[copy]["terminal_observation"][None])[0]
    model.num_timesteps += steps * copies
    watcher.note(rewards, actions)

    observations = observations.reshape(copies * steps, -1)
    actions = np.ascontiguousarray(actions.swapaxes(0, 1)).reshape(copies * steps, -1)
    last, outputs = network.value(seen), network.forward(observations)
    values = outputs[1].mean(axis=1)
    rewards += model.gamma * beyond
    advantages = _advantages(rewards, ends, values, last, model.gamma, model.gae_lambda)
    likelihoods = _log_probabilities(outputs[0], log_std, actions)
    samples = Samples(actions, likelihoods, advantages, advantages + values)
    return seen, observations, samples, outputs


@kernel
def _sample(outputs: Floats, log_std: Floats, noise: Floats) -> Floats:
    """Turn `noise` into actions in place, and give them as the market takes them."""
    taken = np.empty_like(noise)
    for row, column in np.ndindex(noise.shape):
        if len(log_std):
            deviation = np.exp(log_std[column % len(log_std)])
            noise[row, column] = outputs[row, column] + deviation * noise[row, column]
        else:
            noise[row, column] = noise[row, column] < 1 / (1 + np.exp(-outputs[row, column]))
        taken[row, column] = min(max(float(noise[row, column]), -1.0), 1.0)
    return taken


@kernel
def _advantages(
    rewards: Floats, ends: Flags, values: Floats, last: Floats, gamma: float, gae_lambda: float
) -> Floats:
    """Generalised advantage estimation, of rewards (steps, copies) and values copy by copy."""
    steps, copies = rewards.shape
    advantages = np.empty_like(values)
    for copy in range(copies):
        advantage, following = 0.0, last[copy]
        for step in range(steps - 1, -1, -1):
            row, discount = copy * steps + step, 0.0 if ends[step, copy] else gamma
            surprise = rewards[step, copy] + discount * following - values[row]
            advantage, following = surprise + discount * gae_lambda * advantage, values[row]
            advantages[row] = advantage
    return advantages


@kernel
def _log_probabilities(outputs: Floats, log_std: Floats, actions: Floats) -> Floats:
    sums, precision = np.zeros(len(actions)), np.exp(-2 * log_std)
    for column in range(actions.shape[1]):
        for row in range(len(actions)):
            output, action = outputs[row, column], actions[row, column]
            if len(log_std):
                own = min(column, len(log_std) - 1)
                sums[row] -= precision[own] * (action - output) ** 2 / 2 + log_std[own]
                sums[row] -= LOG_ROOT_TAU
            else:
                sums[row] += action * output - np.logaddexp(0, output)
    return sums


@kernel
def _gradients(
    outputs: Floats,
    values: Floats,
    log_std: Floats,
    log_std_gradient: Floats,
    rows: Any,
    samples: Samples,
    loss: Loss,
    totals: Floats,
) -> tuple[Floats, Floats]:
    """The loss's gradients by the actor's and the critic's outputs. Adds to LOGGED's `totals`."""
    count, actions, advantages = len(rows), samples.actions[rows], samples.advantages[rows]
    if loss.normalize_advantage and count > 1:
        advantages -= advantages.mean()
        advantages /= np.sqrt((advantages**2).sum() / (count - 1)) + 1e-8
    log_ratios = _log_probabilities(outputs, log_std, actions) - samples.log_probabilities[rows]
    by_outputs, by_values = np.empty_like(outputs), np.empty_like(values)
    precision, log_std_gradient[:] = np.exp(-2 * log_std), 0
    for row in range(count):
        ratio, advantage = np.exp(log_ratios[row]), advantages[row]
        gain = advantage * min(max(ratio, 1 - loss.clip_range), 1 + loss.clip_range)
        pull = 0.0 if gain < advantage * ratio else advantage * ratio
        error, entropy = -samples.returns[rows[row]], 0.0
        for column in range(values.shape[1]):
            error += values[row, column] / values.shape[1]
        for column in range(values.shape[1]):
            by_values[row, column] = 2 * loss.vf_coef * error / values.size
        for column in range(outputs.shape[1]):
            output, action = outputs[row, column], actions[row, column]
            if len(log_std):
                own = min(column, len(log_std) - 1)
                slope = precision[own] * (action - output)
                by_outputs[row, column] = -pull * slope / count
                by_log_std = pull * (slope * (action - output) - 1) + loss.ent_coef
                log_std_gradient[own] -= by_log_std / count
                entropy += log_std[own] + LOG_ROOT_TAU + 0.5
            else:
                chance = 1 / (1 + np.exp(-output))
                certainty = loss.ent_coef * output * chance * (1 - chance)
                by_outputs[row, column] = (certainty - pull * (action - chance)) / count
                entropy += np.logaddexp(0, output) - chance * output
        totals[0] -= min(gain, advantage * ratio)
        totals[1] += error**2
        totals[2] -= entropy
        totals[3] += ratio - 1 - log_ratios[row]
        totals[4] += abs(ratio - 1) > loss.clip_range
    return by_outputs, by_values
