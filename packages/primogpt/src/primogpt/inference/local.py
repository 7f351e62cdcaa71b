"""A model in this process that scores ticker-days."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import torch

from primogpt.inference.backend import Backend
from primogpt.inference.decoding import Decoder
from primogpt.models.loading import ModelSource, best_device, best_dtype
from primogpt.prompts.answers import Scores
from primogpt.prompts.days import TickerDay
from primogpt.prompts.template import DEFAULT_DAY_TOKENS
from qtcore.errors import InputError
from qtcore.progress import console

CPU_BATCH_TOKENS = 16_384
GPU_BATCH_TOKENS = 65_536


class Scorer(Backend):
    """A base model or an adapter. Its weights are loaded once, when first needed.

    Parameters
    ----------
    model
        A hub name, a model's folder or an adapter's folder.
    soft
        Give each feature's expected value instead of its likeliest.
    day_tokens
        The most tokens of one day's text. By default, what the adapter was trained with.
    batch_tokens
        The most tokens in memory at once. Halved whenever memory runs out.
    device, dtype
        By default, the fastest that this machine has.
    """

    def __init__(
        self,
        model: str | Path,
        *,
        soft: bool = False,
        day_tokens: int | None = None,
        batch_tokens: int | None = None,
        device: str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        self.source = ModelSource(model)
        self.encoder = self.source.encoder
        self.soft = soft
        self.device = torch.device(device) if device else best_device()
        self.dtype = dtype or best_dtype(self.device)
        wanted = day_tokens or self.source.card.day_tokens or DEFAULT_DAY_TOKENS
        self.day_tokens = min(wanted, self.encoder.room(self.source.context))
        on_cpu = self.device.type == "cpu"
        self.batch_tokens = batch_tokens or (CPU_BATCH_TOKENS if on_cpu else GPU_BATCH_TOKENS)

        self.provenance = self.source.card.provenance(
            self.source.name, self.source.fingerprint, str(self.dtype), soft, self.day_tokens
        )

    def load(self) -> "Scorer":
        """Read the weights now, so that the first request does not wait for them."""
        _ = self._decoder
        return self

    def fit(self, day: TickerDay) -> TickerDay:
        return self.encoder.fit(day, self.day_tokens)

    def plan(self, days: Sequence[TickerDay]) -> list[list[TickerDay]]:
        """Fitted days in batches of similar length, each within the token budget.

        The longest come first, so that memory runs out at once if it is going to. Planning what
        is left after some batches gives the remaining batches, so a resumed run repeats exactly.
        """
        lengths = {day: len(self.encoder.tail(day)) for day in days}
        ordered = sorted(lengths, key=lambda day: -lengths[day])
        batches, start = [], 0
        while start < len(ordered):
            rows = max(1, self.batch_tokens // (self._decoder.overhead + lengths[ordered[start]]))
            batches.append(ordered[start : start + rows])
            start += rows
        return batches

    def batches(self, days: Sequence[TickerDay]) -> Iterator[dict[TickerDay, Scores]]:
        waiting = self.plan(days)
        while waiting:
            tails = [self.encoder.tail(day) for day in waiting[0]]
            try:
                scores = self._decoder.decode(tails).tolist()
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                self._halve(len(tails), self._decoder.overhead + len(tails[0]))
                waiting = self.plan([day for batch in waiting for day in batch])
                continue
            rounded = (tuple(round(value, 4) for value in row) for row in scores)
            yield dict(zip(waiting.pop(0), rounded, strict=True))

    @cached_property
    def _decoder(self) -> Decoder:
        return Decoder(self.source.load(self.device, self.dtype), self.encoder, self.soft)

    def _halve(self, rows: int, row_tokens: int) -> None:
        if rows == 1:
            raise InputError(
                f"One day of {row_tokens} tokens does not fit in memory. Lower --day-tokens, or "
                "use a smaller model. The days scored so far are kept."
            ) from None
        self.batch_tokens = rows // 2 * row_tokens
        console.print(f"Out of memory: going on with {self.batch_tokens} tokens a batch.")


def is_out_of_memory(error: Exception) -> bool:
    # Only CUDA has an error class for it.
    phrases = ("out of memory", "can't allocate memory")
    known = isinstance(error, torch.OutOfMemoryError | MemoryError)
    return known or any(phrase in str(error) for phrase in phrases)
