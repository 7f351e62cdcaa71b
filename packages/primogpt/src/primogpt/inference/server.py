"""Scoring through an OpenAI-compatible server."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from primogpt.inference.backend import Backend
from primogpt.inference.search import Tokens, read_scores
from primogpt.models.cards import ModelCard, knowledge_cutoff
from primogpt.prompts.answers import Scores
from primogpt.prompts.days import TickerDay
from primogpt.prompts.template import DEFAULT_DAY_TOKENS, day_text, estimate_tokens, fit_day
from primogpt.prompts.tokens import Encoder
from primogpt.remote.calls import MAX_CONCURRENCY, Caller, Patiently
from primogpt.remote.completions import CompletionServer, Lanes
from qtcore.errors import InputError
from qtcore.schema import PAPER_SCHEMA, Schema, SchemaSource

if TYPE_CHECKING:
    from primogpt.models.source import ModelSource

MAX_ANSWER_TOKENS = 200
# Hosted models have rate limits, whereas vLLM is at its fastest with a few hundred prompts.
CHAT_CONCURRENCY = 16
TOKEN_CONCURRENCY = 256


class ServerScorer(Backend):
    """A model that vLLM, llama.cpp or a hosted service runs.

    If the model's tokenizer is available, vLLM and llama.cpp are sent exactly the tokens of a local
    run. Any other model is asked through the chat route, with a JSON schema.

    Parameters
    ----------
    url
        The server's address, such as `http://localhost:8000/v1`.
    model
        The model's folder, such as one from `export`, its hub name, or the server's name for it.
    served_name
        What the server calls the model, if that is not `model`.
    schema, soft, day_tokens, allow_unknown_prompt
        As for `Scorer`. The chat route gives no soft scores.
    concurrency
        The number of days to score at once. The default is enough to keep the server busy.
    """

    def __init__(
        self,
        url: str,
        model: str | Path,
        *,
        served_name: str | None = None,
        schema: SchemaSource | None = None,
        soft: bool = False,
        day_tokens: int | None = None,
        concurrency: int | None = None,
        allow_unknown_prompt: bool = False,
    ) -> None:
        self._server = CompletionServer(url, served_name or str(model))
        self._name, self._concurrency = f"{self._server.model} at {url}", concurrency
        self._caller(concurrency or 1)  # refuses a concurrency out of range
        schema = None if schema is None else Schema.load(schema)
        source = self._find(model, schema)
        if source and not allow_unknown_prompt:
            source.require_known_prompt()
        # The tokens of a local run, or None for the chat route.
        self._encoder: Encoder | None = None
        if source and (source.trained_by_primo or self._inquire(self._server.takes_tokens)):
            self._encoder = source.encoder
        elif soft:
            raise InputError(
                "Soft scores need a local model, or vLLM or llama.cpp with the model's folder or "
                "hub name as --model."
            )

        card = ModelCard(
            base_model=str(model),
            knowledge_cutoff=knowledge_cutoff(str(model)),
            feature_schema=schema or PAPER_SCHEMA,
        )
        self.day_tokens = (
            day_tokens or (source.card if source else card).day_tokens or DEFAULT_DAY_TOKENS
        )
        runner = (
            f"{self._server.address} {self._server.model} {'tokens' if self._encoder else 'chat'}"
        )
        if source:
            self.day_tokens = min(self.day_tokens, source.encoder.room(source.context))
            self.provenance = source.provenance(runner, soft, self.day_tokens)
        else:
            self.provenance = card.provenance(str(model), None, runner, soft, self.day_tokens)
        self._count = source.encoder.count if source else estimate_tokens

    def fit(self, day: TickerDay) -> TickerDay:
        return fit_day(self.shown(day), self.day_tokens, self._count)

    def batches(self, days: Sequence[TickerDay]) -> Iterator[dict[TickerDay, Scores]]:
        answers = self._by_tokens(days, self._encoder) if self._encoder else self._by_chat(days)
        for number, scores in answers:
            if scores is None:
                day = days[number]
                raise InputError(
                    f"{self._name} gave no valid scores for {day.ticker}'s news "
                    f"{day.articles[0].headline[:60]!r}. Check that the server enforces JSON "
                    "schemas, and run the command again. The answers so far are kept."
                )
            yield {days[number]: scores}

    def _find(self, model: str | Path, schema: Schema | None) -> "ModelSource | None":
        """The model's files. A hosted model's name is not looked up on the hub."""
        is_folder = Path(model).is_dir()
        if not (is_folder or ("/" in str(model) and self._inquire(self._server.takes_tokens))):
            return None
        from primogpt.models.source import ModelSource

        with suppress(*() if is_folder else (InputError,)):
            return ModelSource(model, schema)
        return None

    def _caller(self, concurrency: int) -> Caller:
        return Caller(self._name, [self._server.key], concurrency)

    def _inquire(self, question: Callable[[], Any]) -> Any:
        [(_, answer)] = self._caller(1).map(lambda ask, patiently: patiently(ask), [question])
        return answer

    def _by_chat(self, days: Sequence[TickerDay]) -> Iterator[tuple[int, Scores | None]]:
        from primogpt.remote.chat import Asker, server_chat

        options = {"temperature": 0, "seed": 0, "max_tokens": MAX_ANSWER_TOKENS}
        chat = server_chat(str(self._server.address), self._server.model, **options)
        asker = Asker(chat, self._name, self.schema, True, self._concurrency or CHAT_CONCURRENCY)
        return asker.ask(map(day_text, days))

    def _by_tokens(
        self, days: Sequence[TickerDay], encoder: Encoder
    ) -> Iterator[tuple[int, Scores]]:
        slots = self._inquire(lambda: self._server.slots)
        count = self._concurrency or min(slots or TOKEN_CONCURRENCY, MAX_CONCURRENCY)
        with closing(Lanes(self._server, min(count, len(days)))) as lanes:
            yield from self._caller(count).map(partial(self._read, encoder, lanes), days)

    def _read(self, encoder: Encoder, lanes: Lanes, day: TickerDay, patiently: Patiently) -> Scores:
        """The keys are fed and not generated, so each request adds a few tokens to the last."""
        prompt = encoder.prefix + encoder.tail(day)
        known: dict[Tokens, dict[int, float]] = {}

        def ask(answer: Tokens, choices: list[Tokens]) -> int:
            reply = patiently(partial(self._server.complete, lane, [*prompt, *answer], choices))
            spelled = encoder.tokenizer.decode(reply.tokens, skip_special_tokens=True)
            if reply.text.split() != spelled.split():
                raise self._other_model()
            for step, logits in enumerate(reply.alternatives):
                known[(*answer, *reply.tokens[:step])] = logits
            return reply.tokens[0]

        def next_logits(answer: Tokens, rests: list[Tokens]) -> dict[int, float]:
            allowed = {rest[0] for rest in rests}
            if answer not in known:
                ask(answer, rests)
            if allowed & known[answer].keys():
                return known[answer]
            # Servers list only the likeliest tokens, which need not include any value.
            chosen = ask(answer, [(token,) for token in sorted(allowed)])
            if chosen not in allowed:
                raise self._other_model()
            return {chosen: 0.0}

        with lanes.borrow() as lane:
            scores = read_scores(encoder, next_logits, self.provenance.soft)
        return tuple(round(value, 4) for value in scores)

    def _other_model(self) -> InputError:
        return InputError(
            f"{self._name} does not answer in this model's tokens. Check that it serves the model "
            "that --model names."
        )
