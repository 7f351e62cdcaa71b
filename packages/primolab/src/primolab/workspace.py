"""A folder in which work survives an interruption, and which becomes the output when done."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from qtcore.errors import InputError
from qtcore.files import refuse_overwrite, written_whole
from qtcore.progress import console

MARKER = "fingerprint"


@contextmanager
def resumable(out: Path, fingerprint: str, force: bool, made_with: str) -> Iterator[Path]:
    """Yield `out`'s draft, with what an interrupted run of the same `fingerprint` left in it.

    `force` replaces only a folder that holds the file `made_with`, and so is an earlier output.
    """
    out = out.resolve()
    refuse_overwrite(out, force)
    if out.exists() and not (out / made_with).exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} is not an earlier output, so --force will not replace it.")
    workspace = out.with_name(f".{out.name}.unfinished")
    draft, marker = workspace / "draft", workspace / MARKER
    workspace.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(workspace / "lock", blocking=False).acquire()
    except Timeout:
        raise InputError(f"Another command is writing {out}. Wait for it to end.") from None
    with lock:
        if marker.exists() and marker.read_text() == fingerprint:
            console.print(f"Resuming the unfinished work for {out.name}.")
        else:
            shutil.rmtree(draft, ignore_errors=True)
            marker.write_text(fingerprint)
        draft.mkdir(exist_ok=True)
        yield draft
        for abandoned in list(draft.rglob(".writing-*")):
            shutil.rmtree(abandoned)
        with written_whole(out) as final:
            draft.rename(final)
    shutil.rmtree(workspace)
