"""Tables written whole, unrounded, and safe to open in a spreadsheet."""

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from qtcore.errors import InputError
from qtcore.storage.files import written_whole

# Text that a spreadsheet would run gets an apostrophe in front. So does such text that already
# has apostrophes there, which lets a reader take exactly one off again.
_FORMULA = r"'*(?:[\pC\pZ]*[=+@-]|[\t\r\n])"
_ROWS_AT_ONCE = 50_000


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a table as CSV, JSON Lines or Parquet.

    The file appears whole or not at all, and numbers are not rounded. In a CSV file, text that a
    spreadsheet would run as a formula gets an apostrophe in front, which Primo's readers remove.

    Parameters
    ----------
    frame
        The table. Its index is not written.
    path
        The file, whose name ends in .csv, .jsonl or .parquet. An existing file is replaced.
    """
    path = Path(path)
    write = _WRITERS[check_suffix(path)]
    mixed = {
        name: "str"
        for name, column in frame.items()
        if pd.api.types.infer_dtype(column) in ("mixed", "mixed-integer")
    }
    table = pa.Table.from_pandas(frame.astype(mixed), preserve_index=False)
    with written_whole(path) as draft:
        write(table, draft)


def check_suffix(path: Path) -> str:
    """The suffix of a table to be written. Call it before long work, to fail early."""
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"{path}: end the name with one of {', '.join(_WRITERS)}.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    return path.suffix.lower()


def guard_formulas(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(text, f"^({_FORMULA})", r"'\1", max_replacements=1)


def unguard_formulas(text: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pc.any(pc.starts_with(text, "'")).as_py():
        return text
    return pc.replace_substring_regex(text, f"^'({_FORMULA})", r"\1")


def _write_csv(table: pa.Table, path: Path) -> None:
    names = guard_formulas(pa.chunked_array([table.column_names], pa.string()))
    # Arrow quotes all text or none, and most tables need none.
    quoting = _quoting(table.columns)
    with path.open("wb") as file:
        for number, part in enumerate(_parts(table)):
            columns = [guard_formulas(one) if _is_text(one) else one for one in part.columns]
            options = pyarrow.csv.WriteOptions(
                include_header=number == 0, quoting_style=quoting, quoting_header=_quoting([names])
            )
            pyarrow.csv.write_csv(pa.table(columns, names.to_pylist()), file, options)


def _write_json_lines(table: pa.Table, path: Path) -> None:
    encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for part in _parts(table):
            file.writelines(f"{encode(record)}\n" for record in part.to_pylist())


def _parts(table: pa.Table) -> Iterator[pa.Table]:
    """The table with its times and categories spelled out, a slice at a time to spare memory."""
    spellings = [_spelling(column) for column in table.columns]
    for start in range(0, max(len(table), 1), _ROWS_AT_ONCE):
        columns = table.slice(start, _ROWS_AT_ONCE).columns
        spelled = [spell(column) for spell, column in zip(spellings, columns, strict=True)]
        yield pa.table(spelled, table.column_names)


def _spelling(column: pa.ChunkedArray) -> Callable[[pa.ChunkedArray], pa.ChunkedArray]:
    """How to write any slice of a column: 2024-01-31, or 2024-01-31T09:30:00-05:00, or as it is."""
    if not pa.types.is_timestamp(column.type):
        return _decoded
    zone = column.type.tz
    if zone is None and _whole(column, "day"):
        return lambda days: days.cast(pa.date32()).cast(pa.string())
    units = {"s": "second", "us": "microsecond"}
    coarsest = next((unit for unit, name in units.items() if _whole(column, name)), "ns")
    precision = pa.timestamp(coarsest, zone)
    pattern = "%Y-%m-%dT%H:%M:%S" + ("%Ez" if zone else "")
    return lambda times: pc.strftime(times.cast(precision), pattern)


def _decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def _is_text(column: pa.ChunkedArray) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def _quoting(columns: list[pa.ChunkedArray]) -> str:
    values = (
        _decoded(one.unique()) if pa.types.is_dictionary(one.type) else one for one in columns
    )
    # Where lists are separated by semicolons, a spreadsheet would start a new cell at one.
    marks = (pc.match_substring_regex(text, '[",;\t\r\n]') for text in filter(_is_text, values))
    return "needed" if any(pc.any(found).as_py() for found in marks) else "none"


def _whole(times: pa.ChunkedArray, unit: str) -> bool:
    plain = times.cast(pa.timestamp(times.type.unit))
    return pc.all(pc.equal(pc.floor_temporal(plain, unit=unit), plain), min_count=0).as_py()


_WRITERS: dict[str, Callable[[pa.Table, Path], None]] = {
    ".csv": _write_csv,
    ".jsonl": _write_json_lines,
    ".parquet": pyarrow.parquet.write_table,
}
