"""The forward and backward passes of the encoders that convolve."""

from typing import Any

import numpy as np

from primorl.learners.sb3.compiled.layers import RELU, Dense, Network
from primorl.learners.sb3.compiled.weights import Weights
from primorl.learners.sb3.encoders import GridConvolution, TimeConvolution
from qtcore.arrays import Floats
from qtcore.compiling import vectorised
from qtcore.envs.observations import ACCOUNT_FIELDS


class TimePasses:
    """The passes of a `TimeConvolution`."""

    def __init__(self, encoder: TimeConvolution, weights: Weights) -> None:
        self.encoder, self.network = encoder, Network.of([encoder.layers], weights)
        self.gate, self.channels = weights[encoder.gate], len(self.network.layers[-1].bias)

    def forward(self, observations: Floats) -> Floats:
        blocks = observations.reshape(-1, self.encoder.block)
        patches = np.ascontiguousarray(blocks[:, self.encoder.start : -ACCOUNT_FIELDS])
        outputs = self.network.forward(patches).reshape(len(blocks), -1, self.channels)
        latest, self.patches = blocks[:, self.channels - len(self.gate.values) :], outputs.shape[1]
        self.ungated = np.concatenate([outputs.mean(axis=1), latest], axis=1)
        return (self.gate.values * self.ungated).reshape(len(observations), -1)

    def backward(self, gradient: Floats) -> None:
        np.einsum("rf,rf->f", gradient, self.ungated, out=self.gate.gradient)
        by_mean = gradient[:, : self.channels] * self.gate.values[: self.channels]
        self.network.backward(by_mean.repeat(self.patches, axis=0) / self.patches)


class GridPasses:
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


PASSES: dict[type, type[TimePasses | GridPasses]] = {
    TimeConvolution: TimePasses,
    GridConvolution: GridPasses,
}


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
