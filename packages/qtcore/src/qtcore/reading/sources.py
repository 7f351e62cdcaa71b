"""From a path, a folder or a DataFrame to tables of raw cells, one layout for all."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from qtcore.errors import InputError
from qtcore.reading.cells.tickers import ticker_in_name
from qtcore.reading.formats.grids import read_csv, read_workbook
from qtcore.reading.formats.limits import refuse_oversized, unpacked_size
from qtcore.reading.formats.records import read_json, read_json_lines
from qtcore.reading.options import ReadingOptions
from qtcore.reading.table import RawTable, as_text, frame_table
from qtcore.storage.provenance import SUFFIX

Location = str | os.PathLike[str]
Source: TypeAlias = Location | Sequence[Location] | pd.DataFrame
"""What a reader takes: a file, a folder, a list of either, or a DataFrame."""


def _read_parquet(path: Path, options: ReadingOptions) -> Iterator[RawTable]:
    with pyarrow.parquet.ParquetFile(path) as file:
        refuse_oversized(path, 8 * file.metadata.num_rows * file.metadata.num_columns)
        frame = file.read().to_pandas(date_as_object=False)
    yield frame_table(frame, str(path), options)


def _read_hdf5(path: Path, options: ReadingOptions) -> Iterator[RawTable]:
    # Most runs need no h5py, which is slow to load.
    from qtcore.reading.formats.hdf5 import read_hdf5

    return read_hdf5(path, options)


_READERS: dict[str, Callable[[Path, ReadingOptions], Iterator[RawTable]]] = {
    **dict.fromkeys([".csv", ".tsv", ".txt"], read_csv),
    ".json": read_json,
    **dict.fromkeys([".jsonl", ".ndjson"], read_json_lines),
    **dict.fromkeys([".parquet", ".pq"], _read_parquet),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], read_workbook),
    **dict.fromkeys([".h5", ".hdf5", ".hdf"], _read_hdf5),
}


def source_files(source: Source) -> list[Path]:
    """List the files that a source stands for.

    Parameters
    ----------
    source
        A file, a folder, a list of either, or a DataFrame.

    Returns
    -------
    list of Path
        A folder stands for the tables directly in it, without hidden files and `*.meta.json`. A
        DataFrame stands for no file.
    """
    if isinstance(source, pd.DataFrame):
        return []
    if not isinstance(source, str | os.PathLike):
        return [file for location in source for file in source_files(location)]
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if not path.is_dir():
        return [path]
    files = sorted(file for file in path.iterdir() if _is_data(file))
    if not files:
        raise InputError(f"{path} holds no data files ({', '.join(_READERS)}). Check the path.")
    return files


def source_name(source: Source) -> str:
    if isinstance(source, pd.DataFrame):
        return "the DataFrame"
    if isinstance(source, str | os.PathLike):
        return str(source)
    return ", ".join(map(str, source[:3])) + ", ..." * (len(source) > 3) or "the list of files"


def read_tables(source: Source, options: ReadingOptions) -> Iterator[RawTable]:
    """Each table of a source, without its empty rows."""
    if isinstance(source, pd.DataFrame):
        tables = iter([frame_table(source, source_name(source), options)])
    else:
        paths = source_files(source)
        named = {ticker_in_name(path.name) for path in paths} - {None}
        if options.ticker and len(named) > 1 and options.ticker.upper() in named:
            # The files are named after their tickers, so this one picks and does not rename.
            options = replace(options, ticker=None, tickers=options.tickers or [options.ticker])
        tables = (table for path in paths for table in _read_file(path, options))
    for whole in tables:
        for table in _by_ticker(whole):
            table = table.only(_filled(table.cells))
            if len(table.cells):
                yield table


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _is_data(path: Path) -> bool:
    aside = path.name.startswith((".", "~$")) or path.name.endswith(SUFFIX)
    return not aside and path.stem.lower() != "readme" and _suffix(path) in _READERS


def _read_file(path: Path, options: ReadingOptions) -> list[RawTable]:
    if _suffix(path) not in _READERS:
        raise InputError(f"{path}: unknown kind of file. Save it as one of {', '.join(_READERS)}.")
    try:
        refuse_oversized(path, unpacked_size(path))
        return list(_READERS[_suffix(path)](path, options))
    except InputError:
        raise
    except (ValueError, OSError, RecursionError, BadZipFile, pa.ArrowException) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        raise InputError(f"{path} cannot be read ({error}). Save or download it again.") from None


def _by_ticker(table: RawTable) -> Iterator[RawTable]:
    """A table with a column for each field and ticker, as one table for each ticker."""
    columns = table.cells.columns
    if columns.nlevels != 2:
        yield table
        return
    shared = columns.get_level_values(1) == ""
    levels = [columns.get_level_values(level) for level in (0, 1)]
    tickers, fields = sorted(levels, key=lambda names: table.options.recognised(names[~shared]))
    names = fields.where(~shared, levels[0])
    for ticker in tickers[~shared].unique():
        own = shared | (tickers == ticker)
        cells = table.cells.iloc[:, own].set_axis(names[own], axis=1)
        yield replace(table, cells=cells, ticker=str(ticker))


def _filled(cells: pd.DataFrame) -> np.ndarray:
    """Which rows hold anything."""
    filled = np.zeros(len(cells), dtype=bool)
    for _, column in cells.items():
        is_text = pd.api.types.is_string_dtype(column.dtype)
        filled |= (as_text(column) != "" if is_text else column.notna()).to_numpy()
        if filled.all():
            break
    return filled
