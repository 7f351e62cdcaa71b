"""Scoring with nothing but whole forward passes, which is right for any model, and slow."""

from collections.abc import Sequence
from functools import partial
from inspect import signature
from typing import Any

import torch
from torch import Tensor

from primogpt.inference.search import Tokens, read_scores
from primogpt.prompts.tokens import Encoder


class PlainDecoder:
    """Has the methods of `Decoder`."""

    # A batch of one day, so that each is stored as soon as it is scored.
    overhead = 2**31

    def __init__(self, model: Any, encoder: Encoder, soft: bool) -> None:
        self.model, self.encoder, self.soft = model, encoder, soft

    def decode(self, tails: Sequence[list[int]]) -> Tensor:
        """The (rows, features) scores of prompts."""
        rows = [read_scores(self.encoder, partial(self._next, tail), self.soft) for tail in tails]
        return torch.tensor(rows, dtype=torch.float32)

    def _next(self, tail: list[int], answer: Tokens, rests: list[Tokens]) -> dict[int, float]:
        logits = last_logits(self.model, [*self.encoder.prefix, *tail, *answer], 1)[0]
        return {rest[0]: float(logits[rest[0]]) for rest in rests}


@torch.no_grad()
def last_logits(model: Any, tokens: list[int], count: int) -> Tensor:
    """The logits after each of the last `count` tokens, from the model as it is."""
    spares_memory = "logits_to_keep" in signature(model.forward).parameters
    options = {"logits_to_keep": count} if spares_memory else {}
    row = torch.tensor([tokens], device=model.device)
    return model(input_ids=row, use_cache=False, **options).logits[0, -count:].float()


def value_logits(model: Any, encoder: Encoder, tail: list[int], scores: Sequence[float]) -> Tensor:
    """The (features, candidates) logits that follow the keys of a given answer."""
    answer: list[int] = []
    key_ends = []
    for key, value in encoder.parts(scores):
        key_ends.append(len(answer) + len(key) - 1)
        answer += key + value
    logits = last_logits(model, encoder.prefix + tail + answer, len(answer))
    return logits[key_ends][:, encoder.candidates]
