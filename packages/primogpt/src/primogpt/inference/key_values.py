"""What attention remembers of a batch, and the two kinds of forward pass that add to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from primogpt.models import cpu_kernels
from primogpt.models.attention import AttentionLayer, attend, attend_causally

# Rows are padded to the longest in their store, so one that would fill less starts another.
LEAST_FILL = 0.6


class AllStored(Exception):
    """Ends a pass over prompts in its last layer, of which only the keys and values are needed."""


class KeyValues:
    """Keys and values for each layer, allocated once and filled in place.

    A row holds the `prefix`, then a text of its own length, then padding, and then `spare` places
    for the answer. The longest text comes first.
    """

    def __init__(self, lengths: Sequence[int], spare: int = 0, prefix: Self | None = None) -> None:
        self.lengths, self.prefix = lengths, prefix
        self.start: int = prefix.capacity if prefix else 0
        self.answer_start = self.start + lengths[0]
        self.capacity: int = self.answer_start + spare
        self.layers: dict[int, tuple[Tensor, Tensor]] = {}

    @classmethod
    def for_batch(cls, lengths: Sequence[int], spare: int, prefix: Self) -> list[Self]:
        """Stores for runs of rows of similar length."""
        runs, fixed = [[lengths[0]]], prefix.capacity + spare
        for length in lengths[1:]:
            if fixed + length < LEAST_FILL * (fixed + runs[-1][0]):
                runs.append([])
            runs[-1].append(length)
        return [cls(run, spare, prefix) for run in runs]

    def of(self, layer: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """A layer's store for tensors like these."""
        if layer not in self.layers:
            shape = (len(self.lengths), key.shape[1], self.capacity)
            keys = key.new_zeros(*shape, key.shape[3])
            if cpu_kernels.serve(key):  # there, the product with the queries would transpose them
                keys = keys.view(*shape[:2], -1, self.capacity).mT
            stores = self.layers[layer] = keys, value.new_zeros(*shape, value.shape[3])
            if self.prefix:
                for store, shared in zip(stores, self.prefix.layers[layer], strict=True):
                    store[:, :, : self.start] = shared
        return self.layers[layer]


@dataclass(frozen=True)
class PromptPass:
    """The texts of some rows, each given by its store and its number, end to end in one row."""

    rows: Sequence[tuple[KeyValues, int]]
    last_layer: int

    def positions(self) -> list[int]:
        return [
            store.start + step for store, row in self.rows for step in range(store.lengths[row])
        ]

    def attend(self, layer: AttentionLayer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        lengths = [store.lengths[row] for store, row in self.rows]
        parts = (whole.split(lengths, dim=2) for whole in (query, key, value))
        outputs = []
        for (store, row), query, key, value in zip(self.rows, *parts, strict=True):
            end = store.start + key.shape[2]
            keys, values = (
                one[row : row + 1, :, :end] for one in store.of(layer.number, key, value)
            )
            keys[:, :, store.start :], values[:, :, store.start :] = key, value
            if layer.number != self.last_layer:
                outputs.append(attend_causally(layer, query, keys, values).transpose(1, 2))
        if not outputs:
            raise AllStored
        return torch.cat(outputs, dim=1).transpose(1, 2)


class AnswerPass:
    """The same number of new tokens for every row, stored after the answer's earlier ones.

    `visible` is (rows, new tokens, answer tokens), and `positions` is (rows, answer tokens).
    """

    def __init__(self, stores: Sequence[KeyValues], visible: Tensor, positions: Tensor) -> None:
        self.stores, self.visible, self.positions = stores, visible, positions
        self.sizes = [len(store.lengths) for store in stores]
        self._masks: dict[int | None, list[Tensor]] = {}

    def attend(self, layer: AttentionLayer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        if layer.window not in self._masks:
            rows = (self.visible.split(self.sizes), self.positions.split(self.sizes))
            self._masks[layer.window] = [
                _mask(*one, layer.window) for one in zip(self.stores, *rows, strict=True)
            ]
        masks, outputs = self._masks[layer.window], []
        parts = (whole.split(self.sizes) for whole in (query, key, value))
        for store, mask, query, key, value in zip(self.stores, masks, *parts, strict=True):
            keys, values = store.layers[layer.number]
            end = store.answer_start + self.visible.shape[2]
            new = slice(end - key.shape[2], end)
            keys[:, :, new], values[:, :, new] = key, value
            # The whole store, empty places too, since a part of it would first be copied.
            outputs.append(attend(layer, query, keys, values, mask))
        return torch.cat(outputs)


def _mask(store: KeyValues, visible: Tensor, positions: Tensor, window: int | None) -> Tensor:
    """Which of a store's places each new token sees."""
    rows, tokens, _ = visible.shape
    places = torch.arange(store.answer_start, device=visible.device).expand(rows, -1)
    ends = store.start + torch.tensor(store.lengths, device=visible.device)
    mask = torch.cat([(places < ends[:, None])[:, None].expand(-1, tokens, -1), visible], dim=2)
    if window:
        distances = positions[:, -tokens:, None] - torch.cat([places, positions], dim=1)[:, None]
        mask &= distances < window
    return pad(mask, (0, store.capacity - mask.shape[2]))
