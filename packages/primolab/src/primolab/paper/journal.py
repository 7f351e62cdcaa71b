"""An account's journal: a SQLite file that only grows. Its tables are in schema.sql."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from importlib import resources
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from qtcore.errors import InputError

FORMAT_VERSION = 1
FILE_NAME, LOCK = "journal.sqlite", ".lock"


class Journal:
    def __init__(self, folder: Path, connection: sqlite3.Connection) -> None:
        self.folder, self._connection = folder, connection

    def table(self, query: str, *values: Any) -> pd.DataFrame:
        return pd.read_sql_query(query, self._connection, params=values)

    def row(self, query: str, *values: Any) -> dict[str, Any] | None:
        """The query's first row, if it has one."""
        with closing(self._connection.execute(query, values)) as cursor:
            found = cursor.fetchone()
            return found and dict(zip((c[0] for c in cursor.description), found, strict=True))

    def last(self, table: str) -> dict[str, Any] | None:
        return self.row(f"SELECT * FROM {table} ORDER BY rowid DESC LIMIT 1")

    def add(self, table: str, row: Mapping[str, Any]) -> int:
        """Append a row, with lists and mappings as JSON, and give its number."""
        values = [json.dumps(v) if isinstance(v, list | dict) else v for v in row.values()]
        return self._connection.execute(_insert(table, list(row)), values).lastrowid or 0

    def extend(self, table: str, rows: pd.DataFrame) -> None:
        values = rows.astype(object).where(rows.notna(), None).to_numpy().tolist()
        self._connection.executemany(_insert(table, list(rows)), values)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All that is added in the block is kept, or none of it."""
        self._connection.execute("BEGIN IMMEDIATE")
        with self._connection:
            yield


def _insert(table: str, columns: list[str]) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"


def create_journal(folder: Path) -> None:
    with closing(sqlite3.connect(folder / FILE_NAME)) as connection:
        schema = (resources.files(__package__) / "schema.sql").read_text()
        connection.executescript(f"BEGIN; {schema} PRAGMA user_version = {FORMAT_VERSION};")
        tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        for (table,) in tables.fetchall():
            for change in ("update", "delete"):
                connection.execute(
                    f"CREATE TRIGGER no_{change}_of_{table} BEFORE {change} ON {table} "
                    "BEGIN SELECT RAISE(ABORT, 'the journal only grows'); END"
                )
        connection.commit()


@contextmanager
def open_journal(folder: str | Path, *, scratch: bool = False) -> Iterator[Journal]:
    """The journal, once no other command has it open. A `scratch` one is a copy in memory."""
    path = Path(folder) / FILE_NAME
    if not path.is_file():
        raise InputError(
            f"{folder} has no {FILE_NAME}. Name a folder that `primo paper start` wrote."
        )
    with (
        FileLock(path.with_name(LOCK)),
        closing(sqlite3.connect(path, isolation_level=None)) as stored,
        closing(sqlite3.connect(":memory:", isolation_level=None)) as copy,
    ):
        try:
            (version,) = stored.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise InputError(f"A later Primo wrote {path}. Upgrade to open it.")
            stored.execute("SELECT number FROM mandates").fetchall()
            if scratch:
                stored.backup(copy)
            yield Journal(path.parent, copy if scratch else stored)
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{path} cannot be used ({error}). Check the disk, or restore it from a copy."
            ) from None
