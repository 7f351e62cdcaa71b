"""The forward and backward passes of a policy's layers, on NumPy arrays."""

from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

import numpy as np
from torch import nn

from primorl.learners.sb3.compiled.weights import Weights
from primorl.learners.sb3.encoders import GridConvolution
from qtcore.arrays import Floats
from qtcore.compiling import vectorised
from qtcore.envs.observations import ACCOUNT_FIELDS

LINEAR, RELU, TANH = range(3)
ACTIVATIONS = {nn.ReLU: RELU, nn.Tanh: TANH}


class Dense:
    """A linear layer and its activation. It keeps its last input and output for `backward`."""

    def __init__(self, layer: Any, activation: int, weights: Weights) -> None:
        self.weight, self.weight_gradient = weights[layer.weight]
        self.bias, self.bias_gradient = weights[layer.bias]
        self.activation = activation

    def forward(self, inputs: Floats) -> Floats:
        outputs = _affine(inputs, self.weight, self.bias, self.activation == RELU)
        if self.activation == TANH:
            np.tanh(outputs, outputs)
        self.inputs, self.outputs = inputs, outputs
        return outputs

    def backward(self, gradient: Floats, learn: bool) -> None:
        """Take the outputs' gradient through the activation in place, and on to the weights."""
        _through_activation(gradient, self.outputs, self.activation, self.bias_gradient)
        if learn:
            np.dot(self.inputs.T, gradient, self.weight_gradient)

    def to_inputs(self, gradient: Floats) -> Floats:
        return gradient.dot(self.weight.T)


class Convolution(Dense):
    """A padded 3 x 3 convolution over `grid`, on a row of channels for each of its cells."""

    def __init__(self, layer: Any, weights: Weights, grid: tuple[int, int]) -> None:
        super().__init__(layer, RELU, weights)
        # On a grid of one row, the kernel's other rows meet only the padding.
        self.grid, used = grid, slice(None) if grid[0] > 1 else 1
        self.weight, self.weight_gradient = (
            whole[used].reshape(-1, len(self.bias)) for whole in (self.weight, self.weight_gradient)
        )

    def forward(self, inputs: Floats) -> Floats:
        self.channels = inputs.shape[1]
        patches = np.zeros((len(inputs), len(self.weight)), np.float32)
        _exchange(inputs, patches, self.grid, True)
        return super().forward(patches)

    def to_inputs(self, gradient: Floats) -> Floats:
        cells = np.zeros((len(gradient), self.channels), np.float32)
        _exchange(cells, super().to_inputs(gradient), self.grid, False)
        return cells


class Network:
    """Layers in a row. Inputs that are wider than the first layer are a block for each ticker."""

    def __init__(self, layers: list[Dense]) -> None:
        self.layers = layers

    @classmethod
    def of(cls, modules: Iterable[nn.Module], weights: Weights) -> "Network":
        leaves = [leaf for module in modules for leaf in module.modules()]
        return cls(
            [
                Dense(leaf, ACTIVATIONS.get(type(following), LINEAR), weights)  # type: ignore[arg-type]
                for leaf, following in zip_longest(leaves, leaves[1:])
                if isinstance(leaf, nn.Linear)
            ]
        )

    def forward(self, inputs: Floats, width: int = 0) -> Floats:
        values = inputs.reshape(-1, width or len(self.layers[0].weight))
        for layer in self.layers:
            values = layer.forward(values)
        return values.reshape(len(inputs), -1)

    def backward(self, gradient: Floats, learn: bool = True) -> Floats:
        """From the gradient of the last outputs, give that of the first layer's sums."""
        gradient = gradient.reshape(self.layers[-1].outputs.shape)
        for layer in self.layers[:0:-1]:
            layer.backward(gradient, learn)
            gradient = layer.to_inputs(gradient)
        self.layers[0].backward(gradient, learn)
        return gradient


class Grid:
    """The passes of a `GridConvolution`."""

    def __init__(self, encoder: GridConvolution, weights: Weights) -> None:
        self.grid, layers = (encoder.tickers, encoder.window), encoder.layers[::2]
        self.network = Network([Convolution(layer, weights, self.grid) for layer in layers])

    def forward(self, observations: Floats) -> Floats:
        count, (tickers, window) = len(observations), self.grid
        blocks = observations.reshape(count, tickers, -1)
        cells = np.ascontiguousarray(blocks[..., :-ACCOUNT_FIELDS])
        outputs = self.network.forward(cells, cells.shape[2] // window)
        by_channel = outputs.reshape(count, tickers * window, -1).swapaxes(1, 2)
        parts = by_channel.reshape(count, -1), blocks[..., -ACCOUNT_FIELDS:].reshape(count, -1)
        return np.concatenate(parts, axis=1)

    def backward(self, gradient: Floats) -> None:
        count, (tickers, window) = len(gradient), self.grid
        by_channel = gradient[:, : -tickers * ACCOUNT_FIELDS].reshape(count, -1, tickers * window)
        self.network.backward(np.ascontiguousarray(by_channel.swapaxes(1, 2)))


@vectorised
def _affine(inputs: Floats, weight: Floats, bias: Floats, rectify: bool) -> Floats:
    outputs, lowest = inputs @ weight, np.float32(0 if rectify else -np.inf)
    for row in range(len(outputs)):
        for column in range(len(bias)):
            value = outputs[row, column] + bias[column]
            outputs[row, column] = lowest if value < lowest else value
    return outputs


@vectorised
def _through_activation(gradient: Floats, outputs: Floats, activation: int, sums: Floats) -> None:
    slopes, values = gradient.reshape(-1), outputs.reshape(-1)
    if activation == RELU:
        for index in range(len(values)):
            slopes[index] *= np.float32(values[index] > 0)
    elif activation == TANH:
        for index in range(len(values)):
            slopes[index] *= np.float32(1) - values[index] * values[index]
    np.dot(np.ones(len(gradient), np.float32), gradient, sums)


@vectorised
def _exchange(cells: Floats, patches: Floats, grid: tuple[int, int], gather: bool) -> None:
    """Copy each cell's neighbours into its patch, or add the patches back onto those cells."""
    (height, width), channels = grid, cells.shape[1]
    reach, flat = min(height - 1, 1), cells.reshape(-1)
    for cell in range(len(cells)):
        row, column = cell // width % height, cell % width
        first, last = max(column - 1, 0) - column, min(column + 1, width - 1) - column
        for down in range(max(-reach, -row), min(reach, height - 1 - row) + 1):
            middle = cell + down * width
            neighbours = flat[(middle + first) * channels : (middle + last + 1) * channels]
            patch = patches[cell, (3 * (down + reach) + first + 1) * channels :]
            if gather:
                for index in range(len(neighbours)):
                    patch[index] = neighbours[index]
            else:
                for index in range(len(neighbours)):
                    neighbours[index] += patch[index]
