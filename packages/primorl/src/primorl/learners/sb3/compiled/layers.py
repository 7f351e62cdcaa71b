"""The forward and backward passes of a policy's layers, on NumPy arrays."""

from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

import numpy as np
from torch import nn

from primorl.learners.sb3.compiled.weights import Weights
from qtcore.arrays import Floats
from qtcore.compiling import vectorised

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


class Network:
    """Layers in a row. Inputs that are wider than the first layer are a block for each ticker."""

    def __init__(self, layers: list[Dense]) -> None:
        self.layers = layers

    @classmethod
    def of(cls, modules: Iterable[nn.Module], weights: Weights) -> "Network":
        leaves = [leaf for module in modules for leaf in module.modules()]
        return cls(
            [
                Dense(leaf, ACTIVATIONS.get(type(following), LINEAR), weights)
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
