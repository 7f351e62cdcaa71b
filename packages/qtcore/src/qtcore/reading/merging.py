"""Checked tables joined into one frame: oldest first, and nothing in it twice."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from qtcore.errors import InputError
from qtcore.reading.options import ReadingOptions
from qtcore.reading.table import RawTable

# Turns a table into rows in Primo's form, indexed by their row in the file.
Interpreter = Callable[[RawTable], pd.DataFrame | None]
# Is told of a conflicting duplicate: its ticker, its time, and a message.
Objector = Callable[[str, pd.Timestamp, str], None]


def refuse_conflict(_ticker: str, _time: pd.Timestamp, message: str) -> None:
    raise InputError(message)


def merge(
    tables: Iterable[RawTable],
    interpret: Interpreter,
    options: ReadingOptions,
    name: str,
    *,
    unique: bool,
    optional: Collection[str] = (),
    on_conflict: Objector = refuse_conflict,
) -> pd.DataFrame:
    """One frame of all the tables' rows, sorted by time and ticker, without exact repeats.

    With `unique`, rows that share a time and ticker and differ otherwise are left out and passed
    to `on_conflict`. Tables may lack the `optional` columns, and repeats may differ in them.
    """
    frame, place = _concatenate(_interpreted(tables, interpret), name, options, optional)
    codes, tickers = pd.factorize(frame["ticker"], sort=True)
    if absent := (options.wanted or set()).difference(tickers):
        raise _nothing_for(absent, name)

    time = frame.select_dtypes(["datetime", "datetimetz"]).columns[0]
    moments, _ = pd.factorize(frame[time].array.asi8, sort=True)
    keys = moments * len(tickers) + codes
    if (np.diff(keys) > 0).all():
        return frame.copy()  # Its numbers may be views of a file's or the caller's own.
    order = np.argsort(keys, kind="stable")
    repeats = np.diff(keys[order]) == 0
    tied = np.append(repeats, False) | np.append(False, repeats)
    if tied.any():
        rivals = frame.take(order[tied])
        identity = [time, "ticker"]
        values = list(frame.columns.drop([*identity, *optional], errors="ignore"))
        rivals = rivals.sort_values([*identity, *values, *frame.columns.intersection(optional)])
        copies = rivals.duplicated([*identity, *values]).to_numpy()
        if unique:
            distinct = rivals[~copies]
            for position in np.flatnonzero(distinct.duplicated(identity)):
                first, second = sorted(distinct.index[position - 1 : position + 1])
                ticker, when = frame.at[first, "ticker"], frame.at[first, time]
                message = (
                    f"{place(second)}: conflicting duplicate: {ticker} at "
                    f"{str(when).removesuffix(' 00:00:00')} has other values in {place(first)}. "
                    "Keep one of the two."
                )
                on_conflict(ticker, when, message)
            conflicting = distinct.index[distinct.duplicated(identity, keep=False)]
            copies = copies | rivals.index.isin(conflicting)
        order[tied] = np.where(copies, -1, rivals.index)
        order = order[order >= 0]
    # One column at a time, so that a large frame is never held twice.
    return pd.DataFrame(
        {column: frame.pop(column).array.take(order) for column in list(frame.columns)}, copy=False
    )


def _interpreted(
    tables: Iterable[RawTable], interpret: Interpreter
) -> Iterator[tuple[RawTable, pd.DataFrame]]:
    for table in tables:
        rows = interpret(table)
        if rows is not None:
            yield replace(table, cells=pd.DataFrame()), rows


def _concatenate(
    parts: Iterable[tuple[RawTable, pd.DataFrame]],
    name: str,
    options: ReadingOptions,
    optional: Collection[str],
) -> tuple[pd.DataFrame, Callable[[int], str]]:
    """All the rows, and a way to tell where one came from."""
    tables: list[RawTable] = []
    frames: list[pd.DataFrame] = []
    for table, rows in parts:
        if frames and (odd := (set(rows.columns) ^ set(frames[0].columns)).difference(optional)):
            raise InputError(
                f"{table.name} and {tables[0].name} do not hold the same kind of data: only one "
                f"has {' or '.join(sorted(odd))}. Keep them apart."
            )
        tables.append(table)
        frames.append(rows)
    if not frames:
        if options.wanted:
            raise _nothing_for(options.wanted, name)
        raise InputError(f"{name} holds no rows of data.")
    numbers = [rows.index for rows in frames]
    starts = np.cumsum([0, *map(len, frames)])

    def place(position: int) -> str:
        part = np.searchsorted(starts, position, side="right") - 1
        return tables[part].place(numbers[part][position - starts[part]])

    return pd.concat(frames, ignore_index=True), place


def _nothing_for(tickers: set[str], name: str) -> InputError:
    shown = ", ".join(sorted(tickers)[:20]) + f" and {len(tickers) - 20} more" * (len(tickers) > 20)
    return InputError(
        f"{name} has no rows for {shown}. Check the spelling, add the data, or name fewer tickers."
    )
