"""Hashes that tell one model from another, wherever its files lie."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from qtcore.storage.files import sha256

ADAPTER_CONFIG = "adapter_config.json"

# The files that bear on a model's answers.
_CONTENT = (
    *("*.safetensors", "*.bin", "config.json", "chat_template.*"),
    *("tokenizer*", "*.model", "vocab.*", "merges.txt", "*_tokens*.json"),
)
_VERSION_1_SUFFIXES = {".json", ".jinja", ".safetensors", ".bin", ".model", ".txt"}
_VERSION_1_LARGE_BYTES = 2**30


def identity(base: str | Path, adapter: Path | None) -> str:
    """A hash of the content of a base model, given as a hub commit or a folder, and its adapter."""
    parts = [base if isinstance(base, str) else _content(base)]
    if adapter:
        settings = json.loads((adapter / ADAPTER_CONFIG).read_bytes())
        settings.pop("base_model_name_or_path", None)
        parts += [_content(adapter), json.dumps(settings, sort_keys=True)]
    return _digest(parts)


def version_1_identity(base: str | Path, adapter: Path | None) -> str:
    """The hash in feature records of format 1, which knew a large file by its size and time."""

    def stamp(path: Path) -> str:
        status = path.stat()
        large = status.st_size > _VERSION_1_LARGE_BYTES
        return f"{status.st_size}:{status.st_mtime_ns}" if large else _file_hash(path)

    def stamps(folder: Path) -> str:
        files = sorted(filter(Path.is_file, folder.iterdir()))
        return " ".join(stamp(path) for path in files if path.suffix in _VERSION_1_SUFFIXES)

    parts = [base if isinstance(base, str) else stamps(base)]
    return _digest([*parts, stamps(adapter)] if adapter else parts)


def _content(folder: Path) -> str:
    found = {path for pattern in _CONTENT for path in folder.glob(pattern)}
    files = sorted(path for path in found if path.is_file() and not path.name.startswith("."))
    with ThreadPoolExecutor() as pool:
        return " ".join(pool.map(_file_hash, files))


def _file_hash(path: Path) -> str:
    status = path.stat()
    return _remembered_hash(path.resolve(), status.st_size, status.st_ctime_ns, status.st_mtime_ns)


@cache
def _remembered_hash(path: Path, *_state: int) -> str:
    return sha256(path)


def _digest(parts: list[str]) -> str:
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()
