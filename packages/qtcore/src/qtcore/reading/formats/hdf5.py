"""HDF5 stores, read with h5py because pandas' own reader unpickles whatever a file holds.

pandas pickles some names and text. Those are listed from the pickle's opcodes and never run.
"""

import pickletools
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import TypeAlias
from zoneinfo import available_timezones

import h5py
import numpy as np
import pandas as pd

from qtcore.errors import InputError
from qtcore.reading.cells.tickers import ticker_of_part
from qtcore.reading.formats.limits import refuse_oversized
from qtcore.reading.options import ReadingOptions
from qtcore.reading.table import RawTable, frame_table

Node: TypeAlias = h5py.Group | h5py.Dataset


def read_hdf5(path: Path, options: ReadingOptions) -> Iterator[RawTable]:
    """Every table in a store. A table's key can be its ticker."""
    with h5py.File(path, "r") as store:
        nodes: list[Node] = [store]
        store.visititems(lambda _, node: nodes.append(node))
        datasets = [node for node in nodes if isinstance(node, h5py.Dataset)]
        refuse_oversized(path, sum(dataset.nbytes for dataset in datasets))
        if any(dataset.external or dataset.is_virtual for dataset in datasets):
            raise ValueError("it points to other files")
        own = {dataset.name for dataset in datasets}
        try:
            frames = {node.name: _frame(node, own) for node in nodes}
        except (KeyError, IndexError, TypeError) as error:
            raise ValueError(f"unknown layout: {error}") from None
    tables = [
        (key, frame_table(frame, f"{path}, key {key}", options))
        for key, frame in frames.items()
        if frame is not None
    ]
    tables = [(key, table) for key, table in tables if options.recognised(table.cells.columns)]
    if not tables:
        raise InputError(f"{path} holds no table with named columns. Save it as Parquet or CSV.")
    for key, table in tables:
        yield replace(table, ticker=ticker_of_part(key, path, options, alone=len(tables) == 1))


def _frame(node: Node, own: set[str]) -> pd.DataFrame | None:
    """The table at a node: in either of pandas' formats, as records, or as a group of columns."""
    kind = _attribute(node, "pandas_type")
    if kind == "frame":
        return _fixed_frame(node)
    if kind == "frame_table":
        return _table_frame(node)
    if kind or _attribute(node.parent, "pandas_type") or "/_i_table" in node.name:
        return None
    if isinstance(node, h5py.Dataset):
        columns = {name: node[name] for name in node.dtype.names or ()}
    else:
        members = {name: node[name] for name in node if f"{node.name.rstrip('/')}/{name}" in own}
        columns = {name: data[:] for name, data in members.items() if _is_column(data)}
    return (
        pd.DataFrame({name: _values(data) for name, data in columns.items()}) if columns else None
    )


def _is_column(dataset: h5py.Dataset) -> bool:
    return dataset.ndim == 1 and dataset.dtype.names is None


def _fixed_frame(group: h5py.Group) -> pd.DataFrame:
    index, columns = _axis(group, "axis1"), {}
    for block in range(group.attrs["nblocks"]):
        names, data = _axis(group, f"block{block}_items"), group[f"block{block}_values"]
        cells = data[:]
        if _attribute(data, "PSEUDOATOM"):
            cells = np.array(_texts(cells[0].tobytes(), listed=True), dtype=object)
        for name, column in zip(names, cells.reshape(len(index), len(names)).T, strict=True):
            columns[name] = _values(column, _attribute(data, "value_type"), _zone_of(data))
    return pd.DataFrame(columns).set_axis(index)[_axis(group, "axis0")]


