"""A twin of a model that shares its weights, with faster parts in place of some of its own."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import SiLUActivation

from primogpt.models import cpu_kernels
from primogpt.models.attention import adopt
from primogpt.models.comparison import twin_of

# In these families only norms read the residual stream, and norms and MLPs are Llama's.
LLAMA_LIKE = ("llama", "mistral", "qwen2", "qwen3")


def streamlined(model: Any, candidates: list[int], longest: int) -> Any:
    """The twin. It takes a `layout`, and gives the logits of the `candidates` alone."""
    twin = twin_of(model)
    adopt(twin, longest)
    twin.set_output_embeddings(_CandidateHead(twin.get_output_embeddings(), candidates))
    parts: list[Any] = [_AdaptedLinear]
    if twin.config.model_type in LLAMA_LIKE and twin.dtype != torch.float32:
        parts += [_FusedNorm, _FusedMLP]
        _widen_residual_stream(twin.base_model, twin.dtype)
    for name, module in reversed(list(twin.named_modules())):
        for part in parts:
            if part.replaces(module):
                twin.set_submodule(name, part(module))
    return twin


def _widen_residual_stream(body: Any, dtype: torch.dtype) -> None:
    """Sum the layers' outputs in float32, which removes a third of the noise of 16 bits."""
    body.embed_tokens.register_forward_hook(lambda _, __, hidden: hidden.float())
    body.rotary_emb.register_forward_hook(lambda _, __, waves: tuple(w.to(dtype) for w in waves))


class _CandidateHead(nn.Module):
    """The model still applies any scale or cap of its own to what this gives."""

    def __init__(self, head: nn.Module, candidates: list[int]) -> None:
        super().__init__()
        if type(head) is not nn.Linear:
            raise NotImplementedError("its head is adapted or quantised")
        self.weight = head.weight[candidates].float()
        self.bias = None if head.bias is None else head.bias[candidates].float()

    def forward(self, hidden: Tensor) -> Tensor:
        return nn.functional.linear(hidden.float(), self.weight, self.bias)


class _AdaptedLinear(nn.Module):
    """LoRA whose update joins the base's product before that is rounded, so that none is lost."""

    @staticmethod
    def replaces(module: Any) -> bool:
        is_plain = type(getattr(module, "base_layer", None)) is nn.Linear
        is_lora = is_plain and "default" in getattr(module, "lora_B", ())
        return is_lora and not module.lora_variant and module.lora_B["default"].bias is None

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.weight, self.bias = layer.base_layer.weight, layer.base_layer.bias
        down, up = layer.lora_A["default"].weight, layer.lora_B["default"].weight
        self.down = down.to(self.weight.dtype)
        self.up = (up * layer.scaling["default"]).to(self.weight.dtype)

    def forward(self, hidden: Tensor) -> Tensor:
        rows = hidden.flatten(0, -2)
        update = nn.functional.linear(rows @ self.down.T, self.up, self.bias)
        return update.addmm_(rows, self.weight.T).unflatten(0, hidden.shape[:-1])


class _FusedNorm(nn.Module):
    """From the float32 of the residual stream to the precision of the weights."""

    @staticmethod
    def replaces(module: Any) -> bool:
        return type(module).__name__.endswith("RMSNorm")

    def __init__(self, norm: Any) -> None:
        super().__init__()
        self.weight, self.epsilon = norm.weight.detach().float(), norm.variance_epsilon
        self.dtype, self.is_compiled = norm.weight.dtype, cpu_kernels.serve(norm.weight)

    def forward(self, hidden: Tensor) -> Tensor:
        if self.is_compiled:
            return cpu_kernels.rms_norm(hidden.float(), self.weight, self.epsilon)
        normed = nn.functional.rms_norm(
            hidden.float(), self.weight.shape, self.weight, self.epsilon
        )
        return normed.to(self.dtype)


class _FusedMLP(nn.Module):
    @staticmethod
    def replaces(module: Any) -> bool:
        is_silu = isinstance(getattr(module, "act_fn", None), SiLUActivation)
        return is_silu and cpu_kernels.serve(module.up_proj.weight)

    def __init__(self, mlp: Any) -> None:
        super().__init__()
        self.gate, self.up, self.down = mlp.gate_proj, mlp.up_proj, mlp.down_proj

    def forward(self, hidden: Tensor) -> Tensor:
        return self.down(cpu_kernels.gated_silu_(self.gate(hidden), self.up(hidden)))
