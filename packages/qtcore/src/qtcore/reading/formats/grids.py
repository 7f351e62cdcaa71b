"""CSV files and spreadsheets: rows of text, somewhere among which is a header."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from qtcore.errors import InputError
from qtcore.reading.cells.tickers import ticker_in_name, ticker_of_part
from qtcore.reading.formats.limits import open_bytes, open_text
from qtcore.reading.names import key
from qtcore.reading.options import ReadingOptions
from qtcore.reading.table import RawTable, as_text
from qtcore.storage.writing import unguard_formulas

HEADER_WITHIN_ROWS = 100
_HEAD_CHARACTERS = 1_000_000
_BLOCK_BYTES = 16 << 20
_DATE = re.compile(r"(19|20)\d{6}$|\d+[-/.]\d\d?[-/.]\d+")
# MetaTrader saves history without a header.
_METATRADER = re.compile(r"\d{4}\.\d\d\.\d\d([, ]\d\d:\d\d(:00)?)?(,[\d.]+){5,7}")

Rows = list[list[str]]


def read_csv(path: Path, options: ReadingOptions) -> Iterator[RawTable]:
    with open_text(path) as file:
        head = "".join(islice(file, HEADER_WITHIN_ROWS))[:_HEAD_CHARACTERS]
    if head.lstrip().startswith("<") and "<html" in head.lower():
        raise InputError(f"{path} is a web page and not a table. Download it again.")
    splits = {mark: _split(head, mark) for mark in ",;\t|" if mark in head or mark == ","}
    separator = max(splits, key=lambda mark: _best_row(splits[mark], options)[0])
    header, start = find_header(splits[separator], options, str(path))
    named = ticker_in_name(path.name) if options.ticker is None else None
    if (
        named is not None
        and options.wanted is not None
        and named not in options.wanted
        and header.nlevels == 1
        and not options.names_tickers(header)
    ):
        return

    cells = _body(path, separator, len(header), start)
    if any(name != name.strip() for name in header.get_level_values(0)):
        cells = cells.apply(as_text)
    yield RawTable(str(path), cells.set_axis(header, axis=1), options, semicolons=separator == ";")


def read_workbook(path: Path, options: ReadingOptions) -> Iterator[RawTable]:
    """Every visible sheet that has a header. A sheet's name can be its ticker."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_path(path)
        sheets = {
            sheet.name: book.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible
        }
    except CalamineError as error:
        raise InputError(f"{path} is not a workbook ({error}). Save it again.") from None
    heads = {
        name: [[str(cell) for cell in row] for row in rows[:HEADER_WITHIN_ROWS]]
        for name, rows in sheets.items()
    }
    scores = {name: _best_row(head, options)[0][0] for name, head in heads.items()}
    best = max(scores.values(), default=0)
    # A sheet that is nearly like the best is taken too, so that a faulty header is reported.
    chosen = [
        name
        for name, score in scores.items()
        if score == best
        or score > max(2, best - 3)
        or (score > 1 and any(map(options.suffices, heads[name])))
    ]
    for name in chosen:
        place = f"{path}, sheet {name}" if len(chosen) > 1 else str(path)
        header, start = find_header(heads[name], options, place)
        cells = pd.DataFrame(sheets[name][start:], columns=range(len(header)), dtype=object)
        cells = cells.mask(cells == "").infer_objects().set_axis(header, axis=1)
        cells.index += start + 1
        ticker = ticker_of_part(name, path, options, alone=len(chosen) == 1)
        yield RawTable(place, cells, options, ticker=ticker)


