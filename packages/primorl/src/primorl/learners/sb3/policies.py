"""Stable-Baselines3's policies with one set of weights for all tickers.

Each ticker's block of the observation goes through the same network and gives that ticker's
action. Values are the mean over tickers. So a larger universe gives more data, not more weights.
"""

from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy, ContinuousCritic
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.sac.policies import SACPolicy
from stable_baselines3.td3.policies import TD3Policy
from torch import Tensor, nn

from qtcore.arrays import Floats

ONE_ACTION = spaces.Box(-1, 1, (1,))


class MeanOverTickers(nn.Module):
    def forward(self, values: Tensor) -> Tensor:
        return values.mean(dim=1)


class SharedActorCritic(ActorCriticPolicy):
    """For PPO and A2C."""

    def __init__(
        self, seen: spaces.Space, actions: spaces.Space, lr_schedule: Schedule, **keys: Any
    ) -> None:
        super().__init__(seen, actions, lr_schedule, **keys)
        action = nn.Linear(self.mlp_extractor.latent_dim_pi, 1)
        self.init_weights(action, gain=0.01)
        self.action_net = nn.Sequential(action, nn.Flatten())
        self.value_net = nn.Sequential(self.value_net, MeanOverTickers())  # type: ignore[assignment]
        if isinstance(self.action_space, spaces.Box):
            self.log_std = nn.Parameter(torch.full((1,), float(self.log_std_init)))
        options: dict[str, Any] = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class(self.parameters(), **options)


class SharedCritic(ContinuousCritic):
    def forward(self, obs: Tensor, actions: Tensor) -> tuple[Tensor, ...]:
        blocks = self._with_actions(obs, actions)
        return tuple(network(blocks).mean(dim=1) for network in self.q_networks)

    def q1_forward(self, obs: Tensor, actions: Tensor) -> Tensor:
        return self.q_networks[0](self._with_actions(obs, actions)).mean(dim=1)

    def _with_actions(self, obs: Tensor, actions: Tensor) -> Tensor:
        return torch.cat([self.features_extractor(obs), actions.unsqueeze(2)], dim=2)


class SharedSAC(SACPolicy):
    def make_actor(self, features_extractor: BaseFeaturesExtractor | None = None) -> Any:
        self.actor_kwargs["action_space"] = ONE_ACTION
        actor: Any = super().make_actor(features_extractor)
        actor.mu = nn.Sequential(actor.mu, nn.Flatten())
        actor.log_std = nn.Sequential(actor.log_std, nn.Flatten())
        return actor

    def make_critic(self, features_extractor: BaseFeaturesExtractor | None = None) -> SharedCritic:
        return _shared_critic(self)


class SharedTD3(TD3Policy):
    """For TD3 and DDPG."""

    def make_actor(self, features_extractor: BaseFeaturesExtractor | None = None) -> Any:
        self.actor_kwargs["action_space"] = ONE_ACTION
        actor = super().make_actor(features_extractor)
        actor.mu.append(nn.Flatten())
        return actor

    def make_critic(self, features_extractor: BaseFeaturesExtractor | None = None) -> SharedCritic:
        return _shared_critic(self)


def _shared_critic(policy: SACPolicy | TD3Policy) -> SharedCritic:
    extractor = policy.make_features_extractor()
    options: dict[str, Any] = dict(policy.critic_kwargs)
    options |= {"features_extractor": extractor, "features_dim": extractor.features_dim}
    options["action_space"] = ONE_ACTION
    return SharedCritic(**options)


def likeliest_actions(policy: BasePolicy, observations: Floats) -> Any:
    """What `policy.predict` gives, without its checks, which take longer than a small network."""
    with torch.inference_mode():
        seen = torch.as_tensor(observations, dtype=torch.float32)
        if isinstance(policy, ActorCriticPolicy):
            actions = policy.get_distribution(seen).mode().numpy()
        else:
            actions = policy(seen, deterministic=True).numpy()
    return actions.clip(-1, 1) if isinstance(policy.action_space, spaces.Box) else actions
