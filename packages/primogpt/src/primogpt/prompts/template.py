"""The one prompt of labelling, training and scoring. Its fixed text comes first."""

import re
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace

from primogpt.prompts.days import MOVES, Article, TickerDay
from qtcore.errors import InputError
from qtcore.scales import SCALES

# Adapters and cached scores belong to one wording: any change to it needs a new version.
PROMPT_VERSION = "1"
DEFAULT_DAY_TOKENS = 1_024

MEANINGS = {
    "news_relevance": "to this company",
    "sentiment": "negative, neutral or positive",
    "price_impact_potential": "next session",
    "trend_direction": "of the stock",
    "earnings_impact": "future profit",
    "investor_confidence": "change",
    "risk_profile_change": "positive is safer",
}
INSTRUCTION = "\n".join(
    [
        "Rate what this news means for the stock. Positive is good, 0 is no effect. "
        "Discount hype. Answer in JSON:",
        *(f"{name} {low} to {high}: {MEANINGS[name]}" for name, (low, high) in SCALES.items()),
    ]
)

_DAY = re.compile(
    r"Stock: (?P<ticker>.*)\n(?:Company: (?P<company>.*)\n)?"
    r"(?P<news>(?:- .*\n(?:> .*\n)?)*)Last move: (?P<move>.*)"
)
_ARTICLE = re.compile(r"- (.*)\n(?:> (.*)\n)?")
_BINS = {words: name for name, words in MOVES.items()} | {"unknown": None}


def day_text(day: TickerDay) -> str:
    """The part of the prompt that changes from day to day."""
    company = f"Company: {day.company}\n" if day.company else ""
    news = "".join(_headline(item.headline) + _summary(item.summary) for item in day.articles)
    move = MOVES[day.move] if day.move else "unknown"
    return f"Stock: {day.ticker}\n{company}{news}Last move: {move}"


def parse_day(text: str) -> TickerDay | None:
    """The inverse of `day_text`, or None for any other text."""
    found = _DAY.fullmatch(text)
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
    room = budget - count(day_text(replace(day, articles=())))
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
    return replace(day, articles=tuple(kept))


def _headline(text: str) -> str:
    return f"- {text}\n"


def _summary(text: str) -> str:
    return f"> {text}\n" if text else ""
