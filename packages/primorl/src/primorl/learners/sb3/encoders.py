"""From a flat observation to what a policy's layers take."""

from itertools import pairwise

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from qtcore.envs.observations import ACCOUNT_FIELDS

KERNEL = 4


class TickerBlocks(BaseFeaturesExtractor):
    """Splits observations into (batch, ticker, features)."""

    def __init__(self, observation_space: spaces.Box, tickers: int) -> None:
        super().__init__(observation_space, observation_space.shape[0] // tickers)

    def forward(self, observations: Tensor) -> Tensor:
        return observations.unflatten(1, (-1, self.features_dim))


class TimeConvolution(BaseFeaturesExtractor):
    """Gives (batch, ticker, features): a summary of each ticker's window, and its latest bar.

    The convolution strides by its own width, which makes it a single matrix product, and its
    output is averaged over time. Each feature passes a gate, which weight decay closes unless the
    feature is of use; without it, dozens of indicators are enough to memorise a training period.
    """

    def __init__(
        self, observation_space: spaces.Box, tickers: int, window: int, channels: list[int]
    ) -> None:
        block = observation_space.shape[0] // tickers
        columns, kernel = (block - ACCOUNT_FIELDS) // window, min(KERNEL, window)
        super().__init__(observation_space, channels[-1] + columns + ACCOUNT_FIELDS)
        self.block, self.columns, self.patch = block, columns, kernel * columns
        self.start = window % kernel * columns
        self.gate = nn.Parameter(torch.ones(self.features_dim))
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise([self.patch, *channels]):
            self.layers.extend([nn.Linear(inputs, outputs), nn.Tanh()])

    def forward(self, observations: Tensor) -> Tensor:
        blocks = observations.unflatten(1, (-1, self.block))
        patches = blocks[..., self.start : -ACCOUNT_FIELDS].unflatten(2, (-1, self.patch))
        latest = blocks[..., -self.columns - ACCOUNT_FIELDS :]
        return self.gate * torch.cat([self.layers(patches).mean(dim=2), latest], dim=2)


class GridConvolution(BaseFeaturesExtractor):
    """QTMRL's own: 3 x 3 convolutions over tickers and time, with the columns as channels."""

    def __init__(
        self, observation_space: spaces.Box, tickers: int, window: int, channels: list[int]
    ) -> None:
        columns = (observation_space.shape[0] // tickers - ACCOUNT_FIELDS) // window
        super().__init__(observation_space, tickers * (window * channels[-1] + ACCOUNT_FIELDS))
        self.tickers, self.window = tickers, window
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise([columns, *channels]):
            self.layers.extend([nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU()])

    def forward(self, observations: Tensor) -> Tensor:
        blocks = observations.unflatten(1, (self.tickers, -1))
        grid = blocks[..., :-ACCOUNT_FIELDS].unflatten(2, (self.window, -1)).permute(0, 3, 1, 2)
        accounts = blocks[..., -ACCOUNT_FIELDS:]
        return torch.cat([self.layers(grid).flatten(1), accounts.flatten(1)], dim=1)
