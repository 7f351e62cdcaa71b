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

    def __init__(self, policy: Any, env: Any, exploration_decay: float, **options: Any) -> None:
        super().__init__(policy, env, **options)
        self.decay_per_step = exploration_decay ** (1 / env.market.episode_length)

    def _on_step(self) -> None:
        super()._on_step()
        steps_beyond = self.num_timesteps - self.exploration_fraction * self._total_timesteps
        self.exploration_rate *= self.decay_per_step ** max(steps_beyond, 0)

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
        self.target = target
        self.online = (online,)  # in a tuple, so that its weights do not count as the target's

    def forward(self, observations: Tensor) -> Tensor:
        online = self.online[0]
        training = online.training
        preferred = online.eval()(observations).argmax(dim=1, keepdim=True)
        online.train(training)
        return self.target(observations).gather(1, preferred)


class DoubleDQN(EpisodicDQN):
    """Van Hasselt and others (2016). DQN maximises over the target's values, here just one."""

    def _create_aliases(self) -> None:
        super()._create_aliases()
        self.q_net_target = DoubleTarget(self.q_net, self.q_net_target)  # type: ignore[assignment]
