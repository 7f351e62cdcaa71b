"""A model in this process that scores ticker-days."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import torch

from primogpt.inference.backend import Backend
from primogpt.inference.classifying import Classifier
from primogpt.inference.decoding import Decoder, decoder_for
from primogpt.inference.plain_decoding import PlainDecoder
from primogpt.models.hardware import all_devices, describe, is_out_of_memory
from primogpt.models.loading import load_model
from primogpt.models.source import ModelSource
from primogpt.prompts.answers import Scores
from primogpt.prompts.days import TickerDay
from primogpt.prompts.passages import PassageEncoder
from primogpt.prompts.template import DEFAULT_DAY_TOKENS
from primogpt.prompts.tokens import Encoder
from qtcore.errors import InputError
from qtcore.progress import console
from qtcore.schema import SchemaSource

Batch = dict[TickerDay, Scores]

CPU_BATCH_TOKENS = 16_384
GPU_BATCH_TOKENS = 65_536


class Scorer(Backend):
    """A language model, an adapter, a small reader or a text classifier in this process.

    Its weights are loaded once, when they are first needed.

    Parameters
    ----------
    model
        The hub name or the folder.
    schema
        The features to ask for, or their TOML file. The default is those that the model was trained
        on, or else the paper's seven.
    soft
        Give each feature's expected value instead of its likeliest.
    day_tokens
        The limit on one day's text, in tokens. The default is what the model was trained with, or
        else 1,024.
    batch_tokens
        The limit on the tokens in one batch. It is halved whenever memory runs out.
    device
        One device, or several that share the batches. The default is every GPU, or else the CPU.
    dtype
        The number format. The default is the fastest that keeps what the model has learned.
    allow_unknown_prompt
        Accept an adapter that Primo did not train, and that may never have seen its prompt.

    Attributes
    ----------
    source
        The model's files. Its `card` says what the model was trained on.
    encoder
        Turns a day into the model's tokens.
    devices
        The devices in use.
    """

    def __init__(
        self,
        model: str | Path,
        *,
        schema: SchemaSource | None = None,
        soft: bool = False,
        day_tokens: int | None = None,
        batch_tokens: int | None = None,
        device: str | Sequence[str] | None = None,
        dtype: torch.dtype | None = None,
        allow_unknown_prompt: bool = False,
    ) -> None:
        self.source = ModelSource(model, schema)
        if not allow_unknown_prompt:
            self.source.require_known_prompt()
        self.encoder: Encoder | PassageEncoder = (
            self.source.passages if self.source.is_classifier else self.source.encoder
        )
        self.soft = soft
        named = [device] if isinstance(device, str | torch.device) else device
        self.devices = [torch.device(name) for name in named] if named else all_devices()
        self.device = self.devices[0]
        self.dtype = dtype or self.source.dtype(self.device)
        wanted = day_tokens or self.source.card.day_tokens or DEFAULT_DAY_TOKENS
        self.day_tokens = min(wanted, self.encoder.room(self.source.context))
        on_cpu = self.device.type == "cpu"
        self.batch_tokens = batch_tokens or (CPU_BATCH_TOKENS if on_cpu else GPU_BATCH_TOKENS)
        self.provenance = self.source.provenance(str(self.dtype), soft, self.day_tokens)
        self._decoders: dict[int, Decoder | PlainDecoder | Classifier] = {}

    def load(self) -> "Scorer":
        """Load the weights now, so that the first request does not wait for them.

        Returns
        -------
        Scorer
            This scorer.
        """
        self._decoder(0)
        return self

    def fit(self, day: TickerDay) -> TickerDay:
        return self.encoder.fit(self.shown(day), self.day_tokens)

    def plan(self, days: Sequence[TickerDay]) -> list[list[TickerDay]]:
        """Group days into batches of similar length, each within `batch_tokens`.

        The longest come first, so that memory runs out at once if it is going to. Planning what is
        left after some batches gives the remaining batches, so a resumed run repeats exactly.

        Parameters
        ----------
        days
            Days from `fit`.

        Returns
        -------
        list
            The days of each batch.
        """
        lengths = {day: len(self.encoder.tail(day)) for day in days}
        ordered = sorted(lengths, key=lambda day: -lengths[day])
        batches, start = [], 0
        while start < len(ordered):
            rows = max(
                1, self.batch_tokens // (self._decoder(0).overhead + lengths[ordered[start]])
            )
            batches.append(ordered[start : start + rows])
            start += rows
        return batches

    def batches(self, days: Sequence[TickerDay]) -> Iterator[Batch]:
        waiting = deque(self.plan(days))
        if len(self.devices) > 1 and len(waiting) > 1:
            yield from self._on_all_devices(waiting)
        while waiting:
            yield self._score(0, waiting.popleft())

    def _on_all_devices(self, waiting: deque[list[TickerDay]]) -> Iterator[Batch]:
        """A thread for each device, which spends its time waiting for that device."""
        idle = list(range(min(len(self.devices), len(waiting))))
        for number in idle:  # Transformers cannot load two models at once
            self._decoder(number)
        running: dict[Future[Batch], int] = {}
        with ThreadPoolExecutor(len(idle)) as pool:
            while waiting or running:
                while waiting and idle:
                    number = idle.pop()
                    running[pool.submit(self._score, number, waiting.popleft())] = number
                for call in wait(running, return_when=FIRST_COMPLETED).done:
                    idle.append(running.pop(call))
                    yield call.result()

    def _score(self, number: int, days: list[TickerDay]) -> Batch:
        """The scores of a planned batch, in parts if memory has run out."""
        decoder, scores = self._decoder(number), {}
        while days:
            part = self.plan(days)[0]
            tails = [self.encoder.tail(day) for day in part]
            try:
                rows = decoder.decode(tails).tolist()
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                self._halve(len(tails), decoder.overhead + len(tails[0]))
                continue
            for day, row in zip(part, rows, strict=True):
                scores[day] = tuple(round(value, 4) for value in row)
            days = [day for day in days if day not in scores]
        return scores

    def _decoder(self, number: int) -> Decoder | PlainDecoder | Classifier:
        if number not in self._decoders:
            device = self.devices[number]
            console.print(f"Loading {self.source.name} on {describe(device, self.dtype)}.")
            model = load_model(self.source, device, self.dtype)
            self._decoders[number] = self._decoder_of(model)
        return self._decoders[number]

    def _decoder_of(self, model: Any) -> Decoder | PlainDecoder | Classifier:
        if isinstance(self.encoder, PassageEncoder):
            return Classifier(model, self.source.heads, self.soft)
        try:
            return decoder_for(model, self.encoder, self.soft, self.day_tokens)
        except (RuntimeError, MemoryError) as error:
            raise _too_long() if is_out_of_memory(error) else error from None

    def _halve(self, rows: int, row_tokens: int) -> None:
        if rows == 1:
            raise _too_long() from None
        self.batch_tokens = rows // 2 * row_tokens
        console.print(f"Out of memory: going on with {self.batch_tokens} tokens a batch.")


def _too_long() -> InputError:
    return InputError(
        "The longest day does not fit in memory. Lower --day-tokens, or use a smaller model. "
        "The days scored so far are kept."
    )
