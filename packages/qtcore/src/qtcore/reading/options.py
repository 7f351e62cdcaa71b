"""What the caller asked for, and told us about the files."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args
from zoneinfo import ZoneInfo, available_timezones

from qtcore.clock import Clock
from qtcore.errors import InputError, unknown_name
from qtcore.reading.names import NEEDED, Names, key

DateOrder = Literal["dmy", "mdy", "ymd"]
"""The order of the day, the month and the year in a date: "dmy", "mdy" or "ymd"."""
DecimalMark = Literal["point", "comma"]
"""The mark before the decimals of a number: "point" or "comma"."""
BarStamp = Literal["start", "end"]
"""Whether an intraday bar is stamped with its "start" or its "end"."""
Overlap = Literal["refuse", "newer"]
"""What to do with files that disagree: "refuse" them, or take the "newer"."""


def option(name: str, value: str) -> str:
    """How to give an option, for a message that may be read after any command."""
    flag = "--timezone" if name == "timezone" else f"primo convert --{name.replace('_', '-')}"
    return f'{flag} {value} (in a study or script, {name} = "{value}")'


@dataclass(frozen=True)
class ReadingOptions:
    """The options that `read_prices` describes and every reader takes, checked."""

    names: Names
    ticker: str | None = None
    tickers: Sequence[str] | None = None
    timezone: str | None = None
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    columns: Mapping[str, str] | None = None
    exchange: str = "XNYS"
    bar_stamp: BarStamp | None = None
    overlap: Overlap | None = None

    def __post_init__(self) -> None:
        for kind, value, choices in [
            ("date order", self.date_order, DateOrder),
            ("decimal mark", self.decimal, DecimalMark),
            ("bar stamp", self.bar_stamp, BarStamp),
            ("overlap", self.overlap, Overlap),
        ]:
            if value not in (None, *get_args(choices)):
                raise unknown_name(kind, str(value), get_args(choices))
        for field in self.columns or {}:
            if field not in self.names:
                raise unknown_name("column", field, self.names)
        if self.timezone is not None:
            try:
                ZoneInfo(self.timezone)
            except (KeyError, ValueError, OSError):
                raise unknown_name("time zone", self.timezone, available_timezones()) from None
        if self.ticker is not None and not re.fullmatch(r"\s*[^\s,][^,]*", self.ticker):
            raise InputError(f"{self.ticker!r} is not one ticker. For several, use --tickers.")
        if self.wanted == set():
            raise InputError("The list of tickers is empty. Name some, or leave it out.")

    @cached_property
    def wanted(self) -> set[str] | None:
        """The tickers to keep, or None for all."""
        chosen = self.ticker if self.tickers is None else self.tickers
        if chosen is None:
            return None
        return {name.strip().upper() for name in ([chosen] if isinstance(chosen, str) else chosen)}

    @cached_property
    def keys(self) -> Names:
        """The names to look for. A name that the user mapped means that column and no other."""
        mapped = {field: (key(name),) for field, name in (self.columns or {}).items()}
        taken = {name for (name,) in mapped.values()}
        return {
            field: tuple(key(name) for name in names if key(name) not in taken)
            for field, names in self.names.items()
        } | mapped

    @cached_property
    def known_keys(self) -> set[str]:
        return {name for names in self.keys.values() for name in names}

    def recognised(self, cells: Iterable[object]) -> int:
        """How many different column names are among the cells."""
        return len(self.known_keys.intersection(key(str(cell)[:80]) for cell in cells))

    def suffices(self, header: Iterable[object]) -> bool:
        """Whether the cells name every column that is needed."""
        found = {key(str(cell)[:80]) for cell in header}
        needed = (names for field, names in self.keys.items() if field in NEEDED)
        return all(map(found.intersection, needed))

    def names_tickers(self, header: Iterable[object]) -> bool:
        return any(key(str(name)) in self.keys["ticker"] for name in header)

    @property
    def exchange_zone(self) -> str:
        return Clock(self.exchange).zone
