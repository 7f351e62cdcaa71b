"""Attention that computes the prompts' shared prefix once, and no padding.

Transformers calls `_attention` in every layer, and it hands over to the `layout` that was passed
to the model: `Packed` while training, and those of `inference.key_values` while scoring. Tensors
are shaped (rows, heads, tokens, width).
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from primogpt.models import cpu_kernels

# Up to this length, two matrix products train twice as fast as the CPU's fused kernel.
SHORT_EXAMPLE = 512
# On a CPU, queries go in blocks of this many, each with only the keys up to its own end.
QUERY_BLOCK = 160


class AttentionLayer(NamedTuple):
    """A layer's number, the factor of its scores, and how far back it sees if that is limited."""

    number: int
    scale: float
    window: int | None


@dataclass(frozen=True)
class Packed:
    """Examples in one unpadded row: their common prefix, then what is left of each."""

    prefix: int
    tails: tuple[int, ...]

    def positions(self) -> list[int]:
        tails = (self.prefix + step for length in self.tails for step in range(length))
        return [*range(self.prefix), *tails]

    def attend(self, layer: AttentionLayer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        lengths = [self.prefix, *self.tails]
        queries, keys, values = (part.split(lengths, dim=2) for part in (query, key, value))
        outputs = [attend_causally(layer, queries[0], keys[0], values[0])] if self.prefix else []
        for tail in range(1, len(lengths)):
            key, value = (torch.cat([part[0], part[tail]], dim=2) for part in (keys, values))
            outputs.append(attend_causally(layer, queries[tail], key, value))
        return torch.cat(outputs, dim=2)


def adopt(model: Any, longest: int = 0) -> None:
    """Switch a model to this attention, for sequences of up to `longest` tokens.

    NotImplementedError if its structure rules that out. Compare its outputs before trusting it.
    """
    config = model.config.get_text_config()
    rope = getattr(config, "rope_parameters", None) or {}
    # Recurrent and hybrid models pass information along the row through a convolution.
    if any(isinstance(module, torch.nn.Conv1d) for module in model.modules()):
        raise NotImplementedError("it mixes tokens outside attention")
    if rope.get("rope_type") == "longrope" and longest > rope["original_max_position_embeddings"]:
        raise NotImplementedError("its positions depend on the length of the text")
    model.set_attn_implementation("primo")


def attend_causally(layer: AttentionLayer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Attention of the last tokens of a sequence to all that precedes them."""
    length, tokens = key.shape[2], query.shape[2]
    is_windowed = layer.window is not None and length > layer.window
    in_blocks = cpu_kernels.serve(query)
    if not (is_windowed or in_blocks or (query.is_cpu and length <= SHORT_EXAMPLE)):
        group = query.shape[1] // key.shape[1]
        key, value = (part.repeat_interleave(group, dim=1) for part in (key, value))
        query, key = query.to(value.dtype), key.to(value.dtype)
        mask = causal_lower_right(tokens, length)
        return scaled_dot_product_attention(query, key, value, mask, scale=layer.scale)

    outputs, end = [], length - tokens
    for block in query.split(QUERY_BLOCK if in_blocks else tokens, dim=2):
        start, end = end, end + block.shape[2]
        visible = torch.ones(1, end - start, end, dtype=torch.bool, device=key.device).tril_(start)
        if layer.window:
            visible.triu_(start - layer.window + 1)
        outputs.append(attend(layer, block, key[:, :, :end], value[:, :, :end], visible))
    return torch.cat(outputs, dim=2) if len(outputs) > 1 else outputs[0]


def attend(
    layer: AttentionLayer, query: Tensor, key: Tensor, value: Tensor, visible: Tensor
) -> Tensor:
    """Attention under a mask, which is shaped (rows, queries, keys)."""
    rows, heads, length, width = key.shape
    # Heads that share their keys are stacked, so that the keys are not copied for each.
    stacked = query.reshape(rows, heads, -1, width)
    if cpu_kernels.serve(query):
        scores = stacked @ key.mT
        cpu_kernels.masked_softmax_(scores.view(*query.shape[:3], length), visible, layer.scale)
        output = scores @ value
    else:
        visible = visible.repeat(1, query.shape[1] // heads, 1)[:, None]
        if query.is_cpu and torch.is_grad_enabled():
            scores = (stacked * layer.scale) @ key.mT
            output = scores.masked_fill(~visible, -torch.inf).softmax(-1) @ value
        else:
            stacked, key = stacked.to(value.dtype), key.to(value.dtype)
            output = scaled_dot_product_attention(stacked, key, value, visible, scale=layer.scale)
    return output.reshape(*query.shape[:3], -1)


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: None, **options: Any
) -> tuple[Tensor, None]:
    layout = options.get("layout")
    if layout is None or any(options.get(extra) is not None for extra in ("softcap", "s_aux")):
        raise NotImplementedError("its attention is not the plain kind")
    scale = options.get("scaling") or query.shape[-1] ** -0.5
    layer = AttentionLayer(module.layer_idx, scale, options.get("sliding_window"))
    return layout.attend(layer, query, key, value).transpose(1, 2), None


AttentionInterface.register("primo", _attention)
