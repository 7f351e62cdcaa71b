"""Attention that computes the prompts' shared prefix once.

Transformers calls `_attention` in every layer, and it hands over to the `layout` that was passed
to the model: `Packed` while training, `Memory` while scoring. Tensors are shaped
(rows, heads, tokens, width).
"""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, PreTrainedModel

from qtcore.errors import InputError

# Up to this length, two matrix products train twice as fast as the CPU's fused kernel.
SHORT_EXAMPLE = 512


@dataclass(frozen=True)
class Packed:
    """Examples in one unpadded row: their common prefix, then what is left of each."""

    prefix: int
    tails: tuple[int, ...]

    @property
    def span(self) -> int:
        return self.prefix + max(self.tails)

    def positions(self) -> list[int]:
        tails = (self.prefix + step for length in self.tails for step in range(length))
        return [*range(self.prefix), *tails]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        lengths = [self.prefix, *self.tails]
        queries, keys, values = (part.split(lengths, dim=2) for part in (query, key, value))
        outputs = [_causal(queries[0], keys[0], values[0], scale)] if self.prefix else []
        for tail in range(1, len(lengths)):
            key, value = (torch.cat([part[0], part[tail]], dim=2) for part in (keys, values))
            outputs.append(_causal(queries[tail], key, value, scale))
        return torch.cat(outputs, dim=2)


class Memory:
    """Keys and values of a batch, allocated once and filled in place."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.span = 0
        self.layers: dict[int, Tensor] = {}

    def branch(self, rows: int, capacity: int) -> Self:
        """A batch whose every row starts with this memory's only row."""
        batch = type(self)(capacity)
        batch.span = self.span
        for layer, stored in self.layers.items():
            _, _, heads, _, width = stored.shape
            batch.layers[layer] = stored.new_zeros(2, rows, heads, capacity, width)
            batch.layers[layer][..., : self.span, :] = stored[..., : self.span, :]
        return batch

    def advance(self, visible: Tensor) -> None:
        """Get ready for new tokens. `visible` is (rows, new tokens, all tokens)."""
        self.span = visible.shape[-1]
        self._visible = visible
        self._bias: Tensor | None = None

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        rows, heads, tokens, width = key.shape
        if layer not in self.layers:
            self.layers[layer] = key.new_zeros(2, rows, heads, self.capacity, width)
        keys, values = self.layers[layer][:, :rows, :, : self.span]
        keys[:, :, -tokens:], values[:, :, -tokens:] = key, value
        if self._bias is None:
            visible = self._visible.repeat(1, query.shape[1] // heads, 1)[:, None]
            self._bias = query.new_zeros(visible.shape).masked_fill_(~visible, -torch.inf)
        # Heads that share their keys are stacked, so that the keys are not copied for each.
        stacked = query.reshape(rows, heads, -1, width)
        output = scaled_dot_product_attention(stacked, keys, values, self._bias, scale=scale)
        return output.reshape(query.shape)


def adopt(model: PreTrainedModel) -> None:
    """Switch `model` to this module's attention, and make sure that every layer obeys."""
    model.set_attn_implementation("primo")
    probe = Memory(capacity=1)
    probe.advance(torch.ones(1, 1, 1, dtype=torch.bool, device=model.device))
    with torch.no_grad():
        token = torch.zeros(1, 1, dtype=torch.long, device=model.device)
        model.base_model(input_ids=token, use_cache=False, layout=probe)
    if len(probe.layers) != model.config.num_hidden_layers:
        raise _unsupported()


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: None, **options: Any
) -> tuple[Tensor, None]:
    layout = options.get("layout")
    if layout is None or any(options.get(extra) is not None for extra in ("softcap", "s_aux")):
        raise _unsupported()
    window = options.get("sliding_window")
    if window and layout.span > window:
        raise InputError(f"This model attends to only {window} tokens at once. Lower day_tokens.")
    scale = options.get("scaling") or query.shape[-1] ** -0.5
    return layout.attend(module.layer_idx, query, key, value, scale).transpose(1, 2), None


def _causal(query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    """Attention of the last tokens of a sequence to all that precedes them."""
    (rows, heads, length, width), tokens = key.shape, query.shape[2]
    group = query.shape[1] // heads
    if query.is_cpu and length <= SHORT_EXAMPLE:
        future = query.new_full((tokens, length), -torch.inf).triu_(length - tokens + 1)
        stacked = (query * scale).reshape(rows, heads, -1, width)
        weights = (stacked @ key.mT + future.repeat(group, 1)).softmax(-1)
        return (weights @ value).reshape(query.shape)
    key, value = (part.repeat_interleave(group, dim=1) for part in (key, value))
    mask = causal_lower_right(tokens, length)
    query, key = query.to(value.dtype), key.to(value.dtype)
    return scaled_dot_product_attention(query, key, value, mask, scale=scale)


def _unsupported() -> InputError:
    return InputError(
        "This model's attention is not the plain kind that Llama, Mistral and Qwen use, or "
        "Unsloth was imported in this process and has replaced it. Use such a model without "
        "importing Unsloth, or score through --server."
    )


AttentionInterface.register("primo", _attention)
