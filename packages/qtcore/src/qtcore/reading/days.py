"""Dates in any common spelling. The order of day and month is never guessed."""

import re
from datetime import date
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa

from qtcore.reading.options import option
from qtcore.reading.table import RawTable

_PARTS = {
    "Y": r"(?P<year>\d{4})",
    "yy": r"(?P<year>\d\d)",
    "y": r"(?P<year>\d{4}|\d\d)",
    "m": r"(?P<month>\d\d?)",
    "b": r"(?P<month>[A-Z]{3})[A-Z]*",
    "d": r"(?P<day>\d\d?)(?:ST|ND|RD|TH|日)?",
    "compact": r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
}
_WEEKDAY = r"(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*[ .,]+)?"
_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_LAST_YEAR_OF_TWO_DIGITS = 2059


def _pattern(spelling: str) -> re.Pattern[str]:
    shape = "[ /.,年月-]+".join(_PARTS[part] for part in spelling.split())
    return re.compile(rf"{_WEEKDAY}{shape}\.?", re.ASCII)


_PLAIN = list(map(_pattern, ("Y m d", "Y b d", "d b y", "b d y", "compact")))
_ORDERED = {"dmy": _pattern("d m y"), "mdy": _pattern("m d y"), "ymd": _pattern("yy m d")}


def read_days(table: RawTable, column: pd.Series, text: pa.Array) -> pd.DatetimeIndex:
    """The dates in `text`, which is the date part of each cell of `column`, in upper case."""
    cells = text.dictionary_encode()
    packed = b"".join(map(_readings, cells.dictionary.to_pylist()))
    every = np.frombuffer(packed, "datetime64[s]").reshape(-1, 1 + len(_ORDERED))
    plain, *others = every[np.asarray(cells.indices)].T
    ordered = dict(zip(_ORDERED, others, strict=True))
    unclear = np.isnat(plain)
    if not unclear.any():
        return pd.DatetimeIndex(plain)

    orders = [table.options.date_order] if table.options.date_order else list(_ORDERED)
    readings = {order: np.where(unclear, ordered[order], plain) for order in orders}
    best = min(readings, key=lambda order: np.isnat(readings[order]).sum())
    days = pd.DatetimeIndex(readings[best])
    fitting = f" in the order {best}" if days[unclear].notna().any() or len(orders) == 1 else ""
    table.refuse(column, days.isna(), f"is not a date{fitting}. Write it like 2024-01-31.")

    # A spreadsheet of another country converts the dates that it can, swapping day and month.
    if not unclear.all() and days.day[~unclear].max() <= 12 < days.day[unclear].min():
        cause = "is spelled unlike others, whose day and month may be swapped. Export it again."
        table.refuse(column, unclear, cause)
    for order, reading in readings.items():
        if not np.isnat(reading).any():
            table.refuse(
                column,
                reading != readings[best],
                "is ambiguous: day and month cannot be told apart. Write dates like 2024-01-31, "
                f"or give the order, {best} or {order}, as in {option('date_order', best)}.",
            )
    return days


# The files of a folder have their dates in common, so each is parsed once.
@lru_cache(maxsize=2**16)
def _readings(cell: str) -> bytes:
    """A cell's date if it is plain, and then its date in each order, as NumPy stores them."""
    plain = next(filter(None, (pattern.fullmatch(cell) for pattern in _PLAIN)), None)
    matches = [plain, *(pattern.fullmatch(cell) for pattern in _ORDERED.values())]
    return np.array(list(map(_date, matches)), "datetime64[s]").tobytes()


def _date(found: re.Match[str] | None) -> date | None:
    if found is None:
        return None
    year, month = int(found["year"]), found["month"]
    if len(found["year"]) == 2:
        year = _LAST_YEAR_OF_TWO_DIGITS - (_LAST_YEAR_OF_TWO_DIGITS - year) % 100
    try:
        number = int(month) if month.isdigit() else _MONTHS.index(month) + 1
        return date(year, number, int(found["day"]))
    except ValueError:
        return None
