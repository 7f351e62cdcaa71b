"""Scores that were already paid for, found again by model and content."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from primogpt.prompts.answers import Scores
from qtcore.errors import InputError


def default_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("PRIMO_CACHE") or home / "primo")


class Cache:
    """One model's answers, by prompt. Only hashes of the prompts are stored."""

    def __init__(self, database: sqlite3.Connection, model: str) -> None:
        self._database = database
        self._model = model

    def get(self, prompt: str) -> Scores | None:
        query = "SELECT scores FROM scores WHERE key = ?"
        row = self._database.execute(query, [self._key(prompt)]).fetchone()
        return tuple(json.loads(row[0])) if row else None

    def put(self, answers: Mapping[str, Scores]) -> None:
        """Store all of the answers, or none if the process dies."""
        rows = [(self._key(prompt), json.dumps(scores)) for prompt, scores in answers.items()]
        with self._database:
            self._database.executemany("INSERT OR REPLACE INTO scores VALUES (?, ?)", rows)

    def _key(self, prompt: str) -> bytes:
        return hashlib.sha256(json.dumps([self._model, prompt]).encode()).digest()


@contextmanager
def open_cache(place: str | Path | bool, model: str) -> Iterator[Cache]:
    """The cache in a folder; in the default one for True; for False, one that is forgotten."""
    path: Path | str = ":memory:"
    if place is not False:
        path = (default_folder() if place is True else Path(place)) / "scores-v1.sqlite"
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database:
            database.execute(
                "CREATE TABLE IF NOT EXISTS scores (key BLOB PRIMARY KEY, scores TEXT)"
            )
            yield Cache(database, model)
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"Cannot use the cache {path}: {error}. Move it away, or name another folder in "
            "PRIMO_CACHE."
        ) from None
