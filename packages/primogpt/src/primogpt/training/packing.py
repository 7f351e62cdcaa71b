"""Examples as batches, and which shortcuts a model allows in training."""

from collections.abc import Sequence
from typing import Any

import torch

from primogpt.inference.plain_decoding import last_logits
from primogpt.models.attention import Packed, adopt
from primogpt.models.comparison import require_same_logits, twin_of
from primogpt.models.hardware import is_out_of_memory
from primogpt.prompts.tokens import IGNORED, Row

_COMPARED_TOKENS = 8


def pack(rows: Sequence[Row]) -> dict[str, Any]:
    """A batch as one row, in which the text that all prompts start with appears once."""
    # The token before an answer predicts it, so that one is never shared.
    shared = 0
    while all(
        row["input_ids"][shared] == rows[0]["input_ids"][shared]
        and row["labels"][shared + 1] == IGNORED
        for row in rows
    ):
        shared += 1
    layout = Packed(shared, tuple(len(row["input_ids"]) - shared for row in rows))
    batch: dict[str, Any] = {
        name: torch.tensor(
            [rows[0][name][:shared] + [x for row in rows for x in row[name][shared:]]]
        )
        for name in ("input_ids", "labels")
    }
    return batch | {"position_ids": torch.tensor([layout.positions()]), "layout": layout}


def pad(rows: Sequence[Row]) -> dict[str, Any]:
    """A batch padded on the right. Any token will do there, so the model needs no pad token."""
    marked = [row | {"attention_mask": [1] * len(row["labels"])} for row in rows]
    return {
        name: torch.nn.utils.rnn.pad_sequence(
            [torch.tensor(row[name]) for row in marked], batch_first=True, padding_value=filler
        )
        for name, filler in {"input_ids": 0, "labels": IGNORED, "attention_mask": 0}.items()
    }


@torch.no_grad()
def takes_packed_rows(model: Any, rows: Sequence[Row]) -> bool:
    """Whether the longest row, packed behind the shortest, gets the logits that it gets alone."""
    ordered = sorted(rows, key=lambda row: len(row["input_ids"]))
    tokens = ordered[-1]["input_ids"]
    batch = pack([ordered[0], ordered[-1]])
    count = min(_COMPARED_TOKENS, batch["layout"].tails[-1])
    inputs = {name: batch[name].to(model.device) for name in ("input_ids", "position_ids")}
    try:
        twin = twin_of(model)
        adopt(twin, len(tokens))
        output = twin(**inputs, layout=batch["layout"], use_cache=False, logits_to_keep=count)
        plain = last_logits(model, tokens, count)
        require_same_logits(output.logits[0, -count:], plain, model.dtype)
    except Exception as error:  # a model of another design may fail in any way
        if is_out_of_memory(error):
            raise
        return False
    return True


def rescales_logits(model: Any) -> bool:
    """Whether the logits are anything but the output of the model's head."""
    outputs = []
    head = model.get_output_embeddings()
    with head.register_forward_hook(lambda _, __, output: outputs.append(output[0, -1:].clone())):
        logits = last_logits(model, [1, 2], 1)
    return not (outputs and torch.equal(outputs[-1].float(), logits))
