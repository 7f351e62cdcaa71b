"""The weights of an optimiser as one vector, which a single compiled loop updates."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch

from qtcore.arrays import Floats
from qtcore.compiling import vectorised


class Weight(NamedTuple):
    """A parameter's values and gradient, with its outputs on the last axis."""

    values: Floats
    gradient: Floats


class Weights:
    """The parameters of a torch optimiser, which is Adam or RMSprop, and its update.

    The parameters become views of `values`, so torch's modules follow every step.
    """

    def __init__(self, parameters: list[torch.Tensor]) -> None:
        sizes = [parameter.numel() for parameter in parameters]
        rows = np.zeros((5, sum(sizes)), np.float32)
        self.values, self.gradient, self.mean, self.mean_square, self.trained = rows
        self.steps = 0
        self.parts: dict[torch.Tensor, Weight] = {}
        blocks = np.split(rows, np.cumsum(sizes)[:-1], axis=1)
        for parameter, (values, gradient, *_, trained) in zip(parameters, blocks, strict=True):
            # Matrix products are quickest with a layer's inputs before its outputs.
            axes = (2, 3, 1, 0) if parameter.ndim == 4 else tuple(reversed(range(parameter.ndim)))
            turned = parameter.detach().numpy().transpose(axes)
            part = Weight(values.reshape(turned.shape), gradient.reshape(turned.shape))
            part.values[...], trained[:] = turned, parameter.requires_grad
            parameter.data = torch.from_numpy(part.values.transpose(np.argsort(axes)))
            self.parts[parameter] = part

    def __getitem__(self, parameter: torch.Tensor) -> Weight:
        return self.parts[parameter]

    def step(self, optimizer: torch.optim.Optimizer, rate: float, max_norm: float = np.inf) -> None:
        """What `optimizer` would do with the gradient, once that is clipped to `max_norm`."""
        options, self.steps = optimizer.param_groups[0], self.steps + 1
        if "betas" in options:
            memories = options["betas"]
            unbiased = tuple(1 / (1 - memory**self.steps) for memory in memories)
        else:  # RMSprop is Adam without momentum and without the correction for its start
            memories, unbiased = (0.0, options["alpha"]), (1.0, 1.0)
        penalties = float(options.get("l2", 0)), float(options.get("decay", 0))
        state = self.values, self.gradient, self.mean, self.mean_square, self.trained
        _adam(*state, (rate, max_norm, options["eps"], *memories, *unbiased, *penalties))

    def follow(self, online: "Weights", share: float) -> None:
        """Move a target network `share` of the way to the `online` one."""
        _follow(self.values, online.values, np.float32(share))


@contextmanager
def flattened(module: torch.nn.Module) -> Iterator[Weights]:
    """The module's weights as one vector. They get their usual layout back afterwards."""
    try:
        yield Weights(list(module.parameters()))
    finally:
        for parameter in module.parameters():
            parameter.data = parameter.data.clone(memory_format=torch.contiguous_format)


@vectorised
def _adam(
    values: Floats,
    gradient: Floats,
    mean: Floats,
    mean_square: Floats,
    trained: Floats,
    options: tuple[float, ...],
) -> None:
    rate, max_norm, epsilon, memory, square_memory, unbiased, square_unbiased, l2, decay = options
    single, squares = np.float32, np.float32(0)
    if max_norm < np.inf:
        for index in range(len(values)):
            squares += trained[index] * gradient[index] * gradient[index]
    clipping = single(min(max_norm / (np.sqrt(squares) + 1e-6), 1))
    for index in range(len(values)):
        step_size = single(rate) * trained[index]
        values[index] -= step_size * single(decay) * values[index]
        slope = clipping * gradient[index] + single(l2) * values[index]
        mean[index] += single(1 - memory) * (slope - mean[index])
        mean_square[index] += single(1 - square_memory) * (slope * slope - mean_square[index])
        size = np.sqrt(single(square_unbiased) * mean_square[index]) + single(epsilon)
        values[index] -= step_size * single(unbiased) * mean[index] / size


@vectorised
def _follow(target: Floats, online: Floats, share: np.float32) -> None:
    for index in range(len(target)):
        target[index] += share * (online[index] - target[index])
