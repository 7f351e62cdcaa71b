"""Dates in any common spelling. The order of day and month is never guessed."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa

from qtcore.reading.options import option
from qtcore.reading.table import RawTable

# A weekday, the ending of an ordinal, and all but three letters of a month say nothing new.
_PADDING = re.compile(
    r"^(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*|(?<=\d)(ST|ND|RD|TH|日)|(?<=[A-Z]{3})[A-Z]+"
)
_SEPARATORS = re.compile(r"[ /.,年月-]+|(?<=^\d{4})(?=\d{4}$)|(?<=^\d{6})(?=\d\d$)")
_NAMED = ("%b %d %Y", "%d %b %Y", "%Y %b %d", "%d %b %y", "%b %d %y")
_ORDERED = {"dmy": "%d %m {year}", "mdy": "%m %d {year}", "ymd": "%y %m %d"}
_LAST_YEAR_OF_TWO_DIGITS = 2059


def read_days(
    table: RawTable, column: pd.Series, text: pa.Array | pa.ChunkedArray
) -> pd.DatetimeIndex:
    """The dates in `text`, which is the date part of each cell of `column`, in upper case."""
    cells = (
        pa.chunked_array([text] if isinstance(text, pa.Array) else text)
        .combine_chunks()
        .dictionary_encode()
    )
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
    text = _SEPARATORS.sub(" ", _PADDING.sub("", cell)).strip()
    plain = _date(text, _NAMED if text.isupper() else ["%Y %m %d"])
    year = "%Y" if text[-4:].isdigit() else "%y"
    others = [None if plain else _date(text, [way.format(year=year)]) for way in _ORDERED.values()]
    return np.array([plain, *others], "datetime64[s]").tobytes()


def _date(text: str, spellings: Iterable[str]) -> datetime | None:
    for spelling in spellings:
        with suppress(ValueError):
            day = datetime.strptime(text, spelling)
            too_late = "%y" in spelling and day.year > _LAST_YEAR_OF_TWO_DIGITS
            return day.replace(year=day.year - 100 * too_late)
    return None
