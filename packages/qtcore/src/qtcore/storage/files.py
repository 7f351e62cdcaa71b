"""Outputs that appear whole or not at all, and never replace a user's file unasked."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from pathlib import Path

from qtcore.errors import InputError


def refuse_overwrite(path: Path, force: bool) -> None:
    """Stop before any work is done if `path` holds something, or cannot be written.

    An empty folder holds nothing.
    """
    occupied = any(path.iterdir()) if path.is_dir() else path.exists()
    if occupied and not force:
        raise InputError(f"{path} already exists. Choose another name, or pass --force.")
    place = path if path.is_dir() else next(filter(Path.exists, path.absolute().parents))
    if not (place.is_dir() and os.access(place, os.W_OK)):
        raise InputError(f"{path}: {place} is not a folder that you can write to. Choose another.")


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yield a scratch path to make a file or folder at, which becomes `path` on success."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".writing-", dir=path.parent))
    try:
        draft = scratch / path.name
        yield draft
        if draft.is_dir() and path.is_dir():
            path.rename(scratch / f"{path.name}.replaced")
        draft.replace(path)
    finally:
        shutil.rmtree(scratch)


def sha256(path: Path) -> str:
    """The hash of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def shipped(name: str) -> Path:
    """A recipe or study that is installed with Primo, such as "recipes/cpu.toml"."""
    return Path(str(resources.files("primo_data") / name))
