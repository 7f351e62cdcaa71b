"""Instruction data written by a teacher model, or by the market."""

import json
import math
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from primogpt.cache import Cache, open_cache
from primogpt.datasets.alpaca import record_of
from primogpt.datasets.market import MARKET_SCHEMA, MarketMoves, market_scores
from primogpt.datasets.periods import check_period
from primogpt.datasets.selection import select_days
from primogpt.prompts.answers import answer_text, json_schema
from primogpt.prompts.days import MOVES, WITHHELD, TickerDay, move_bin
from primogpt.prompts.template import (
    DEFAULT_DAY_TOKENS,
    day_text,
    estimate_tokens,
    fit_day,
    instruction,
)
from qtcore.errors import InputError
from qtcore.progress import progress_bar
from qtcore.reading import Source
from qtcore.schema import PAPER_SCHEMA, Schema, SchemaSource
from qtcore.storage.provenance import MARKET

if TYPE_CHECKING:  # LangChain is slow to load, and neither the market nor a dry run needs it
    from langchain_core.language_models import BaseChatModel

HINDSIGHT = (
    "\n\nIn the next session the stock was {move}. Use that as context, but rate the news itself."
)
# A teacher that has failed on this many days, and on most of those tried, is not paid for more.
MAX_FAILED_DAYS = 5


@dataclass(frozen=True)
class _Query:
    """A day as the student will see it, and the question that the teacher is asked about it."""

    ticker: str
    session: pd.Timestamp
    day: TickerDay
    question: str


class LabelTable(pd.DataFrame):
    """Alpaca records, with the counts of the labelling that made them."""

    _metadata = ["summary"]  # noqa: RUF012
    summary: dict[str, int]


class Teacher:
    """A LangChain chat model, a name such as "openai:gpt-4o", or a model's name at `server`."""

    def __init__(self, model: "str | BaseChatModel", server: str | None = None) -> None:
        self._model, self._server = model, server
        if isinstance(model, str):
            self.name, self.identity = model, json.dumps([model.removeprefix("openai:"), server])
        else:
            named = getattr(model, "model_name", None) or getattr(model, "model", None)
            self.name = str(named or type(model).__name__)
            address = getattr(model, "openai_api_base", None) or getattr(model, "base_url", None)
            self.identity = json.dumps([address, model.asdict()], sort_keys=True, default=str)

    def chat(self) -> "BaseChatModel":
        from langchain.chat_models import init_chat_model

        from primogpt.remote.chat import server_chat

        if not isinstance(self._model, str):
            return self._model
        if self._server:
            return server_chat(self._server, self._model, temperature=0)
        try:
            return init_chat_model(self._model, temperature=0, max_retries=0)
        except Exception as error:
            # Each provider has its own error for a missing key or package.
            cause = str(error).strip().partition("\n")[0][:300]
            raise InputError(
                f"Cannot set up the teacher {self.name}: {cause}\nName it as PROVIDER:MODEL with "
                "the provider's key set (OPENAI_API_KEY for openai:gpt-4o), or give --server."
            ) from None


def label(
    news: Source,
    prices: Source,
    teacher: "str | BaseChatModel",
    *,
    schema: SchemaSource | None = None,
    server: str | None = None,
    horizon: int = 0,
    tell_next_move: bool = False,
    day_tokens: int = DEFAULT_DAY_TOKENS,
    concurrency: int = 8,
    cache: str | Path | bool = True,
    dry_run: bool = False,
    **selection: Any,
) -> LabelTable:
    """Have a teacher model, or the market, label each ticker and session that has news.

    Parameters
    ----------
    news, prices
        Files, folders or DataFrames.
    teacher
        A LangChain chat model, a name such as "openai:gpt-4o", or a model's name at `server`.
        "market" labels each day with the reaction of its price, and uses no price after `end`.
    schema
        The features to ask for, or their TOML file. The default is the paper's seven.
    server
        The address of an OpenAI-compatible server that runs the teacher.
    horizon
        With "market", label with the return from the session's open to the open this many sessions
        later. With 0, label with the return from the last close to the session's open.
    tell_next_move
        Tell the teacher how the session ended, as the paper does. The record's prompt never holds
        that move.
    day_tokens
        The limit on one day's news, in estimated tokens.
    concurrency
        The number of calls to make at once.
    cache
        The folder in which answers are kept, True for the default one, or False for none.
    dry_run
        Make no call, and return only the counts.
    **selection
        The options of `select_days`.

    Returns
    -------
    DataFrame
        The Alpaca records. Its attribute `summary` counts the articles, the calls and the tokens.

    Examples
    --------
    >>> labels = primogpt.label("news/", "prices/", "market", end="2022-06-30")
    """
    if selection.get("fill", "next-open") != "next-open":
        raise InputError("Labels are for decisions before the open. Leave out fill.")
    if teacher == MARKET:
        if server or tell_next_move:
            raise InputError("--server and --tell-next-move are for a model. Leave them out.")
        MARKET_SCHEMA.require(schema, "the market's labels")
        return _label_by_market(news, prices, horizon, day_tokens, selection)
    if horizon:
        raise InputError("--horizon is for --teacher market. Leave it out.")
    schema = Schema.load(schema or PAPER_SCHEMA)
    selected = select_days(news, prices, **selection)
    fitted = [fit_day(day, day_tokens, estimate_tokens) for day in selected.days]
    queries = _queries(selected.rows, fitted, tell_next_move)
    source = Teacher(teacher, server)

    with open_cache(cache, f"teacher {source.identity} {instruction(schema)}") as store:
        questions = dict.fromkeys(query.question for query in queries)
        missing = [question for question in questions if store.get(question) is None]
        summary = (
            selected.summary(fitted)
            | _cost(missing, schema)
            | {"cached": len(questions) - len(missing)}
        )
        if missing and not dry_run:
            _ask(source, schema, concurrency, missing, store)
        answers = [] if dry_run else [(query, store.get(query.question)) for query in queries]

    table = LabelTable(
        record_of(query.day, query.ticker, query.session, scores, source.name, schema)
        for query, scores in answers
        if scores
    )
    if table.empty and not dry_run:
        raise _no_answers(source.name, len(queries))
    table.summary = summary | {"examples": len(table), "failed": len(answers) - len(table)}
    return table


