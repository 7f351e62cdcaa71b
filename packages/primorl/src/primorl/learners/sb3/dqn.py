"""RL4FIN's agents, as small extensions of Stable-Baselines3's DQN."""

from typing import Any

import numpy as np
from stable_baselines3 import DQN
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork
from torch import Tensor, nn


class Duelling(nn.Module):
    """Wang and others (2016): the first input is the state's value, and the rest advantages."""

    def forward(self, streams: Tensor) -> Tensor:
        value, advantages = streams[:, :1], streams[:, 1:]
        return value + advantages - advantages.mean(dim=1, keepdim=True)


class QPolicy(DQNPolicy):
    """With dropout before the last layer, and optionally a duelling head."""

    def __init__(self, *args: Any, dropout: float, duelling: bool, **options: Any) -> None:
        self.dropout, self.duelling = dropout, duelling
        super().__init__(*args, **options)

    def make_q_net(self) -> QNetwork:
        network = super().make_q_net()
        *body, last = network.q_net
        head = [last]
        if self.duelling:
            head = [nn.Linear(self.net_arch[-1], int(network.action_space.n) + 1), Duelling()]
        network.q_net = nn.Sequential(*body, nn.Dropout(self.dropout), *head)
        return network


class EpisodicDQN(DQN):
    """Epsilon falls in a straight line, and then by `exploration_decay` in every episode."""

    def __init__(
        self, policy: Any, env: Any, exploration_decay: float, steps: int, **options: Any
    ) -> None:
        super().__init__(policy, env, **options)
        falling, episodes = self.exploration_schedule, steps / env.market.episode_length

        def schedule(remaining: float) -> float:
            beyond = max(1 - remaining - self.exploration_fraction, 0)
            return falling(remaining) * exploration_decay ** (beyond * episodes)

        self.exploration_schedule = schedule

    def predict(self, observation: Any, *args: Any, deterministic: bool = False) -> Any:
        """Each copy explores on its own. In the base class they all do at once, or none does."""
        actions, state = self.policy.predict(observation, deterministic=True)
        if not deterministic:
            explores = np.random.random(actions.shape) < self.exploration_rate  # noqa: NPY002
            guesses = np.random.randint(self.q_net.action_space.n, size=actions.shape)  # noqa: NPY002
            actions = np.where(explores, guesses, actions)
        return actions, state


class DoubleTarget(nn.Module):
    """The target network's value of the action that the online network prefers, shaped (B, 1)."""

    def __init__(self, online: QNetwork, target: QNetwork) -> None:
        super().__init__()
        self.online, self.target = online, target

    def forward(self, observations: Tensor) -> Tensor:
        online = self.online
        training = online.training
        preferred = online.eval()(observations).argmax(dim=1, keepdim=True)
        online.train(training)
        return self.target(observations).gather(1, preferred)


class DoubleDQN(EpisodicDQN):
    """Van Hasselt and others (2016). DQN maximises over the target's values, here just one."""

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        target = self.q_net_target
        self.q_net_target = DoubleTarget(self.q_net, target)  # type: ignore[assignment]
        super().train(gradient_steps, batch_size)
        self.q_net_target = target
