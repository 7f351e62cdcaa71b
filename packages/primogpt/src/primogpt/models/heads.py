"""How a text classifier's outputs become features.

A small reader is a classifier with one output for each value of each feature. So one mechanism
reads it, FinBERT, and any other.
"""

import re
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from qtcore.errors import InputError
from qtcore.reading.names import MOODS, key
from qtcore.schema import PAPER_SCHEMA, Schema

HEADS_FILE = "heads.safetensors"
SENTIMENT_SCHEMA = Schema(features={"sentiment": PAPER_SCHEMA.features["sentiment"]})
# The place of the zero that `Head.log_chances` appends, against which a lone logit is a sigmoid.
_ZERO = -1


class Head(NamedTuple):
    """The outputs that compete for one feature, and the value that each stands for."""

    outputs: list[int]
    values: list[float]
    # A reader is fitted by its expected value, so its likeliest value can lie far from the label.
    rounded: bool = False

    def log_chances(self, logits: Tensor) -> Tensor:
        return torch.nn.functional.pad(logits.float(), (0, 1))[:, self.outputs].log_softmax(1)

    def read(self, logits: Tensor, soft: bool) -> Tensor:
        """Each row's expected value, or else that value rounded, or the likeliest one."""
        chances, values = (
            self.log_chances(logits).exp(),
            torch.tensor(self.values).to(logits.device),
        )
        if soft:
            return chances @ values
        return (chances @ values).round() if self.rounded else values[chances.argmax(1)]


class SmallReader(torch.nn.Module):
    """An encoder, and a linear layer on the mean of its tokens, which holds all the heads.

    It is called as a classifier of Transformers is. Those read the first token alone, which takes
    longer to learn the same.
    """

    def __init__(self, body: Any, schema: Schema) -> None:
        super().__init__()
        self.body, self.config = body, body.config
        outputs = sum(len(feature.values) for feature in schema.features.values())
        self.heads = torch.nn.Linear(body.config.hidden_size, outputs, device=body.device)

    @property
    def device(self) -> torch.device:
        return self.body.device

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> SimpleNamespace:
        states = self.body(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        shares = attention_mask / attention_mask.sum(1, keepdim=True)
        with torch.autocast(self.device.type, enabled=False):
            return SimpleNamespace(logits=self.heads((states * shares[..., None]).sum(1)))


def reader_heads(schema: Schema) -> list[Head]:
    heads, start = [], 0
    for feature in schema.features.values():
        values = [float(value) for value in feature.values]
        heads.append(Head(list(range(start, start + len(values))), values, rounded=True))
        start += len(values)
    return heads


def stock_heads(config: Any, name: str) -> tuple[Schema, list[Head]]:
    """`sentiment` if all of a classifier's labels are moods, or else each label's probability."""
    labels = [str(config.id2label[number]) for number in range(config.num_labels)]
    outputs = list(range(len(labels)))
    exclusive = len(labels) > 1 and config.problem_type != "multi_label_classification"
    if exclusive and all(key(label) in MOODS for label in labels):
        return SENTIMENT_SCHEMA, [Head(outputs, [float(MOODS[key(label)]) for label in labels])]
    columns = ["is_" + "_".join(re.findall(r"[a-z0-9]+", label.lower()))[:37] for label in labels]
    if len(set(columns)) < len(columns):
        columns = [f"is_label_{number}" for number in outputs]
    try:
        schema = Schema.of(**dict.fromkeys(columns, (0, 1, "the classifier gives this label")))
    except InputError:
        raise InputError(
            f"{name} has {len(labels)} labels, too many for features. Use another classifier."
        ) from None
    if exclusive:
        return schema, [Head(outputs, [float(n == own) for n in outputs]) for own in outputs]
    return schema, [Head([_ZERO, own], [0.0, 1.0]) for own in outputs]


def classify(model: Any, rows: Sequence[list[int]]) -> Tensor:
    """The (rows, outputs) logits of texts that are given as tokens."""
    longest, padding = max(map(len, rows)), model.config.pad_token_id or 0
    tokens = torch.tensor([row + [padding] * (longest - len(row)) for row in rows])
    mask = torch.arange(longest) < torch.tensor([[len(row)] for row in rows])
    return model(
        input_ids=tokens.to(model.device), attention_mask=mask.to(model.device, torch.long)
    ).logits
