"""Dates in any common spelling. The order of day and month is never guessed."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from qtcore.reading.request import option
from qtcore.reading.table import Table

Days = NDArray[np.datetime64]

_PLAIN = ("Y m d", "Y b d", "d b y", "b d y", "compact")
_ORDERED = {"dmy": ("d m y",), "mdy": ("m d y",), "ymd": ("yy m d",)}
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
_MONTH_SPELLINGS = pa.array([*_MONTHS, *(f"{n:{pad}}" for pad in ("", "02") for n in range(1, 13))])
_LAST_YEAR_OF_TWO_DIGITS = 2059


def read_days(table: Table, column: pd.Series, text: pa.Array) -> pd.DatetimeIndex:
    """The dates in `text`, which is the date part of each cell of `column`, in upper case."""
    plain = _parse(text, _PLAIN)
    unclear = np.isnat(plain)
    if not unclear.any():
        return pd.DatetimeIndex(plain)

    orders = [table.request.date_order] if table.request.date_order else list(_ORDERED)
    readings = {order: np.where(unclear, _parse(text, _ORDERED[order]), plain) for order in orders}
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
                "is ambiguous: day and month cannot be told apart. "
                f"Give the order, {best} or {order}, as in {option('date_order', best)}.",
            )
    return days


def _parse(text: pa.Array, spellings: tuple[str, ...]) -> Days:
    """Each cell's date in whichever of the spellings it has, or NaT."""
    days = np.full(len(text), "NaT", dtype="datetime64[D]")
    for spelling in spellings:
        shape = "[ /.,年月-]+".join(_PARTS[part] for part in spelling.split())
        found = pc.extract_regex(text, rf"^{_WEEKDAY}{shape}\.?$")
        if found.null_count < len(found):
            days[np.asarray(found.is_valid())] = _dates(found.drop_null())
    return days


def _dates(parts: pa.StructArray) -> Days:
    year, day = (
        np.asarray(pc.struct_field(parts, name).cast(pa.int64())) for name in ("year", "day")
    )
    position = pc.index_in(pc.struct_field(parts, "month"), _MONTH_SPELLINGS).fill_null(-1)
    position = np.asarray(position)
    short = np.asarray(pc.binary_length(pc.struct_field(parts, "year"))) == 2
    year = np.where(short, _LAST_YEAR_OF_TWO_DIGITS - (_LAST_YEAR_OF_TWO_DIGITS - year) % 100, year)
    months = ((year - 1970) * 12 + position % 12).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    real = (position >= 0) & (days.astype("datetime64[M]") == months)
    return np.where(real, days, np.datetime64("NaT", "D"))
