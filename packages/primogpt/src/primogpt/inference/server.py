"""Scoring through an OpenAI-compatible server, by JSON schema."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from primogpt.inference.backend import Backend
from primogpt.models.cards import ModelCard, knowledge_cutoff
from primogpt.prompts.answers import Scores
from primogpt.prompts.days import TickerDay
from primogpt.prompts.template import DEFAULT_DAY_TOKENS, PROMPT, day_text, estimate_tokens, fit_day
from primogpt.remote.chat import Asker, server_chat
from qtcore.errors import InputError

MAX_ANSWER_TOKENS = 200


class ServerScorer(Backend):
    """A model that vLLM, llama.cpp or the like serves at `url`.

    If `model` is also a folder here, such as one from `export`, its tokenizer cuts the days, its
    dates go into the feature file, and cached scores are tied to its files. Otherwise tokens are
    estimated, and cached scores are tied to the address and the name. `served_name` is what the
    server calls the model, if that is not `model`.
    """

    def __init__(
        self,
        url: str,
        model: str | Path,
        *,
        served_name: str | None = None,
        day_tokens: int | None = None,
        concurrency: int = 16,
    ) -> None:
        name = served_name or str(model)
        chat = server_chat(url, name, temperature=0, seed=0, max_tokens=MAX_ANSWER_TOKENS)
        self._asker = Asker(chat, f"{name} at {url}", student=True, concurrency=concurrency)
        self._count: Callable[[str], int] = estimate_tokens
        card = ModelCard(base_model=str(model), knowledge_cutoff=knowledge_cutoff(str(model)))
        weights = None
        if Path(model).is_dir():
            from primogpt.models.loading import ModelSource

            source = ModelSource(model)
            card, self._count = source.card, source.encoder.count
            weights = source.fingerprint
        self.day_tokens = day_tokens or card.day_tokens or DEFAULT_DAY_TOKENS
        self.provenance = card.provenance(
            str(model), weights, f"{chat.openai_api_base} {name}", False, self.day_tokens
        )

    def fit(self, day: TickerDay) -> TickerDay:
        return fit_day(day, self.day_tokens, self._count)

    def batches(self, days: Sequence[TickerDay]) -> Iterator[dict[TickerDay, Scores]]:
        prompts = (PROMPT.format_messages(day=day_text(day)) for day in days)
        for number, scores in self._asker.ask(prompts):
            if scores is None:
                day = days[number]
                raise InputError(
                    f"{self._asker.name} gave no valid scores for {day.ticker}'s news "
                    f"{day.articles[0].headline[:60]!r}. Check that the server enforces JSON "
                    "schemas, and run the command again. The answers so far are kept."
                )
            yield {days[number]: scores}
