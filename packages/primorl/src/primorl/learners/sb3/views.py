"""The views of a policy that rates one ticker at a time, computed from its weights alone.

Its network is a few small layers, and importing torch takes many times as long as a decision.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from qtcore.arrays import Floats

CHUNK = 8_192  # decisions that go through the network at once
# The layers from observation to action. PPO and A2C have tanh between them and clip the action,
# while the algorithms that have an `actor` have ReLU between them and end in tanh.
_LAYER = re.compile(
    r"(mlp_extractor\.policy_net|action_net|actor\.latent_pi|actor\.mu)\.(\d+)\.bias"
)


class ViewNetwork:
    """The likeliest action of a shared policy without `channels`, given its state dictionary."""

    def __init__(self, weights: Mapping[str, Any]) -> None:
        found = [match for name in weights if (match := _LAYER.fullmatch(name))]
        found.sort(key=lambda match: (match[1] in ("action_net", "actor.mu"), int(match[2])))
        self._layers = [
            (np.asarray(weights[f"{part}.{number}.weight"]), np.asarray(weights[name])[:, None])
            for name, part, number in (match.group(0, 1, 2) for match in found)
        ]
        self._off_policy = any(name.startswith("actor.") for name in weights)

    @property
    def sizes(self) -> list[int]:
        """The number of inputs of each layer."""
        return [matrix.shape[1] for matrix, _ in self._layers]

    def __call__(self, inputs: Floats) -> Floats:
        """The action (..., 1) for the inputs (..., K), less the action where they all are 0."""
        rows = inputs.reshape(-1, inputs.shape[-1]).astype(np.float32, copy=False)
        parts = [self._act(rows[start : start + CHUNK]) for start in range(0, len(rows), CHUNK)]
        views = np.concatenate(parts) - self._act(0 * rows[:1])
        # Products of other shapes are rounded otherwise, but no input must give exactly no view.
        return np.where(rows.any(axis=1), views, 0).reshape(*inputs.shape[:-1], 1)

    def _act(self, rows: Floats) -> Floats:
        values = rows.T
        for matrix, bias in self._layers[:-1]:
            values = matrix @ values
            values += bias
            np.maximum(values, 0, out=values) if self._off_policy else np.tanh(values, out=values)
        matrix, bias = self._layers[-1]
        actions = (matrix @ values + bias)[0]
        return np.tanh(actions) if self._off_policy else actions.clip(-1, 1)
