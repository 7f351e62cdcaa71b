"""Which of a file's columns holds the volume, and in what unit."""

import re

import pandas as pd

from qtcore.reading.cells.numbers import is_numeric
from qtcore.reading.names import key
from qtcore.reading.table import RawTable, as_text

_VOLUME = re.compile(r"volume|(?<![a-z])vol(?![a-z])|tickvol", re.I)
_DERIVED = re.compile(
    r"(?<![a-z])[se]?ma(?![a-z])|av(era)?g|change|ratio|rel|buy|sell|%|\d$|impl", re.I
)
_MONEY = re.compile(r"usd|eur|quote|currency|dollar|value|to$")
_UNITS = {r"[(\[].*(000|thousand|\bk\b)": 1e3, r"[(\[].*(million|\bm(n|m|ln|io)?\b)": 1e6}


def volume_cells(table: RawTable) -> pd.Series | None:
    """The column of shares or coins traded. Failing that, one of ticks or of money."""
    if "volume" in (table.options.columns or {}):
        return table.column("volume")
    known = table.options.keys["volume"]
    mapped = {key(name) for name in (table.options.columns or {}).values()}
    columns = [
        column
        for column, name in zip(table.columns, table.keys, strict=True)
        if name in known or (name not in mapped and _is_other_volume(column))
    ]
    if len(columns) < 2:
        return columns[0] if columns else None

    def rank(column: pd.Series) -> tuple[bool, bool, int]:
        name = str(column.name).lower()
        is_empty = not as_text(column).str.contains("[1-9]").any()
        place = known.index(key(name)) if key(name) in known else len(known)
        return is_empty, bool(_MONEY.search(name)), place

    return min(columns, key=rank)


def volume_unit(column: pd.Series) -> float:
    """1,000 for a name like "Volume ('000)", and a million for "Volume (M)"."""
    units = (unit for words, unit in _UNITS.items() if re.search(words, str(column.name), re.I))
    return next(units, 1.0)


def _is_other_volume(column: pd.Series) -> bool:
    name = str(column.name)
    return bool(_VOLUME.search(name)) and not _DERIVED.search(name) and is_numeric(column)
