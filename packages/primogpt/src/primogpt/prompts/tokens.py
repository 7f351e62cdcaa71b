"""Prompts and answers as token ids, the same for training and scoring."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from jinja2 import TemplateError
from tokenizers import Tokenizer

from primogpt.prompts.answers import Scores, answer_fields
from primogpt.prompts.days import TickerDay
from primogpt.prompts.template import day_text, fit_day, instruction
from qtcore.errors import InputError
from qtcore.schema import PAPER_SCHEMA, Schema

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

# The `input_ids` of an example, and its `labels`.
Row = dict[str, list[int]]
# The label of a token that carries no loss.
IGNORED = -100

# Stand-ins that show where a chat template puts each message.
_SYSTEM, _USER, _REPLY = _MARKS = ["\ue000", "\ue001", "\ue002"]
# Some Llama templates print today's date, which would change every prompt overnight.
_TEMPLATE_DATE = "26 Jul 2024"


class Encoder:
    """Only the chat template yields control tokens here; users' text is always plain text."""

    def __init__(self, tokenizer: "PreTrainedTokenizerFast", schema: Schema = PAPER_SCHEMA) -> None:
        self.tokenizer, self.schema = tokenizer, schema
        backend = getattr(tokenizer, "backend_tokenizer", None)
        if backend is None:
            raise InputError(
                f"{tokenizer.name_or_path} has no tokenizer.json, so its scores cannot be read "
                "here. Use another model, or give its name at a --server."
            )
        self._plain = Tokenizer(backend.model)
        self._plain.normalizer = backend.normalizer
        self._plain.pre_tokenizer = backend.pre_tokenizer

        opening, rest = self._frame().split(_SYSTEM)
        between, rest = rest.split(_USER)
        cue, ending = rest.split(_REPLY)
        self._opening, self._between, self._cue, self.ending = (
            tokenizer.encode(part, add_special_tokens=False)
            for part in (opening, between, cue, ending.rstrip())
        )
        self.prefix = self.fixed(instruction(schema))

        # An answer is key, value, key, value and so on. A value may take several tokens.
        self.keys: dict[str, list[int]] = {}
        self.values: dict[str, list[list[int]]] = {}
        written, pending = "", "{"
        for name, (word, spellings) in answer_fields(schema).items():
            is_word = isinstance(spellings[0], str)
            key = f'{pending}"{word}":' + (' "' if is_word else "")
            texts = [str(value) if is_word else f" {value}" for value in spellings]
            self.keys[name] = self._after(written, key)
            self.values[name] = [self._after(written + key, text) for text in texts]
            written += key + texts[0]
            pending = '", ' if is_word else ", "
        self._closing = self._after(written, "}") + self.ending
        # The tokens that any value has, and the most that a sequence holds besides its day.
        values = [value for spellings in self.values.values() for value in spellings]
        self.candidates = sorted({token for value in values for token in value})
        longest = sum(
            len(key) + max(map(len, self.values[name])) for name, key in self.keys.items()
        )
        self.overhead = len(self.prefix) + len(self._cue) + longest + len(self._closing)

    def text(self, text: str) -> list[int]:
        return self._plain.encode(text).ids

    def count(self, text: str) -> int:
        return len(self._plain.encode(text))

    def fixed(self, task: str) -> list[int]:
        """Everything before the user's message."""
        return self._opening + self.text(task) + self._between

    def turn(self, message: str) -> list[int]:
        """The user's message, and the cue for the reply."""
        return self.text(message) + self._cue

    def fit(self, day: TickerDay, budget: int) -> TickerDay:
        return fit_day(day, budget, self.count)

    def tail(self, day: TickerDay) -> list[int]:
        """What follows `prefix` in a day's prompt."""
        return self.turn(day_text(day))

    def parts(self, scores: Sequence[float]) -> Iterator[tuple[list[int], list[int]]]:
        """The tokens of each key of an answer, and of its value."""
        named = dict(zip(self.schema.features, scores, strict=True))
        for name, key in self.keys.items():
            yield key, self.values[name][self.schema.features[name].values.index(int(named[name]))]

    def answer(self, scores: Scores) -> tuple[list[int], list[int]]:
        """An answer's tokens and labels. Only its values carry loss, since its keys are fed."""
        ids, labels = [], []
        for key, value in self.parts(scores):
            ids += key + value
            labels += [IGNORED] * len(key) + value
        return ids + self._closing, labels + [IGNORED] * len(self._closing)

    def room(self, context: int) -> int:
        """How many tokens of a day fit in `context`, beside the fixed text and the answer."""
        return context - self.overhead

    def _frame(self) -> str:
        """A whole exchange, with stand-ins for the three messages."""
        # Some templates refuse a system message, and some drop it once there is a reply.
        forms = [{"system": _SYSTEM, "user": _USER}, {"user": f"{_SYSTEM}\n\n{_USER}"}]
        for messages in forms if self.tokenizer.chat_template else ():
            with suppress(TemplateError, TypeError):
                frame = self._chat(**messages, assistant=_REPLY)
                if [mark for mark in frame if mark in _MARKS] == _MARKS:
                    return frame
        start, end = self.tokenizer.bos_token or "", self.tokenizer.eos_token or ""
        return f"{start}{_SYSTEM}\n\n### Input:\n{_USER}\n\n### Response:\n{_REPLY}{end}"

    def _chat(self, **contents: str) -> str:
        messages = [{"role": role, "content": content} for role, content in contents.items()]
        return self.tokenizer.apply_chat_template(
            messages, tokenize=False, date_string=_TEMPLATE_DATE
        )

    def _after(self, context: str, text: str) -> list[int]:
        """The tokens that `text` has when it follows `context`."""
        start, whole = self.text(context), self.text(context + text)
        if whole[: len(start)] != start:
            raise InputError(
                f"The tokenizer of {self.tokenizer.name_or_path} joins numbers to the text "
                "around them, so its scores cannot be read. Use a Llama-family model."
            )
        return whole[len(start) :]
