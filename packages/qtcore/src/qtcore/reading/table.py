"""A file's cells before they are interpreted, and errors that say where a cell is."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from qtcore.errors import InputError
from qtcore.reading.names import key
from qtcore.reading.options import ReadingOptions

_TEXT = pd.api.types.pandas_dtype("str")
MISSING = ["", ".", "-", "--", "\N{EM DASH}", "null", "none", "nan", "nat", "na", "n/a", "#n/a"]


@dataclass(frozen=True)
class RawTable:
    """Raw cells under their file's own column names, indexed by their row in that file."""

    name: str
    cells: pd.DataFrame
    options: ReadingOptions
    unit: str = "row"
    # What the file says outside its columns.
    ticker: str | None = None
    zone: str | None = None
    semicolons: bool = False
    finnhub: bool = False
    # If given, faulty rows are noted here, with their messages, and not refused.
    faults: dict[Hashable, str] | None = None

    @cached_property
    def keys(self) -> list[str]:
        return [key(str(name)) for name in self.cells.columns]

    @cached_property
    def columns(self) -> list[pd.Series]:
        return [column for _, column in self.cells.items()]

    def find(self, field: str) -> pd.Series | None:
        """The column that holds one of Primo's fields, whatever the file calls it."""
        found = next(self.find_all(field), None)
        if found is None and field in (self.options.columns or {}):
            raise self._lacks(field)
        return found

    def find_all(self, field: str) -> Iterator[pd.Series]:
        """Every column that may hold the field, the likeliest first."""
        for name in self.options.keys[field]:
            if self.keys.count(name) > 1:
                raise InputError(f"{self.name}: two columns are named {name!r}. Remove one.")
            if name in self.keys:
                yield self.columns[self.keys.index(name)]

    def column(self, field: str) -> pd.Series:
        found = self.find(field)
        if found is None:
            raise self._lacks(field)
        return found

    def only(self, rows: ArrayLike) -> "RawTable":
        return self if np.all(rows) else replace(self, cells=self.cells[np.asarray(rows)])

    def place(self, row: object) -> str:
        return f"{self.name}, {self.unit} {row}"

    def refuse(
        self,
        column: pd.Series,
        faulty: ArrayLike,
        cause: str | Callable[[int], str],
        error: type[InputError] = InputError,
    ) -> None:
        """Raise for the first faulty cell of a column, or note them all in `faults`."""
        positions = np.flatnonzero(faulty)
        for position in map(int, positions):
            row, value = column.index[position], column.iloc[position]
            shown = "" if pd.isna(value) is True else str(value)[:60]
            why = cause if isinstance(cause, str) else cause(position)
            message = f"{self.place(row)}: {column.name} {shown!r} {why}"
            if self.faults is None:
                more = f" ({len(positions):,} {self.unit}s are affected.)" * (len(positions) > 1)
                raise error(message + more)
            self.faults.setdefault(row, message)

    def _lacks(self, field: str) -> InputError:
        wanted = (self.options.columns or {}).get(field, field)
        found = ", ".join(repr(str(name)[:30]) for name in self.cells.columns[:20])
        return InputError(
            f"{self.name}: no {wanted!r} column among {found}. "
            f"Add it, or name the one that holds it with primo convert --column {field}=NAME."
        )


def frame_table(frame: pd.DataFrame, name: str, options: ReadingOptions) -> RawTable:
    """A DataFrame's cells, with the dates or tickers that its index holds as columns."""
    cells = frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
    for level in range(frame.index.nlevels):
        labels = frame.index.get_level_values(level)
        title = labels.name or ("date" if isinstance(labels, pd.DatetimeIndex) else None)
        taken = [key(str(name)) for name in cells.columns.get_level_values(0)]
        if title is not None and options.recognised([title]) and key(str(title)) not in taken:
            cells.insert(0, (title, "") if cells.columns.nlevels == 2 else title, labels.array)
    return RawTable(name, cells, options)


def as_arrow(column: pd.Series) -> pa.Array:
    """Cells as Arrow's text, which a CSV file's already are."""
    return pa.array((column if column.dtype == _TEXT else column.astype(_TEXT)).array)


def as_text(column: pd.Series) -> pd.Series:
    """Cells as text without padding; "" where there is none."""
    text = pd.array(pc.utf8_trim_whitespace(as_arrow(column).fill_null("")), dtype=_TEXT)
    return pd.Series(text, index=column.index, name=column.name, copy=False)


def as_words(column: pd.Series) -> pd.Series:
    """Cells as text, with 7203 where a workbook or a column with gaps holds the number 7203.0."""
    if column.dtype == object or pd.api.types.is_float_dtype(column):
        column = column.map(
            lambda cell: f"{cell:.15g}" if isinstance(cell, float) else cell, "ignore"
        )
    return column.astype(_TEXT)


def is_missing(text: pd.Series) -> pd.Series:
    return text.str.lower().isin(MISSING)
