"""Hiding which company the news is about (Glasserman and Lin, arXiv 2309.17322).

A model that cannot tell the company cannot remember what became of it. Few news files list the
companies' names, so they are also learned from the headlines, and only from those known by then.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import Any

from primogpt.prompts.days import ANONYMOUS, Article, TickerDay

# A word is a name if it is in this many of a ticker's headlines, and in this share of them,
MIN_HEADLINES = 2
MIN_SHARE = 0.2
# and if that share is so many times its share of the other tickers' headlines.
MIN_LIFT = 4

_WORD = re.compile(r"\w+(?:[&.]\w+)*")
_NAME_FACT = re.compile(
    r"(?:^|; )(?:company|security|(?:(?:company|short|long|former|other)[ _]?)?names?|alias(?:es)?)"
    r" ([^;]+)"
)
_FORMS = "Inc|Incorporated|Corp|Corporation|Co|Cos|Company|Ltd|Limited|Plc|LLC|Group|Holdings"
_SUFFIX = re.compile(rf"(?:,? (?:& )?(?:{_FORMS})\b\.?)+$", re.IGNORECASE)
_RUN = re.compile(rf"{ANONYMOUS}(?:(?:,? |-| & | of | and )(?:{ANONYMOUS}|(?:{_FORMS})\b))+")
# Headlines in title case give these a capital, however much one company's feed is full of them.
_ORDINARY = frozenset(
    re.findall(
        r"\w+",
        """a about after an and are as at be by can for from has how in into is it its new not now
        of on or over than that the this to up vs was what why will with you your annual
        announce announces announced appoints brief buy call cash ceo common conference declares
        dividend earnings financial first fiscal fourth full host investor investors launches
        market million billion names per present price profit q1 q2 q3 q4 quarter quarterly release
        report reports results revenue sales says second sell share shares stock stocks third today
        update webcast year ai nasdaq nyse inc corp corporation co company ltd plc group""",
    )
)


def anonymise(day: TickerDay, learned: Collection[str] = ()) -> TickerDay:
    """The day without its ticker, its company's facts, the names among those, and `learned`."""
    if day.ticker == ANONYMOUS:
        return day
    articles: tuple[Article, ...] = ()
    if day.articles:
        names = _pattern(day.ticker, day.company, frozenset(learned))
        articles = tuple(
            Article(_hide(names, item.headline), _hide(names, item.summary))
            for item in day.articles
        )
    return TickerDay(ANONYMOUS, day.move, articles)


def learn_names(headlines: Iterable[tuple[Any, str, str]]) -> dict[tuple[Any, str], set[str]]:
    """The names in each session and ticker, from (session, ticker, headline) in order of time."""
    words: defaultdict[str, Counter[str]] = defaultdict(Counter)
    candidates: defaultdict[str, set[str]] = defaultdict(set)
    everywhere: Counter[str] = Counter()
    totals: Counter[str] = Counter()
    names = {}
    for session, rows in groupby(headlines, key=itemgetter(0)):
        tickers = set()
        for _, ticker, headline in rows:
            found = set(_capitalised(headline))
            words[ticker].update(found)
            everywhere.update(found)
            candidates[ticker] |= found
            totals[ticker] += 1
            tickers.add(ticker)
        total = totals.total()
        for ticker in tickers:
            own, count = words[ticker], totals[ticker]
            candidates[ticker] = {
                word for word in candidates[ticker] if own[word] >= MIN_SHARE * count
            }
            names[session, ticker] = {
                word
                for word in candidates[ticker]
                if own[word] >= MIN_HEADLINES
                and own[word] * (total - count) >= MIN_LIFT * (everywhere[word] - own[word]) * count
            }
    return names


def _capitalised(headline: str) -> Iterator[str]:
    for word in _WORD.findall(headline):
        if len(word) > 1 and word != (plain := word.lower()) and plain not in _ORDINARY:
            yield word


@lru_cache(maxsize=4_096)
def _pattern(ticker: str, facts: str, learned: frozenset[str]) -> re.Pattern[str]:
    given = [name.strip() for fact in _NAME_FACT.findall(facts) for name in fact.split("|")]
    names = {*learned, *given, *(_SUFFIX.sub("", name).removeprefix("The ") for name in given)}
    # A name keeps its capital, so that Target is hidden and a price target is not.
    spellings = {form for name in names - {""} for form in (name, name.upper(), name.title())}
    choices = [re.escape(name) for name in sorted(spellings, key=lambda name: (-len(name), name))]
    # A ticker of one letter is a word too, unless it is written as in "(A)", "NYSE: A" or "$A".
    mark = "" if len(ticker) > 1 else r"(?:(?<=[($:])|(?<=NYSE: )|(?<=NASDAQ: ))"
    choices.append(rf"{mark}{re.escape(ticker)}(?:\.[A-Z]{{1,2}})?")
    return re.compile(rf"(?<![\w&])(?:{'|'.join(choices)})(?!\w)")


def _hide(names: re.Pattern[str], text: str) -> str:
    return _RUN.sub(ANONYMOUS, names.sub(ANONYMOUS, text))
