"""Dates in any common spelling. The order of day and month is never guessed."""

import pandas as pd

from qtcore.reading.table import Table

_PLAIN = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y")
_ORDERED = {
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
    "ymd": ("%y %m %d",),
}
_TIDYING = {
    r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*": "",
    r"(\d)(st|nd|rd|th)\b": r"\1",
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*": r" \1 ",
    r"^(\d{4})(\d\d)(\d\d)$": r"\1 \2 \3",
    r"[\s/.,年月日-]+": " ",
}


def read_days(table: Table, column: pd.Series, text: pd.Series) -> pd.DatetimeIndex:
    """The dates in `text`, which is the date part of each cell of `column`."""
    codes, spellings = pd.factorize(text)
    words = pd.Series(spellings).str.lower()
    for pattern, replacement in _TIDYING.items():
        words = words.str.replace(pattern, replacement, regex=True)
    words = words.str.strip()

    plain = _parse(words, _PLAIN)
    orders = [table.request.date_order] if table.request.date_order else list(_ORDERED)
    readings = {order: _parse(words[plain.isna()], _ORDERED[order]) for order in orders}
    best = min(readings, key=lambda order: readings[order].isna().sum())
    days = plain.fillna(readings[best])
    fitting = f" in the order {best}" if readings[best].notna().any() or len(orders) == 1 else ""
    table.refuse(
        column, days.isna().to_numpy()[codes], f"is not a date{fitting}. Write it like 2024-01-31."
    )
    # A spreadsheet of another country converts the dates that it can, swapping day and month.
    converted, left = plain.dropna().dt.day, readings[best].dt.day
    if len(converted) and len(left) and converted.max() <= 12 < left.min():
        cause = "is spelled unlike others, whose day and month may be swapped. Export it again."
        table.refuse(column, plain.isna().to_numpy()[codes], cause)
    for order, reading in readings.items():
        if reading.notna().all():
            table.refuse(
                column,
                (plain.fillna(reading) != days).to_numpy()[codes],
                "is ambiguous: day and month cannot be told apart. "
                f"Say which comes first with --date-order {best} or --date-order {order}.",
            )
    return pd.DatetimeIndex(days.to_numpy()[codes])


def _parse(words: pd.Series, formats: tuple[str, ...]) -> pd.Series:
    days = pd.Series(pd.NaT, index=words.index, dtype="datetime64[us]")
    for spelling in formats:
        if days.hasnans:
            days = days.fillna(pd.to_datetime(words[days.isna()], format=spelling, errors="coerce"))
    return days
