"""What the model is told about one ticker before one decision."""

import math
import re
from dataclasses import dataclass

from qtcore.errors import InputError

MAX_HEADLINE_CHARACTERS = 400
MAX_SUMMARY_CHARACTERS = 4_000

# The paper's bins: the percentage rounded up, and "5+" beyond five.
MOVES = {"U0": "flat"} | {
    f"{letter}{size}": f"{direction} {span}%"
    for letter, direction in (("U", "up"), ("D", "down"))
    for size, span in [*((n, f"{n - 1}-{n}") for n in range(1, 6)), ("5+", "more than 5")]
}

# The move of a day whose prompt holds no price, and the ticker and name of a hidden company.
WITHHELD = "withheld"
ANONYMOUS = "COMPANY"

# The opening bracket of "<|eot_id|>", "</s>" or "[INST]".
_CONTROL_TOKEN = re.compile(r"<(?=[|\uff5c/\w][^\s<>]*>)|\[(?=/?[A-Z_]+\])")


def clean(text: str, limit: int) -> str:
    """One line of at most `limit` characters, which no model server reads as a control token."""
    line = text[: 2 * limit].strip(" ")
    if "  " in line or not line.isprintable():
        line = " ".join(line.encode(errors="replace").decode().split())
    if "<" in line or "[" in line:  # few articles have either, and the search is the slow part
        line = _CONTROL_TOKEN.sub(r"\g<0> ", line)
    return line[:limit].rstrip()


def move_bin(change: float) -> str | None:
    """Name a return by the paper's bins, which round up to a whole percent.

    Parameters
    ----------
    change
        A simple return, such as 0.013 for 1.3%.

    Returns
    -------
    str or None
        "U1" to "U5" or "U5+" for a rise, the same with "D" for a fall, "U0" for no change, and None
        for NaN.
    """
    if math.isnan(change):
        return None
    # Rounded first, so that 101 / 100 - 1 is one percent and no more.
    percent = round(abs(change) * 100, 8)
    if percent == 0:
        return "U0"
    return ("U" if change > 0 else "D") + ("5+" if percent > 5 else str(math.ceil(percent)))


@dataclass(frozen=True, slots=True)
class Article:
    """One news article. Its text is put on one line, and any control token in it is defused.

    Attributes
    ----------
    headline
        The headline, cut to 400 characters. If it is empty, the summary takes its place.
    summary
        The summary, cut to 4,000 characters. It is dropped if it repeats the headline.
    """

    headline: str
    summary: str = ""

    def __post_init__(self) -> None:
        headline = clean(self.headline, MAX_HEADLINE_CHARACTERS)
        summary = clean(self.summary, MAX_SUMMARY_CHARACTERS)
        headline = headline or clean(summary, MAX_HEADLINE_CHARACTERS)
        object.__setattr__(self, "headline", headline)
        object.__setattr__(self, "summary", "" if summary == headline else summary)


@dataclass(frozen=True, slots=True)
class TickerDay:
    """What a model is told about one ticker before one decision.

    It holds no date, so equal days are scored only once.

    Attributes
    ----------
    ticker
        The ticker.
    move
        The last known return as `move_bin` names it, or None if it is unknown.
    articles
        The articles. If not all of them fit into the prompt, those listed first are kept.
    company
        Facts about the company, as one line of text.
    """

    ticker: str
    move: str | None
    articles: tuple[Article, ...]
    company: str = ""

    def __post_init__(self) -> None:
        if self.move not in MOVES and self.move not in (None, WITHHELD):
            raise InputError(f"{self.move!r} is not a move. Use move_bin(0.013), which gives 'U2'.")
        object.__setattr__(self, "ticker", clean(self.ticker, 40))
        object.__setattr__(self, "articles", tuple(self.articles))
        object.__setattr__(self, "company", clean(self.company, MAX_HEADLINE_CHARACTERS))
