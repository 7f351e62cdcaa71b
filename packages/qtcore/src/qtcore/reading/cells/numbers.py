"""Numbers as people write them: 1,234.5 and 1.234,5, $165.63, 2.32B, (0.5)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from qtcore.arrays import Floats
from qtcore.reading.options import option
from qtcore.reading.table import RawTable, as_arrow, as_text, is_missing

_CURRENCY = r"[A-Z]{0,2}\$|[€£¥₹₩₽]|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|HKD"
_PADDING = "[ \u00a0\u202f\u2009'\u2019]"
_EXPONENTS = {"K": "E3", "M": "E6", "B": "E9", "T": "E12", "%": "E-2"}
_WHOLE = "([0-9]+|[1-9][0-9]{{0,2}}({group}[0-9]{{2}})*({group}[0-9]{{3}})+)"
_SHAPE = f"[+-]?({_WHOLE}({{mark}}[0-9]*)?|{{mark}}[0-9]+)(E[+-]?[0-9]+)?"
_SHAPES = {
    "point": _SHAPE.format(group=",", mark=r"\."),
    "comma": _SHAPE.format(group=r"\.", mark=","),
}


def read_numbers(table: RawTable, columns: Sequence[pd.Series]) -> list[Floats]:
    """Columns as floats, NaN where a cell is empty.

    They are read together, because one column's 12,5 shows what another's 1.234 means.
    """
    doubtful = table.semicolons or table.options.decimal == "comma"
    try:
        values = [_plain(column, doubtful) for column in columns]
    except (ValueError, pa.ArrowNotImplementedError):
        # In a spreadsheet, cells that are true numbers can stand among text with decimal commas.
        typed = [_typed_cells(column) for column in columns]
        spelled = _spelled(
            table,
            [text.where(np.isnan(numbers)) for text, numbers in zip(columns, typed, strict=True)],
        )
        values = list(np.where(np.isnan(typed), spelled, typed))
    for column, numbers in zip(columns, values, strict=True):
        table.refuse(column, np.isinf(numbers), "is not a finite number. Correct it.")
    return values


def is_numeric(column: pd.Series) -> bool:
    """Whether a column is meant as numbers, so that a stray word in it is a fault to report."""
    if pd.api.types.is_numeric_dtype(column):
        return bool(column.notna().any())
    text = as_text(column)
    # A spreadsheet writes #DIV/0! and its like where it meant a number.
    text = _bare(text[~is_missing(text) & ~text.str.startswith("#")].iloc[:1000])
    return len(text) > 0 and text.str.fullmatch("|".join(_SHAPES.values())).mean() >= 0.5


def _plain(column: pd.Series, doubtful: bool) -> Floats:
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    if doubtful:
        raise ValueError("a point may separate thousands")
    text = as_arrow(column)
    text[:1].cast(pa.float64())  # Arrow takes long to fail on every cell of a column.
    return text.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _bare(column: pd.Series) -> pd.Series:
    """Digits, marks and an exponent, without currency, padding or another way to say minus."""
    text = as_text(column).str.strip("$€£ ")
    if text.str.fullmatch("-?[.,]?[0-9][0-9.,]*").all():
        return text
    text = text.mask(is_missing(text)).str.upper()
    text = text.str.replace(f"{_CURRENCY}|{_PADDING}", "", regex=True)
    text = text.str.replace("\N{MINUS SIGN}", "-")
    text = text.str.replace(r"^\((.+)\)$|^(.+)-$", r"-\1\2", regex=True)
    for suffix, exponent in _EXPONENTS.items():
        if text.str.endswith(suffix).any():
            text = text.str.replace(f"{suffix}$", exponent, regex=True)
    return text


def _typed_cells(column: pd.Series) -> Floats:
    if column.dtype == object:
        return np.array([cell if type(cell) in (int, float) else np.nan for cell in column], float)
    if pd.api.types.is_numeric_dtype(column):
        return _plain(column, doubtful=False)
    return np.full(len(column), np.nan)


def _spelled(table: RawTable, columns: Sequence[pd.Series]) -> list[Floats]:
    texts, fits = zip(*(_marks_that_fit(table, column) for column in columns), strict=True)
    shown = {marks[0] for marks in fits if len(marks) == 1}

    def convert(column: pd.Series, text: pd.Series, marks: list[str]) -> Floats:
        if len(marks) > 1 and len(shown) == 1:
            marks = list(shown)
        if len(marks) > 1:
            replace(table, faults=None).refuse(
                column,
                text.str.contains("[.,]" if table.semicolons or shown else ","),
                "may hold a decimal mark or a thousands separator. "
                f"Give the decimal mark, point or comma, as in {option('decimal', 'comma')}.",
            )
        group, mark = (",", ".") if marks[0] == "point" else (".", ",")
        return _plain(text.str.replace(group, "").str.replace(mark, "."), doubtful=False)

    return list(map(convert, columns, texts, fits))


def _marks_that_fit(table: RawTable, column: pd.Series) -> tuple[pd.Series, list[str]]:
    """The column's bare numbers, and the decimal marks with which they can be read."""
    text = _bare(column)
    marks = [table.options.decimal] if table.options.decimal else list(_SHAPES)
    misfits = {mark: text.notna() & ~text.str.fullmatch(_SHAPES[mark]) for mark in marks}
    best = min(misfits, key=lambda mark: misfits[mark].sum())
    table.refuse(column, misfits[best], f"is not a number with a decimal {best}. Correct it.")
    return text.mask(misfits[best]), [mark for mark in marks if misfits[mark].equals(misfits[best])]
