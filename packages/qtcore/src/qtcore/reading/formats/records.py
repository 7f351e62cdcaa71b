"""JSON and JSON Lines: plain records, and the replies of Alpha Vantage and Finnhub."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any
from zoneinfo import available_timezones

import pandas as pd
import pyarrow as pa
import pyarrow.json

from qtcore.errors import InputError
from qtcore.reading.cells.tickers import ticker_of_part
from qtcore.reading.formats.limits import open_bytes, open_text
from qtcore.reading.names import key
from qtcore.reading.options import ReadingOptions
from qtcore.reading.table import RawTable

_NOTICES = ("Error Message", "Information", "Note", "error")
_ARROW_TYPES = {str: pa.large_string(), int: pa.float64(), float: pa.float64()}
_LINES_AT_ONCE = 20_000


def parse_json(text: str) -> Any:
    """JSON, with "?" for the half character that is left where a summary cuts an emoji in two."""
    document = json.loads(text)
    if "\\ud" not in text and "\\uD" not in text:
        return document
    return json.loads(json.dumps(document, ensure_ascii=False).encode(errors="replace"))


def read_json(path: Path, options: ReadingOptions) -> Iterator[RawTable]:
    try:
        with open_text(path) as file:
            document = parse_json(file.read())
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise _invalid(path, error.lineno, error) from None
        yield _lines_table(path, options)
    else:
        yield from _document_tables(document, path, options)


def _document_tables(document: Any, path: Path, options: ReadingOptions) -> Iterator[RawTable]:
    """An object can hold several lists of records, and the key of each can be its ticker."""
    members = document if isinstance(document, dict) else {}
    lists = {
        label: value
        for label, value in members.items()
        if value and isinstance(value, list) and isinstance(value[0], dict)
        if options.suffices(value[0])
    }
    if not lists:
        yield _document_table(document, str(path), options)
    facts = {label: value for label, value in members.items() if not isinstance(value, list)}
    for label, records in lists.items():
        name = f"{path}, key {label}" if len(lists) > 1 else str(path)
        table = _document_table({label: records} | facts, name, options)
        if table.ticker is None and len(lists) > 1:
            table = replace(table, ticker=ticker_of_part(label, path, options, alone=False))
        yield table


def read_json_lines(path: Path, options: ReadingOptions) -> Iterator[RawTable]:
    with open_text(path) as file:
        is_one_list = file.read(1) == "["
    yield from read_json(path, options) if is_one_list else [_lines_table(path, options)]


def _lines_table(path: Path, options: ReadingOptions) -> RawTable:
    try:
        cells = _uniform_lines(path)
    except (ValueError, KeyError, AttributeError):
        cells = pd.concat(_any_lines(path), ignore_index=True)
    return RawTable(str(path), cells.set_axis(cells.index + 1), options, unit="record")


def _document_table(document: Any, name: str, options: ReadingOptions) -> RawTable:
    """The records of a JSON document: a list, one inside an object, or an object keyed by time."""
    about: dict[str, str] = {}
    if isinstance(document, dict):
        meta = document.get("Meta Data")
        facts = (meta if isinstance(meta, dict) else document).items()
        about = {key(label): value for label, value in facts if isinstance(value, str)}
        document = _records_within(document, name, options)
    cells = _frame(document, name)
    zone = about.get("timezone") if "lastrefreshed" in about else None
    if zone is not None and zone not in available_timezones():
        raise InputError(f"{name}: unknown time zone {zone!r}. Correct it in the Meta Data.")
    ticker = about.get("symbol") or about.get("ticker") or about.get("instrument")
    return RawTable(name, cells.set_axis(cells.index + 1), options, "record", ticker, zone)


def _records_within(document: dict[str, Any], name: str, options: ReadingOptions) -> Any:
    values = list(document.values())
    if options.recognised(document) >= 2:
        by_column = all(isinstance(value, dict | list) for value in values)
        if by_column:
            return pd.DataFrame(document).to_dict("records")
        if not any(
            isinstance(value, list) and value and isinstance(value[0], dict) for value in values
        ):
            return [document]
    for value in [document, *values]:
        records = list(value.values()) if isinstance(value, dict) else value
        if isinstance(records, list) and records and all(isinstance(one, dict) for one in records):
            if isinstance(value, list):
                return value
            if options.recognised(records[0]) and all(label[:1].isdigit() for label in value):
                return [{"date": label} | record for label, record in value.items()]
    for label in _NOTICES:
        if label in document:
            raise InputError(f"{name} holds a vendor's {label!r} and no data. Download it again.")
    return []


def _frame(records: Any, name: str) -> pd.DataFrame:
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise InputError(f"{name}: every record must be a JSON object of names and values.")
    if records and {"mid", "bid"} & set(records[0]):  # OANDA nests its prices.
        return pd.json_normalize(records)
    return pd.DataFrame(records)


def _uniform_lines(path: Path) -> pd.DataFrame:
    """Arrow's quick reading, for flat records that are all like the first.

    The types are given because Arrow would otherwise read times without a zone as UTC.
    """
    with open_text(path) as file:
        first = json.loads(file.readline())
    schema = pa.schema({name: _ARROW_TYPES[type(value)] for name, value in first.items()})
    strict = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
    table = pyarrow.json.read_json(open_bytes(path), parse_options=strict)
    table.validate(full=True)
    whole = [name for name, value in first.items() if isinstance(value, int)]
    cells = table.to_pandas()
    return cells.assign(**{name: cells[name].convert_dtypes() for name in whole})


def _any_lines(path: Path) -> Iterator[pd.DataFrame]:
    def parse(number: int, line: str) -> Any:
        try:
            return parse_json(line)
        except json.JSONDecodeError as error:
            raise _invalid(path, number, error) from None

    yield pd.DataFrame()
    with open_text(path) as file:
        records = (parse(number, line) for number, line in enumerate(file, 1) if line.strip())
        while batch := list(islice(records, _LINES_AT_ONCE)):
            yield _frame(batch, str(path))


def _invalid(path: Path, line: int, error: json.JSONDecodeError) -> InputError:
    return InputError(f"{path}, line {line}: not valid JSON ({error.msg}). Correct that line.")
