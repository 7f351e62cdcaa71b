"""The days that a download asks for."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime, timedelta

import pandas as pd

from qtcore.errors import InputError
from qtcore.reading.cells.times import EARLIEST, NEW_YORK

DAY = timedelta(days=1)

# A first and a last day, both included.
Span = tuple[date, date]


def today() -> date:
    return pd.Timestamp.now(NEW_YORK).date()


def checked_period(start: date | str | None, end: date | str | None, default: date) -> Span:
    """The days to fetch. They end with the latest date that has begun on any exchange."""

    def day(value: date | str) -> date:
        with suppress(ValueError):
            if (read := datetime.fromisoformat(str(value)).date()) >= EARLIEST.date():
                return read
        raise InputError(f"{value!r} is not a date. Write it like 2024-01-31.")

    latest = pd.Timestamp.now("Pacific/Auckland").date()
    first = default if start is None else day(start)
    last = latest if end is None else min(day(end), latest)
    if first > last:
        raise InputError(f"The start, {first}, is after the end, {last}. Check --start and --end.")
    return first, last


def days_in(first: date, last: date) -> set[date]:
    return set(map(date.fromordinal, range(first.toordinal(), last.toordinal() + 1)))


def spans_of(days: Iterable[date]) -> list[Span]:
    """The runs of consecutive days, oldest first."""
    given = set(days)
    firsts = sorted(day for day in given if day - DAY not in given)
    lasts = sorted(day for day in given if day + DAY not in given)
    return list(zip(firsts, lasts, strict=True))


def windows(first: date, last: date, days: int) -> Iterator[Span]:
    """The period in pieces of so many days, oldest first."""
    while first <= last:
        yield first, min(first + (days - 1) * DAY, last)
        first += days * DAY
