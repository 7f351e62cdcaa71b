"""Folders in which work survives an interruption."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from qtcore.errors import InputError
from qtcore.progress import console
from qtcore.storage.files import refuse_overwrite, written_whole

MARKER = "fingerprint"
# A file browser leaves this in any folder that it shows.
LITTER = ".DS_Store"

# Does the named work, unless an interrupted run has done it already.
Step = Callable[[str, Callable[[], object]], None]


@contextmanager
def resumable(
    out: Path, fingerprint: str | None, force: bool, contents: Sequence[str]
) -> Iterator[Path]:
    """Yield `out`'s draft, with what an interrupted run of the same `fingerprint` left in it.

    Without a fingerprint the work starts afresh. `contents` are patterns for the names in such a
    folder, and `force` deletes nothing else.
    """
    out = out.resolve()
    _refuse_loss(out, force, contents)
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
            marker.write_text(fingerprint or "")
        draft.mkdir(exist_ok=True)
        try:
            yield draft
            for abandoned in list(draft.rglob(".writing-*")):
                shutil.rmtree(abandoned)
            _refuse_loss(out, force, contents)  # again, as the work may have taken hours
            with written_whole(out) as final:
                draft.rename(final)
        finally:
            if fingerprint and any(map(Path.is_file, draft.rglob("*"))):
                console.print("The finished work is kept, and the same command goes on from it.")
            else:
                shutil.rmtree(workspace, ignore_errors=True)


def _refuse_loss(out: Path, force: bool, contents: Sequence[str]) -> None:
    refuse_overwrite(out, force)
    if Path.cwd().is_relative_to(out):
        raise InputError(f"{out} is the working folder, or holds it. Name a new folder inside it.")
    for path in out.iterdir() if out.is_dir() else filter(Path.exists, [out]):
        if path == out or not any(map(path.match, [*contents, LITTER])):
            raise InputError(f"--force would delete {path}, which is yours. Move it away first.")


@contextmanager
def in_steps(out: Path, fingerprint: str, force: bool) -> Iterator[Step]:
    """Fill `out` in place with outputs that name each other's paths, each whole on its own."""
    journal = out / ".unfinished"
    done = journal.read_text("utf-8").splitlines() if journal.exists() else []
    refuse_overwrite(out, force or bool(done))
    out.mkdir(parents=True, exist_ok=True)
    if done[:1] != [fingerprint]:
        done = [fingerprint]
    journal.write_text("\n".join(done), "utf-8")

    def step(name: str, work: Callable[[], object]) -> None:
        if name not in done:
            console.print(name)
            work()
            done.append(name)
            journal.write_text("\n".join(done), "utf-8")

    yield step
    journal.unlink()
