"""Checked tables joined into one frame: oldest first, and nothing in it twice."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from qtcore.errors import InputError
from qtcore.reading.options import ReadingOptions, option
from qtcore.reading.overlaps import prefer_newer
from qtcore.reading.table import RawTable

# Turns a table into rows in Primo's form, indexed by their row in the file.
Interpreter = Callable[[RawTable], pd.DataFrame | None]
FAULT = "fault"


def merge(
    tables: Iterable[RawTable],
    interpret: Interpreter,
    options: ReadingOptions,
    name: str,
    *,
    unique: bool,
    optional: Collection[str] = (),
) -> pd.DataFrame:
    """One frame of all the tables' rows, sorted by time and ticker, without exact repeats.

    Tables may lack the `optional` columns, and repeats may differ in them. With `unique`, rows
    that share a time and ticker and differ otherwise are refused, or, if `FAULT` is an optional
    column, get the refusal's message there.
    """
    parts = [
        (replace(table, cells=pd.DataFrame()), rows)
        for table in tables
        if (rows := interpret(table)) is not None
    ]
    origins = [table for table, _ in parts]
    if not parts:
        _refuse_absent(options, [], name)
        raise InputError(f"{name} holds no rows of data.")
    _refuse_unlike(parts, optional)
    frame = pd.concat([rows for _, rows in parts])
    # Each row keeps its table and its number there. `keys=` would take long to work these out.
    table_of_row = np.repeat(np.arange(len(parts)), [len(rows) for _, rows in parts])
    levels = [range(len(parts)), range(frame.index.max() + 1)]
    frame.index = pd.MultiIndex(levels, [table_of_row, frame.index], verify_integrity=False)
    del parts, rows
    time = frame.select_dtypes(["datetime", "datetimetz"]).columns[0]
    if unique and options.overlap == "newer":
        frame = prefer_newer(frame, time)

    codes, tickers = pd.factorize(frame["ticker"], sort=True)
    _refuse_absent(options, tickers, name)
    keys = pd.factorize(frame[time].array.asi8, sort=True)[0] * len(tickers) + codes
    if (np.diff(keys) > 0).all():
        return frame.reset_index(drop=True).copy()  # Its numbers may be views of the caller's.
    order = np.argsort(keys, kind="stable")
    repeats = np.diff(keys[order]) == 0
    if (tied := np.append(repeats, False) | np.append(False, repeats)).any():
        compared = list(dict.fromkeys([time, "ticker", *frame.columns.difference(optional, False)]))
        rivals = frame.take(order[tied]).set_axis(order[tied])
        rivals = rivals.sort_values([*compared, *frame.columns.intersection(optional)])
        dropped = rivals.duplicated(compared)
        if unique:
            distinct = rivals.index[~dropped]
            for at in np.flatnonzero(np.diff(keys[distinct]) == 0):
                message = _conflict(frame.take(sorted(distinct[at : at + 2])), time, origins)
                if FAULT not in optional:
                    raise InputError(message)
                frame.loc[frame.index[distinct[at]], FAULT] = message
            dropped = rivals.duplicated([time, "ticker"])
        order[tied] = np.where(dropped, -1, rivals.index)
        order = order[order >= 0]
    # One column at a time, so that a large frame is never held twice.
    return pd.DataFrame(
        {column: frame.pop(column).array.take(order) for column in list(frame.columns)}, copy=False
    )


def _conflict(pair: pd.DataFrame, time: str, origins: list[RawTable]) -> str:
    first, second = (origins[table].place(row) for table, row in pair.index)
    when = str(pair[time].iloc[0]).removesuffix(" 00:00:00")
    remedy = "Keep one of the two"
    if pair.index[0][0] != pair.index[1][0]:
        remedy += f", or let the newer file win with {option('overlap', 'newer')}"
    return (
        f"{second}: conflicting duplicate: {pair['ticker'].iloc[0]} at {when} has other values in "
        f"{first}. {remedy}."
    )


def _refuse_unlike(parts: list[tuple[RawTable, pd.DataFrame]], optional: Collection[str]) -> None:
    (first_table, first), *others = parts
    for table, rows in others:
        odd = (set(rows.columns) ^ set(first.columns)).difference(optional)
        if odd := {name for name in odd if rows.get(name, first.get(name)).notna().any()}:
            raise InputError(
                f"{table.name} and {first_table.name} do not hold the same kind of data: only one "
                f"has {' or '.join(sorted(odd))}. Keep them apart."
            )


def _refuse_absent(options: ReadingOptions, tickers: Iterable[str], name: str) -> None:
    if absent := sorted((options.wanted or set()).difference(tickers)):
        shown = ", ".join(absent[:20]) + f" and {len(absent) - 20} more" * (len(absent) > 20)
        raise InputError(
            f"{name} has no rows for {shown}. "
            "Check the spelling, add the data, or name fewer tickers."
        )
