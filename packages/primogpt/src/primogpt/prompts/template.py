"""The one prompt of labelling, training and scoring. Its fixed text comes first."""

import re
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

from primogpt.prompts.days import MOVES, WITHHELD, Article, TickerDay
from qtcore.errors import InputError
from qtcore.schema import PAPER_SCHEMA, Schema

# Adapters and cached scores belong to one wording: any change to it needs a new version.
PROMPT_VERSION = "1"
DEFAULT_DAY_TOKENS = 1_024

_PAPER_TASK = (
    "Rate what this news means for the stock. Positive is good, 0 is no effect. "
    "Discount hype. Answer in JSON:"
)
_OWN_TASK = "Rate this news about the stock on each scale. Answer in JSON:"
_QUESTION = re.compile(r"(\w+) (-?\d) to (-?\d): (.+)")

_DAY = re.compile(
    r"Stock: (?P<ticker>.*)\n(?:Company: (?P<company>.*)\n)?"
    r"(?P<news>(?:- .*\n(?:> .*\n)?)*)(?:Last move: (?P<move>.*)\n)?"
)
_ARTICLE = re.compile(r"- (.*)\n(?:> (.*)\n)?")
_BINS = {words: name for name, words in MOVES.items()} | {"unknown": None, None: WITHHELD}


@lru_cache
def instruction(schema: Schema) -> str:
    """The fixed part of the prompt."""
    questions = (
        f"{name} {feature.scale[0]} to {feature.scale[1]}: {feature.guidance}"
        for name, feature in schema.features.items()
    )
    return "\n".join([_PAPER_TASK if schema == PAPER_SCHEMA else _OWN_TASK, *questions])


@lru_cache
def parse_instruction(text: str) -> Schema | None:
    """The inverse of `instruction`, or None for any other text. So data carries its schema."""
    # Editors change line endings, which must not make Primo's own data plain Alpaca.
    if text.split() == instruction(PAPER_SCHEMA).split():
        return PAPER_SCHEMA
    task, *lines = (line.strip() for line in text.strip().splitlines() or [""])
    if task != _OWN_TASK:
        return None
    features = {}
    for line in filter(None, lines):
        if not (found := _QUESTION.fullmatch(line)):
            raise InputError(f"the instruction's line {line[:60]!r} is no feature. Repair it.")
        features[found[1]] = int(found[2]), int(found[3]), found[4]
    return Schema.of(**features)


def day_text(day: TickerDay) -> str:
    """The part of the prompt that changes from day to day."""
    company = f"Company: {day.company}\n" if day.company else ""
    news = "".join(_headline(item.headline) + _summary(item.summary) for item in day.articles)
    if day.move == WITHHELD:
        return f"Stock: {day.ticker}\n{company}{news}".removesuffix("\n")
    move = MOVES[day.move] if day.move else "unknown"
    return f"Stock: {day.ticker}\n{company}{news}Last move: {move}"


def parse_day(text: str) -> TickerDay | None:
    """The inverse of `day_text`, or None for any other text."""
    found = _DAY.fullmatch(text + "\n")
    if not found or found["move"] not in _BINS:
        return None
    articles = tuple(Article(*parts) for parts in _ARTICLE.findall(found["news"]))
    return TickerDay(found["ticker"], _BINS[found["move"]], articles, found["company"] or "")


def estimate_tokens(text: str) -> int:
    """A count for models whose tokenizer is out of reach: four bytes to a token."""
    return -(-len(text.encode()) // 4)


def fit_day(day: TickerDay, budget: int, count: Callable[[str], int]) -> TickerDay:
    """The day, cut to `budget` tokens: headlines in order, then each summary that still fits."""
    if not day.articles:
        return day
    room = budget - count(day_text(TickerDay(day.ticker, day.move, (), day.company)))
    kept = []
    for article in day.articles:
        cost = count(_headline(article.headline))
        if cost > room:
            break
        kept.append(article)
        room -= cost

    if not kept:
        headline = day.articles[0].headline
        lengths = range(1, len(headline))
        length = bisect_right(lengths, room, key=lambda n: count(_headline(headline[:n].rstrip())))
        if length == 0:
            raise InputError(
                f"{max(budget, 0)} tokens a day leave no room for news about {day.ticker}. "
                "Raise --day-tokens, or day_tokens and max_tokens in a recipe."
            )
        return replace(day, articles=(Article(headline[:length]),))

    for position, article in enumerate(kept):
        cost = count(_summary(article.summary))
        if cost <= room:
            room -= cost
        else:
            kept[position] = Article(article.headline)
    return day if tuple(kept) == day.articles else replace(day, articles=tuple(kept))


def _headline(text: str) -> str:
    return f"- {text}\n"


def _summary(text: str) -> str:
    return f"> {text}\n" if text else ""
