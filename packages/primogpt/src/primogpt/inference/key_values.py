"""What attention remembers of a batch, and the two kinds of forward pass that add to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from primogpt.models import cpu_kernels
from primogpt.models.attention import AttentionLayer, attend, attend_causally


class AllStored(Exception):
    """Ends a pass over prompts in its last layer, of which only the keys and values are needed."""


class KeyValues:
    """Keys and values for each layer, allocated once and filled in place."""

    def __init__(self, rows: int, capacity: int, prefix: Self | None = None) -> None:
        self.rows, self.capacity, self.prefix = rows, capacity, prefix
        self.start = prefix.capacity if prefix else 0
        self.layers: dict[int, tuple[Tensor, Tensor]] = {}

    def of(self, layer: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """A layer's store for tensors like these. Every row starts with the prefix."""
        if layer not in self.layers:
            shape = (self.rows, key.shape[1], self.capacity)
            keys = key.new_zeros(*shape, key.shape[3])
            if cpu_kernels.serve(key):  # there, the product with the queries would transpose them
                keys = keys.view(*shape[:2], -1, self.capacity).mT
            self.layers[layer] = keys, value.new_zeros(*shape, value.shape[3])
            if self.prefix:
                for store, shared in zip(
                    self.layers[layer], self.prefix.layers[layer], strict=True
                ):
                    store[:, :, : self.start] = shared
        return self.layers[layer]


@dataclass(frozen=True)
class PromptPass:
    """The prompts of consecutive rows, end to end in one unpadded row."""

    store: KeyValues
    first_row: int
    lengths: Sequence[int]
    last_layer: int

    def positions(self) -> list[int]:
        return [self.store.start + step for length in self.lengths for step in range(length)]

    def attend(self, layer: AttentionLayer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        stores, start = self.store.of(layer.number, key, value), self.store.start
        parts = zip(*(one.split(list(self.lengths), 2) for one in (query, key, value)), strict=True)
        outputs = []
        for row, (query, key, value) in enumerate(parts, self.first_row):
            keys, values = (store[row : row + 1, :, : start + key.shape[2]] for store in stores)
            keys[:, :, start:], values[:, :, start:] = key, value
            if layer.number != self.last_layer:
                outputs.append(attend_causally(layer, query, keys, values).transpose(1, 2))
        if not outputs:
            raise AllStored
        return torch.cat(outputs, dim=1).transpose(1, 2)


@dataclass(frozen=True)
class AnswerPass:
    """The same number of new tokens for every row, stored after all that came before.

    `visible` is (rows, new tokens, all tokens), and `positions` is (rows, all tokens).
    """

    store: KeyValues
    visible: Tensor
    positions: Tensor

    def attend(self, layer: AttentionLayer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        visible, (_, tokens, span) = self.visible, self.visible.shape
        keys, values = (store[:, :, :span] for store in self.store.layers[layer.number])
        keys[:, :, -tokens:], values[:, :, -tokens:] = key, value
        if layer.window and span > layer.window:
            distances = self.positions[:, -tokens:, None] - self.positions[:, None]
            visible = visible & (distances < layer.window)
        return attend(layer, query, keys, values, visible)