def find_header(rows: Rows, options: ReadingOptions, name: str) -> tuple[pd.Index, int]:
    """The column names, and how many rows lie above the data.

    yfinance's headers have a row of fields and a row of tickers, and give two levels.
    """
    (recognised, _), at = _best_row(rows, options)
    if not any(cell.strip() for row in rows for cell in row):
        raise InputError(f"{name} is empty.")
    if not recognised and _METATRADER.fullmatch(",".join(rows[0])):
        fields = [
            "date",
            *["time"] * (":" in rows[0][1]),
            "open",
            "high",
            "low",
            "close",
            "tickvol",
        ]
        return pd.Index([*fields, "vol", "spread"][: len(rows[0])], dtype=object), 0
    if not recognised:
        expected = ", ".join(list(options.names)[:6]).replace("time, ", "")
        raise InputError(
            f"{name}: no header in the first {HEADER_WITHIN_ROWS} rows. Name the columns "
            f"({expected}, ...) above the data, or map their names with "
            "primo convert --column FIELD=NAME."
        )
    header = rows[at]
    filled = [number for number, row in enumerate(rows) if any(map(str.strip, row))]
    above, below = [n for n in filled if n < at][-1:], [n for n in filled if n > at][:2]
    # pandas writes the name of the index alone on a row under a header of two rows.
    alone = [
        n for n in below if options.recognised(rows[n][:1]) and not "".join(rows[n][1:]).strip()
    ]
    for other in below[:1] + above:
        tickers = rows[other]
        if other in alone or len(tickers) != len(header):
            continue
        labelled = key(tickers[0]) == "ticker" and key(header[0]) == "price"
        repeated = not tickers[0].strip() and len(set(tickers[1:])) == 1 and tickers[-1].isupper()
        if alone or labelled or (repeated and other > at):
            first = rows[alone[0]][0] if alone else "date" if labelled else header[0]
            levels = pd.DataFrame({0: header[1:], 1: tickers[1:]}).replace("", None)
            # Merged cells leave all but their first blank.
            levels = levels.ffill().where(levels.notna().any(axis=1), axis=0).fillna("")
            pairs = [(first, ""), *levels.itertuples(index=False, name=None)]
            return pd.MultiIndex.from_tuples(pairs), max(at, other, *alone[:1]) + 1
    if _dates_unnamed(rows, at) and not {"date", "datetime", "timestamp"} & set(map(key, header)):
        header = ["date", *header[1:]]
    return pd.Index(header, dtype=object), at + 1


def _dates_unnamed(rows: Rows, at: int) -> bool:
    """Whether a row's first cell is blank and stands above a date, as pandas saves an index."""
    firsts = [row[0].strip() for row in rows[at : at + 2] if len(row) > 1]
    return len(firsts) == 2 and not firsts[0] and bool(_DATE.match(firsts[1]))


def _split(text: str, separator: str) -> Rows:
    rows: Rows = []
    with suppress(csv.Error):  # A cell too long for this module is far too long for a header.
        rows.extend(csv.reader(io.StringIO(text, ""), delimiter=separator))
    return rows


def _best_row(rows: Rows, options: ReadingOptions) -> tuple[tuple[int, bool], int]:
    """The score and position of the first row that is most like a header."""
    best, at = (0, False), 0
    for number, row in enumerate(rows):
        score = (options.recognised(row) or int(_dates_unnamed(rows, number)), len(row) > 1)
        if score > best:
            best, at = score, number
        if best[0] >= 5:
            break
    return best, at


def _body(path: Path, separator: str, width: int, start: int) -> pd.DataFrame:
    """The rows under the header as text, indexed by their number in a spreadsheet."""
    skipped: list[int] = []
    faults: list[pyarrow.csv.InvalidRow] = []

    def judge(row: pyarrow.csv.InvalidRow) -> str:
        cells = [cell.strip() for cell in row.text.split(separator) if cell.strip()]
        is_note = len(cells) == 1 and re.match(r"#|\D.* ", cells[0], re.S)
        if row.number <= start or not cells or is_note or cells[0].startswith("# "):
            skipped.append(row.number)
            return "skip"
        faults.append(row)
        return "error"

    names = [str(position) for position in range(width)]
    try:
        body = pyarrow.csv.read_csv(
            open_bytes(path),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=judge,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        if not faults:
            raise
        raise InputError(
            f"{path}, row {faults[0].number}: the header has {width} cells and this row "
            f"{faults[0].actual_columns}. Complete the row, and quote any cell that holds "
            f"{separator!r}."
        ) from None
    texts = (chunk.buffers()[2] for column in body.columns for chunk in column.chunks)
    if any(text and b"\n" in text.to_pybytes() for text in texts):
        _refuse_open_quote(path, separator)
    numbers = np.delete(np.arange(1, len(body) + len(skipped) + 1), np.array(skipped, int) - 1)
    first = int(np.searchsorted(numbers, start, side="right"))
    columns = [
        pd.array(unguard_formulas(column), dtype="str") for column in body.slice(first).columns
    ]
    return pd.DataFrame(dict(enumerate(columns)), index=numbers[first:], copy=False)


def _refuse_open_quote(path: Path, separator: str) -> None:
    """Arrow lets a quote that is never closed swallow the rows below it, without a word."""
    limit = csv.field_size_limit(_BLOCK_BYTES)
    try:
        with open_text(path) as file:
            rows = csv.reader(file, delimiter=separator, strict=True)
            while True:
                line = rows.line_num + 1
                try:
                    if next(rows, None) is None:
                        return
                except csv.Error:
                    if rows.line_num > line:
                        raise InputError(
                            f"{path}, line {line}: a quote opens a cell and does not close it. "
                            "Put the cell in quotes, and double each quote inside it."
                        ) from None
    finally:
        csv.field_size_limit(limit)
