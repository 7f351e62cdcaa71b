"""Opening a file, and the size above which it is refused before it can fill the memory."""

import io
import zipfile
from pathlib import Path

import pyarrow as pa

from qtcore.errors import InputError

MAX_BYTES = 4 * 10**9
_BEST_GZIP_RATIO = 1032


def refuse_oversized(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{path} holds more than {MAX_BYTES / 1e9:g} GB when unpacked. "
            "Split it into a folder of smaller files."
        )


def unpacked_size(path: Path) -> int:
    """The size of a file's contents. Counting stops once it is past the limit."""
    size = path.stat().st_size
    if path.suffix.lower() == ".gz" and size * _BEST_GZIP_RATIO > MAX_BYTES:
        with open_bytes(path) as stream:
            size = 0
            while size <= MAX_BYTES and (block := stream.read_buffer(1 << 24)).size:
                size += block.size
    elif zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as workbook:
            size = sum(member.file_size for member in workbook.infolist())
    return size


def open_bytes(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, compression="gzip" if path.suffix.lower() == ".gz" else None)


def open_text(path: Path) -> io.TextIOWrapper:
    return io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig", newline="")
