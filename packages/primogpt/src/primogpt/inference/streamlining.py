"""A twin of a model that shares its weights, with faster parts in place of some of its own."""

from typing import Any

import torch
from torch import Tensor, nn

from primogpt.inference.llama_layers import is_llama_like, widen_residual_stream
from primogpt.models.attention import adopt
from primogpt.models.comparison import twin_of


def streamlined(model: Any, candidates: list[int], longest: int) -> Any:
    """The twin. It takes a `layout`, and gives the logits of the `candidates` alone."""
    twin = twin_of(model)
    adopt(twin, longest)
    twin.set_output_embeddings(_CandidateHead(twin.get_output_embeddings(), candidates))
    for name, module in list(twin.named_modules()):
        if _AdaptedLinear.replaces(module):
            twin.set_submodule(name, _AdaptedLinear(module))
    if is_llama_like(twin) and twin.dtype != torch.float32:
        widen_residual_stream(twin.base_model)
    return twin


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
