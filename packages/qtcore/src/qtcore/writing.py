"""Tables written whole, unrounded, and safe to open in a spreadsheet."""

import json
import os
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from qtcore.errors import InputError
from qtcore.files import written_whole

# Text that a spreadsheet would run gets an apostrophe in front. So does such text that already
# has apostrophes there, which lets a reader take exactly one off again.
_FORMULA = r"'*(?:[\pC\pZ]*[=+@-]|[\t\r\n])"
_ROWS_AT_ONCE = 20_000


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a frame, without its index, as CSV, JSON Lines or Parquet, by the suffix of `path`.

    The file appears whole or not at all, and replaces any that is there. Times keep their offset.
    """
    path = Path(path)
    write = _WRITERS[check_suffix(path)]
    mixed = {
        name: "str"
        for name, column in frame.items()
        if isinstance(column.dtype, pd.CategoricalDtype)
        or pd.api.types.infer_dtype(column) in ("mixed", "mixed-integer")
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
    columns = [
        guard_formulas(column) if _is_text(column) else _iso_times(column)
        for column in table.columns
    ]
    # Arrow quotes all text or none, and most tables need none.
    options = pyarrow.csv.WriteOptions(
        quoting_style=_quoting(columns), quoting_header=_quoting([names])
    )
    pyarrow.csv.write_csv(pa.table(columns, names.to_pylist()), path, options)


def _write_json_lines(table: pa.Table, path: Path) -> None:
    table = pa.table([_iso_times(column) for column in table.columns], table.column_names)
    encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for batch in table.to_batches(_ROWS_AT_ONCE):
            file.writelines(f"{encode(record)}\n" for record in batch.to_pylist())


def _is_text(column: pa.ChunkedArray) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def _quoting(columns: list[pa.ChunkedArray]) -> str:
    # Where lists are separated by semicolons, a spreadsheet would start a new cell at one.
    marks = (pc.match_substring_regex(text, '[",;\t\r\n]') for text in filter(_is_text, columns))
    return "needed" if any(pc.any(found).as_py() for found in marks) else "none"


def _iso_times(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Dates as 2024-01-31 and times as 2024-01-31T09:30:00-05:00. Other columns stay."""
    if not pa.types.is_timestamp(column.type):
        return column
    zone = column.type.tz
    if zone is None and _whole(column, "day"):
        return column.cast(pa.date32()).cast(pa.string())
    if _whole(column, "second"):
        column = column.cast(pa.timestamp("s", zone))
    return pc.strftime(column, "%Y-%m-%dT%H:%M:%S" + ("%Ez" if zone else ""))


def _whole(times: pa.ChunkedArray, unit: str) -> bool:
    plain = times.cast(pa.timestamp(times.type.unit))
    return pc.all(pc.equal(pc.floor_temporal(plain, unit=unit), plain), min_count=0).as_py()


_WRITERS: dict[str, Callable[[pa.Table, Path], None]] = {
    ".csv": _write_csv,
    ".jsonl": _write_json_lines,
    ".parquet": pyarrow.parquet.write_table,
}
