"""The PrimoGPT authors' instruction data, whose inputs hold their whole prompt.

That prompt states the next day's price and the market value on the day of labelling. Only the
ticker, the date, the last move and the articles are taken from it.
"""

import re
from datetime import date

from primogpt.prompts.days import MOVES, Article, TickerDay

_BINS = {words: name for name, words in MOVES.items()}
_MARKS = ("[COMPANY BASICS]", "[RECENT NEWS]", "[FUTURE INFORMATION]")


def is_authors_prompt(text: str) -> bool:
    # One mark is enough: a damaged example must be refused, not trained on with its future.
    return any(mark in text for mark in _MARKS)


def parse_authors_prompt(text: str) -> tuple[TickerDay, date | None]:
    """The day, and the session after its news. ValueError if the layout is not theirs."""
    basics, _, rest = " ".join(text.split()).partition("[RECENT NEWS]")
    articles, tasks, rest = rest.rpartition("[ANALYSIS TASKS]")
    ticker = re.search(r"under the ticker (\S+)\. ", basics)
    move = re.search(r"price change (up|down) by (0|\d-\d%|more than 5%) ", basics)
    if not (ticker and move and tasks) or "[FUTURE INFORMATION]" in articles:
        raise ValueError(
            "the input looks like PrimoGPT's prompt, but its ticker, price change or news cannot "
            "be found. Repair or remove the example."
        )
    session = re.search(r"to the next trading day \((\d{4}-\d\d-\d\d)\)", rest)

    news, _, releases = articles.partition("[LATEST PRESS RELEASE]")
    items = news.split("[Headline]:")[1:] + releases.split("[Headline]:")[1:]
    parts = (re.split(r"\[(?:Summary|Description)\]:", item, maxsplit=1) for item in items)
    day = TickerDay(
        ticker[1],
        "U0" if move[2] == "0" else _BINS.get(f"{move[1]} {move[2]}"),
        tuple(Article(*part) for part in parts),
    )
    return day, date.fromisoformat(session[1]) if session else None