def _axis(group: h5py.Group, name: str) -> pd.Index:
    def labels(data: h5py.Dataset) -> pd.Index:
        values = _values(data[:], _attribute(data, "kind"), _zone_of(data))
        title = _attribute(data, "name")
        return values.rename(None if title == "N." else title)

    if _attribute(group, f"{name}_variety") != "multi":
        return labels(group[name])
    depths = range(group.attrs[f"{name}_nlevels"])
    levels = [labels(group[f"{name}_level{depth}"]) for depth in depths]
    codes = [group[f"{name}_label{depth}"][:] for depth in depths]
    return pd.MultiIndex(levels, codes, names=[level.name for level in levels])


def _table_frame(group: h5py.Group) -> pd.DataFrame:
    data = group["table"]
    records, fields, info = data[:], data.dtype.names, _texts(group.attrs["info"])
    gap = _attribute(group, "nan_rep").replace("N.", "nan")

    def facts(field: str) -> list[str | None]:
        following = info[info.index(field) + 1 :] if field in info else []
        return list(takewhile(lambda word: word not in fields, following))

    def values(field: str, cells: np.ndarray, kind: str) -> pd.Index:
        column = _values(cells, kind, _zone(facts(field)) if "tz" in facts(field) else None)
        return column.where(column != gap) if cells.dtype.kind == "S" else column

    columns = {}
    for field in fields[1:]:
        if _attribute(data, f"{field}_meta") == "category":
            raise ValueError("it has a categorical column")
        names, kind = _texts(data.attrs[f"{field}_kind"]), _attribute(data, f"{field}_dtype")
        for name, cells in zip(names, records[field].reshape(len(data), len(names)).T, strict=True):
            columns[name] = values(field, cells, kind)
    index = values("index", records["index"], _attribute(data, "index_kind"))
    return pd.DataFrame(columns).set_axis(index)


def _values(cells: np.ndarray, kind: str = "", zone: str | None = None) -> pd.Index:
    if kind.startswith("datetime64"):
        unit = kind.removeprefix("datetime64").strip("[]").partition(",")[0] or "ns"
        times = pd.DatetimeIndex(cells.astype(f"datetime64[{unit}]"))
        return times if zone is None else times.tz_localize("UTC").tz_convert(zone)
    if kind == "date":
        return pd.DatetimeIndex(np.datetime64("0000-12-31") + cells.astype("timedelta64[D]"))
    if cells.dtype.kind in "SO":
        return pd.Index([cell.decode() if isinstance(cell, bytes) else cell for cell in cells])
    return pd.Index(cells)


def _attribute(node: Node, name: str) -> str:
    value = node.attrs.get(name, "")
    return value.decode() if isinstance(value, bytes) else value if isinstance(value, str) else ""


def _zone_of(data: h5py.Dataset) -> str | None:
    written = _attribute(data, "tz")
    if written in ("", "N."):
        return None
    return _zone(_texts(written.encode()) if written.endswith(".") else [written])


def _zone(words: list[str | None]) -> str:
    """Times that have a zone are stored in UTC, so that is right if no name is found."""
    known = available_timezones()
    return next((word for word in words if word is not None and word in known), "UTC")


def _texts(pickled: bytes, *, listed: bool = False) -> list[str | None]:
    """The strings in a pickle. With `listed`, the items of its one list, None unless text."""
    texts: list[str | None] = []
    memo: dict[object, str | None] = {}
    top, in_list = None, False
    for opcode, argument, _ in pickletools.genops(pickled):
        name = opcode.name
        if name == "MEMOIZE" or name.endswith("PUT"):
            memo[len(memo) if name == "MEMOIZE" else argument] = top
        elif "UNICODE" in name or name.endswith("GET"):
            top = memo[argument] if name.endswith("GET") else argument
            texts.append(top)
        elif name != "FRAME":
            top = None
            if listed and name == "EMPTY_LIST" and not in_list:
                texts, in_list = [], True
            elif in_list and name in ("NONE", "BINFLOAT"):
                texts.append(None)
            elif (listed and name == "STOP" and not in_list) or (in_list and name == "REDUCE"):
                raise ValueError("it holds pickled objects, which Primo never opens")
    return texts
