"""Layers for Llama and its near relatives in 16 bits, which are more exact and faster."""

from typing import Any

from torch import Tensor, nn

from primogpt.models import cpu_kernels
from primogpt.models.attention import AttentionLayer


def is_llama_like(model: Any) -> bool:
    config = model.config
    is_relative = config.model_type in ("llama", "mistral", "qwen2", "qwen3")
    return is_relative and config.hidden_act == "silu"


def widen_residual_stream(body: Any) -> None:
    """Sum the layers' outputs in float32, which removes a third of the noise of 16 bits."""
    dtype, is_compiled = body.dtype, cpu_kernels.serve(body.norm.weight)
    body.embed_tokens.register_forward_hook(lambda _, __, hidden: hidden.float())
    for name, module in list(body.named_modules()):
        if type(module).__name__.endswith("RMSNorm"):
            body.set_submodule(name, _NarrowingNorm(module))
    if is_compiled:
        body.layers = nn.ModuleList(map(_CompiledLayer, body.layers))
    else:
        body.rotary_emb.register_forward_hook(lambda _, __, both: [one.to(dtype) for one in both])


class _NarrowingNorm(nn.Module):
    """From the float32 of the residual stream to the precision of the weights."""

    def __init__(self, norm: Any) -> None:
        super().__init__()
        self.weight, self.epsilon = norm.weight.detach().float(), norm.variance_epsilon
        self.dtype, self.is_compiled = norm.weight.dtype, cpu_kernels.serve(norm.weight)

    def forward(self, hidden: Tensor) -> Tensor:
        hidden, weight = hidden.float(), self.weight
        if self.is_compiled:
            return cpu_kernels.rms_norm(hidden, weight, self.epsilon)
        return nn.functional.rms_norm(hidden, weight.shape, weight, self.epsilon).to(self.dtype)


class _CompiledLayer(nn.Module):
    """A decoder layer in which each step between two matrix products is one pass, in place."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.layer, attention = layer, layer.self_attn
        window = getattr(attention.config, "sliding_window", None)
        window = getattr(attention, "sliding_window", window)
        self.place = AttentionLayer(attention.layer_idx, attention.scaling, window)

    def forward(
        self, stream: Tensor, position_embeddings: tuple[Tensor, Tensor], layout: Any, **_: Any
    ) -> Tensor:
        attention, mlp = self.layer.self_attn, self.layer.mlp
        hidden = self.layer.input_layernorm(stream)
        query, key, value = (
            projection(hidden).unflatten(2, (-1, attention.head_dim))
            for projection in (attention.q_proj, attention.k_proj, attention.v_proj)
        )
        if hasattr(attention, "q_norm"):
            query, key = attention.q_norm(query), attention.k_norm(key)
        for heads in (query, key):
            cpu_kernels.rotate_(heads, *position_embeddings)
        mixed = layout.attend(self.place, *(one.transpose(1, 2) for one in (query, key, value)))
        cpu_kernels.accumulate_(stream, attention.o_proj(mixed.transpose(1, 2).flatten(2)))

        hidden = self.layer.post_attention_layernorm(stream)
        gated = cpu_kernels.gated_silu_(mlp.gate_proj(hidden), mlp.up_proj(hidden))
        return cpu_kernels.accumulate_(stream, mlp.down_proj(gated))
