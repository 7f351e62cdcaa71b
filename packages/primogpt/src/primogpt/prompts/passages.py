"""A day as a small reader or a text classifier sees it: its news, and no instruction."""

from functools import lru_cache
from typing import TYPE_CHECKING

from tokenizers import Tokenizer

from primogpt.prompts.days import MOVES, TickerDay
from primogpt.prompts.template import fit_day
from qtcore.errors import InputError

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

# Planning and scoring a chunk of days ask for each one's tokens several times.
REMEMBERED_DAYS = 4_096


def passage(day: TickerDay) -> str:
    """The headlines, newest first, then the summaries, the company's facts and the last move."""
    parts = [article.headline for article in day.articles]
    parts += [article.summary for article in day.articles]
    parts += [day.company, f"Last move: {MOVES[day.move]}" if day.move in MOVES else ""]
    return " | ".join(filter(None, parts))


class PassageEncoder:
    """Has the methods of `Encoder` that a scorer needs. `context` is the model's longest input."""

    def __init__(self, tokenizer: "PreTrainedTokenizerFast", context: int) -> None:
        if getattr(tokenizer, "backend_tokenizer", None) is None:
            raise InputError(f"{tokenizer.name_or_path} has no tokenizer.json. Use another model.")
        self.tokenizer = tokenizer
        self._context = min(context, tokenizer.model_max_length)
        self._backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._backend.no_padding()
        self._backend.enable_truncation(self._context)
        self.tail = lru_cache(REMEMBERED_DAYS)(self._tail)

    def count(self, text: str) -> int:
        return len(self._backend.encode(text, add_special_tokens=False))

    def room(self, context: int) -> int:
        """How many tokens of a day fit in `context`, beside the marks at its ends."""
        return min(context, self._context) - self.tokenizer.num_special_tokens_to_add()

    def fit(self, day: TickerDay, budget: int) -> TickerDay:
        if not day.articles or len(self.tail(day)) <= budget:
            return day
        return fit_day(day, budget, self.count)

    def _tail(self, day: TickerDay) -> list[int]:
        return self._backend.encode(passage(day)).ids