def _label_by_market(
    news: Source, prices: Source, horizon: int, day_tokens: int, selection: dict[str, Any]
) -> LabelTable:
    if horizon < 0:
        raise InputError(f"The horizon is {horizon}. Give a number of sessions, such as 5.")
    selected = select_days(news, prices, **selection)
    _, end = check_period(None, selection.get("end"))
    options = {
        key: selection[key] for key in ("universe", "exchange", "timezone") & selection.keys()
    }
    market = MarketMoves(prices, end=end, **options)
    last_day = f"{end or market.sessions[-1]:%Y-%m-%d}"
    fitted = [
        fit_day(
            TickerDay(day.ticker, WITHHELD, day.articles, day.company), day_tokens, estimate_tokens
        )
        if day.articles
        else day
        for day in selected.days
    ]
    rows = selected.rows[[bool(day.articles) for day in fitted]]
    labelled = rows.join(market.of(rows, horizon)).dropna(subset="move")
    if labelled.empty:
        raise InputError(
            "No session has both news and a move to label it with, which takes a month of earlier "
            "prices. Widen the period or the filters, or add prices."
        )
    columns = ["ticker", "session", "move", "known_on"]
    table = LabelTable(
        record_of(fitted[n], ticker, session, market_scores(move), MARKET, MARKET_SCHEMA)
        | {"known_on": str(known_on.date()), "labels_end": last_day}
        for n, ticker, session, move, known_on in labelled[columns].astype(object).itertuples()
    )
    counts = {"examples": len(table), "unpriced": len(rows) - len(table)}
    table.summary = selected.summary(fitted) | counts
    return table


def _queries(rows: pd.DataFrame, days: list[TickerDay], tell_next_move: bool) -> list[_Query]:
    queries = []
    columns = (rows[name] for name in ("ticker", "session", "next_move"))
    for ticker, session, next_move, day in zip(*columns, days, strict=True):
        if not day.articles or (tell_next_move and math.isnan(next_move)):
            continue
        hindsight = HINDSIGHT.format(move=MOVES[str(move_bin(next_move))]) if tell_next_move else ""
        queries.append(_Query(ticker, session, day, day_text(day) + hindsight))
    if not queries:
        raise InputError("No session has news to label. Widen the period or the filters.")
    return queries


def _cost(questions: list[str], schema: Schema) -> dict[str, int]:
    fixed = estimate_tokens(instruction(schema) + json.dumps(json_schema(schema, student=False)))
    answer = answer_text((-1,) * len(schema.features), schema)
    return {
        "calls": len(questions),
        "input_tokens": sum(fixed + estimate_tokens(question) for question in questions),
        "output_tokens": len(questions) * estimate_tokens(answer),
    }


def _ask(
    teacher: Teacher, schema: Schema, concurrency: int, questions: list[str], store: Cache
) -> None:
    from primogpt.remote.chat import Asker

    asker = Asker(teacher.chat(), teacher.name, schema, False, concurrency)
    answered = failed = 0

    def hopeless() -> bool:
        return failed >= MAX_FAILED_DAYS and failed > answered

    # The generator is read as calls end, so it stops the asking once that is hopeless.
    wanted = takewhile(lambda _: not hopeless(), questions)
    with progress_bar() as bar:
        task = bar.add_task(f"Labelling {len(questions):,} days", total=len(questions))
        for number, scores in asker.ask(wanted):
            if scores is None:
                failed += 1
            else:
                answered += 1
                store.put({questions[number]: scores})
            bar.advance(task)
    if answered + failed < len(questions) or hopeless():
        raise _no_answers(asker.name, failed)


def _no_answers(teacher: str, days: int) -> InputError:
    return InputError(
        f"{teacher} gave no valid scores for {days} days. Choose a teacher with structured "
        "output, or run the command again. The answers so far are kept."
    )
