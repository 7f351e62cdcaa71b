"""Comparing two ways of running one model, on made-up days."""

from copy import deepcopy
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from primogpt.prompts.days import Article, TickerDay
from primogpt.prompts.tokens import Encoder

_HEADLINES = (
    "Acme beats estimates and raises its outlook",
    "Acme loses its largest customer",
    "Regulators open an inquiry into Acme's accounts",
    "Acme schedules its annual meeting",
)
PROBES = [
    TickerDay("ACME", move, (Article(headline),))
    for headline in _HEADLINES
    for move in ("U1", "D5+")
]


def probe_tails(encoder: Encoder, day_tokens: int) -> list[list[int]]:
    """A day as long as any can be and a short one, since some faults show only with length."""
    text = encoder.text("".join(f"- {headline}\n" for headline in _HEADLINES))
    long = (text * (day_tokens // len(text) + 1))[:day_tokens] + encoder.turn("")
    return sorted([long, encoder.tail(PROBES[2])], key=len, reverse=True)


def twin_of(model: Any) -> Any:
    """A copy whose modules can be changed, and which takes no memory for weights."""
    weights = chain(model.parameters(), model.buffers())
    return deepcopy(model, {id(weight): weight for weight in weights})


def logit_distance(one: Tensor, other: Tensor) -> float:
    """The root mean square difference of logits, but for a constant in each row."""
    difference = one.float() - other.float().to(one.device)
    return float(difference.var(-1, correction=0).mean().sqrt())


def require_same_logits(fast: Tensor, plain: Tensor, dtype: torch.dtype) -> None:
    """NotImplementedError if they differ by more than rounding in `dtype` explains."""
    tolerance = max(8 * torch.finfo(dtype).eps, 1e-3)
    if not logit_distance(fast, plain) <= tolerance * logit_distance(plain, 0 * plain):
        raise NotImplementedError("the shortcuts change its outputs")
