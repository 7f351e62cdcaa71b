"""What a page is made of: sections, each a list of blocks. Text in them is never markup."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from primolab.evaluation.tables import MEASURES, TextTable
from primolab.report.plots import Figure

MAX_LISTED = 30


@dataclass(frozen=True)
class Text:
    """`style` is a class of the style sheet: "caption", "note", "note warning" or ""."""

    kind: ClassVar = "text"
    text: str
    style: str = ""


@dataclass(frozen=True)
class Code:
    kind: ClassVar = "code"
    text: str


@dataclass(frozen=True)
class Chart:
    """A figure, or one for each of its section's `tickers`. The name is its id in the page."""

    kind: ClassVar = "chart"
    name: str
    figure: Figure | list[Figure]


@dataclass(frozen=True)
class Table:
    """`meanings` explains the columns, under the table."""

    kind: ClassVar = "table"
    content: TextTable
    meanings: Mapping[str, str] = field(default_factory=dict)

    def rows_of(self, name: str) -> list[int]:
        """The positions of the rows whose only label is `name`."""
        rows, labels = self.content.rows, self.content.labels
        return [number for number, row in enumerate(rows) if labels == 1 and row[0] == name]


@dataclass(frozen=True)
class Facts:
    kind: ClassVar = "facts"
    facts: Mapping[str, str]


Block = Text | Code | Chart | Table | Facts


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    tickers: Sequence[str] = ()


@dataclass(frozen=True)
class Header:
    """`call` colours the verdict, and `alert` stands above it."""

    scope: Sequence[str]
    headline: str
    details: Sequence[str]
    call: str | None = None
    notes: Sequence[str] = ()
    alert: str = ""


def caption(*sentences: str) -> Text:
    return Text(" ".join(filter(None, sentences)), "caption")


def meanings_of(measures: Collection[str]) -> dict[str, str]:
    return {MEASURES[name].heading: MEASURES[name].meaning for name in measures}


def short(setting: Any) -> str:
    """A study's setting on one line. A report gets passed on, so it names no folders."""
    if isinstance(setting, Path):
        return setting.name
    if not isinstance(setting, list | tuple):
        return str(setting).lower() if isinstance(setting, bool) else str(setting)
    more = [f"and {len(setting) - MAX_LISTED:,} more"] if len(setting) > MAX_LISTED else []
    return f"[{', '.join([*map(short, setting[:MAX_LISTED]), *more])}]"
