"""A fine-tuning run, with its examples as tokens."""

from dataclasses import dataclass
from pathlib import Path

from primogpt.datasets.alpaca import Example
from primogpt.prompts.tokens import IGNORED, Encoder, Row
from primogpt.training.recipe import Recipe
from qtcore.errors import InputError


@dataclass(frozen=True)
class FinetuningJob:
    model: str
    recipe: Recipe
    unsloth: bool
    quantised: bool
    training: list[Row]
    validation: list[Row]
    folder: Path

    @property
    def adapter(self) -> Path:
        return self.folder / "adapter"


def encode_example(example: Example, encoder: Encoder, max_tokens: int, day_tokens: int) -> Row:
    """The tokens of an example, with loss on the answer alone. A long one loses input."""
    if example.day and example.scores:
        prompt = encoder.prefix + encoder.tail(encoder.fit(example.day, day_tokens))
        answer, labels = encoder.answer(example.scores)
    else:
        answer = labels = encoder.text(example.output) + encoder.ending
        # Without an input, the instruction is the user's message.
        fixed = encoder.fixed(example.instruction if example.input else "")
        message, cue = encoder.text(example.input or example.instruction), encoder.turn("")
        room = max_tokens - len(fixed) - len(cue) - len(answer)
        if room < 1:
            raise InputError(
                f"The instruction and answer of the example {example.instruction[:40]!r} exceed "
                f"{max_tokens} tokens. Raise max_tokens in the recipe, or remove the example."
            )
        prompt = fixed + message[:room] + cue
    return {"input_ids": prompt + answer, "labels": [IGNORED] * len(prompt) + labels}
