"""Scoring with a small reader or a text classifier, in one forward pass a day."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from primogpt.inference.search import not_numbers
from primogpt.models.heads import Head, classify

# Days go through the model in groups of about this many tokens. A small group is of nearly one
# length, so it has little padding, and it stays in a CPU's cache.
GROUP_TOKENS = {"cpu": 1_024, "gpu": 32_768}


class Classifier:
    """Has the methods of `Decoder`, and also takes its days longest first."""

    overhead = 0

    def __init__(self, model: Any, heads: Sequence[Head], soft: bool) -> None:
        self.model, self.heads, self.soft = model, heads, soft
        # A classifier built on a decoder finds a row's end by its padding, and may have none.
        pads = model.config.pad_token_id is not None
        self._group_tokens = GROUP_TOKENS["cpu" if model.device.type == "cpu" else "gpu"] * pads

    @torch.inference_mode()
    def decode(self, tails: Sequence[list[int]]) -> Tensor:
        """The (rows, features) scores of passages."""
        groups, start = [], 0
        while start < len(tails):
            rows = max(1, self._group_tokens // len(tails[start]))
            groups.append(classify(self.model, tails[start : start + rows]))
            start += rows
        logits = torch.cat(groups)
        if not logits.isfinite().all():
            raise not_numbers()
        return torch.stack([head.read(logits, self.soft) for head in self.heads], dim=1).cpu()
