"""RL4FIN's agents, as small extensions of Stable-Baselines3's DQN."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from stable_baselines3 import DQN
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork
from torch import Tensor, nn

LARGE_UPDATE = 10**8  # multiplications in the hidden layers' pass over one batch


class QuickDropout(nn.Dropout):
    """On a CPU, torch's draw for each unit takes longer than a layer's bfloat16 products."""

    def forward(self, units: Tensor) -> Tensor:
        if not (self.training and units.dtype == torch.bfloat16):
            return super().forward(units)
        bits = torch.empty(units.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[: units.numel()].view_as(units)
        kept = draws >= int(self.p * 2**16) - 2**15
        return units * kept.to(units.dtype).div_(1 - self.p)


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
        network.q_net = nn.Sequential(*body, QuickDropout(self.dropout), *head)
        return network


class EpisodicDQN(DQN):
    """Epsilon falls in a straight line, and then by `exploration_decay` in every episode.

    Updates as large as the paper's run on a GPU if there is one, and otherwise multiply in bfloat16
    if the processor can. The weights stay in float32.
    """

    def __init__(
        self, policy: Any, env: Any, exploration_decay: float, steps: int, **options: Any
    ) -> None:
        sizes = pairwise(options["policy_kwargs"]["net_arch"])
        large = options["batch_size"] * sum(map(math.prod, sizes)) >= LARGE_UPDATE
        options["device"] = "auto" if large else "cpu"
        super().__init__(policy, env, **options)
        abilities = torch.cpu.get_capabilities()
        native = bool(abilities.get("avx512_bf16") or abilities.get("amx_bf16"))
        self.halved = large and native and self.device.type == "cpu"
        falling, episodes = self.exploration_schedule, steps / env.market.episode_length

        def schedule(remaining: float) -> float:
            beyond = max(1 - remaining - self.exploration_fraction, 0)
            return falling(remaining) * exploration_decay ** (beyond * episodes)

        self.exploration_schedule = schedule

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        # A cache of the bfloat16 weights would outlive the optimiser's step.
        with torch.autocast("cpu", torch.bfloat16, self.halved, cache_enabled=False):
            super().train(gradient_steps, batch_size)

    def predict(self, observation: Any, *args: Any, deterministic: bool = False) -> Any:
        actions, state = self.policy.predict(observation, deterministic=True)
        return actions if deterministic else self.explored(actions), state

    def explored(self, actions: np.ndarray) -> np.ndarray:
        """Each copy explores on its own. In the base class they all do at once, or none does."""
        explores = np.random.random(actions.shape) < self.exploration_rate  # noqa: NPY002
        guesses = np.random.randint(self.q_net.action_space.n, size=actions.shape)  # noqa: NPY002
        return np.where(explores, guesses, actions)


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
