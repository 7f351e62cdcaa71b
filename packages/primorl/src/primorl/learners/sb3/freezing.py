"""Hold a policy's first layers still, so that fine-tuning keeps what they learned."""

from typing import Any

from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.dqn.policies import DQNPolicy
from torch import nn


def freeze(policy: BasePolicy, share: float) -> None:
    """Freeze the first `share` of each network's layers, rounded down, but never its output."""
    for parts in _networks(policy):
        layers = [
            layer
            for part in parts
            for layer in part.modules()
            if isinstance(layer, nn.Linear | nn.Conv2d)
        ]
        for layer in layers[: min(int(share * len(layers)), len(layers) - 1)]:
            layer.requires_grad_(False)


def _networks(policy: Any) -> list[list[nn.Module]]:
    """Each path from the observation to an output that is trained."""
    if isinstance(policy, DQNPolicy):
        return [[policy.q_net]]
    if isinstance(policy, ActorCriticPolicy):
        encoder, hidden = policy.features_extractor, policy.mlp_extractor
        return [
            [encoder, hidden.policy_net, policy.action_net],
            [encoder, hidden.value_net, policy.value_net],
        ]
    actor = [part for name, part in policy.actor.named_children() if name != "log_std"]
    critic = policy.critic
    return [actor, *([critic.features_extractor, network] for network in critic.q_networks)]
