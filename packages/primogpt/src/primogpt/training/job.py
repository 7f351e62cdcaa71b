"""A fine-tuning run in tokens, and the process that it runs in."""

import os
import sys
import threading
import time
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from primogpt.datasets.alpaca import Example
from primogpt.prompts.tokens import IGNORED, Encoder
from primogpt.training.recipe import Recipe
from qtcore.errors import InputError

Row = dict[str, list[int]]


@dataclass(frozen=True)
class FinetuningJob:
    model: str
    recipe: Recipe
    unsloth: bool
    training: list[Row]
    validation: list[Row]
    folder: Path

    @property
    def adapter(self) -> Path:
        return self.folder / "adapter"

    def run(self) -> dict[str, float]:
        """Unsloth patches Transformers for good, so it gets a process of its own."""
        if not self.unsloth:
            return _train(self)
        from joblib.externals.loky import ProcessPoolExecutor

        environment = {
            "UNSLOTH_DISABLE_STATISTICS": "1",
            "UNSLOTH_AUTO_INSTALL": "0",
            "UNSLOTH_CPU_LOAD_IN_4BIT": "1",
            "UNSLOTH_COMPILE_LOCATION": str(self.folder / "unsloth"),
        }
        with ProcessPoolExecutor(max_workers=1, env=environment) as pool:
            return pool.submit(_train_with_unsloth, self).result()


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


def _train(job: FinetuningJob) -> dict[str, float]:
    from primogpt.training.trainer import train

    return train(job)


def _train_with_unsloth(job: FinetuningJob) -> dict[str, float]:
    _stop_with_parent()
    with redirect_stdout(sys.stderr):
        import unsloth  # noqa: F401  (it has to come before Transformers and TRL)

        return _train(job)


def _stop_with_parent() -> None:
    """A killed command must not leave this process holding the GPU."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
