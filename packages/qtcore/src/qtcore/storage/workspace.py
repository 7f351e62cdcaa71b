"""Output folders whose work survives an interruption, and which never cost a user a file."""

import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

from qtcore.errors import InputError
from qtcore.progress import console
from qtcore.storage.files import refuse_overwrite, written_whole

# The list of the files that Primo wrote to a folder, which are all that --force may delete.
INVENTORY = ".primo-files"
# A file browser leaves this in any folder that it shows.
LITTER = ".DS_Store"


@dataclass(frozen=True)
class Workspace:
    """The output is made in `folder`. `scratch` is kept only until the work has succeeded."""

    folder: Path
    scratch: Path

    def step(self, name: str, work: Callable[[], object]) -> None:
        """Announce and do the named work, unless an interrupted run has done it already."""
        journal = self.scratch / "steps"
        done = journal.read_text("utf-8").splitlines() if journal.exists() else []
        if name not in done:
            console.print(name)
            work()
            journal.write_text("\n".join([*done, name]), "utf-8")


@contextmanager
def resumable(
    out: Path,
    fingerprint: str | None,
    force: bool,
    *,
    in_place: bool = False,
    unlisted: Sequence[str] = (),
) -> Iterator[Workspace]:
    """Make the folder `out`, going on from an interrupted run of the same work.

    Parameters
    ----------
    out
        The folder, which appears whole once the block has succeeded.
    fingerprint
        Changes whenever the work does. With None, the work always starts afresh.
    force
        Replace an earlier output, unless the user has added files to it.
    in_place
        Fill `out` itself and delete nothing, for outputs that name each other's paths.
    unlisted
        Patterns for the files of such a folder from before inventories were kept. The first is
        the file that marks it as Primo's, as "name" or as "name:words that it must hold".
    """
    out = out.resolve()
    root = out.with_name(f".{out.name}.unfinished")
    marker, draft, scratch = root / "fingerprint", root / "draft", root / "scratch"
    if in_place:
        _refuse_foreign(out, force or (marker.exists() and (out / INVENTORY).exists()), unlisted)
    else:
        refuse_loss(out, force, unlisted)
    root.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(root / "lock", blocking=False).acquire()
    except Timeout:
        raise InputError(f"Another command is writing {out}. Wait for it to end.") from None
    with lock:
        intact = not in_place or (out / INVENTORY).exists()
        if intact and marker.exists() and marker.read_text("utf-8") == fingerprint:
            console.print(f"Resuming the unfinished work for {out.name}.")
        else:
            for leftover in (draft, scratch):
                shutil.rmtree(leftover, ignore_errors=True)
            marker.write_text(fingerprint or "", "utf-8")
        folder = out if in_place else draft
        for needed in (folder, scratch):
            needed.mkdir(exist_ok=True)
        if in_place:
            (out / INVENTORY).write_text("[]")
        try:
            yield Workspace(folder, scratch)
            if not in_place:
                _publish(draft, out, force, unlisted)
        except BaseException:
            if fingerprint and any(map(Path.is_file, [*folder.rglob("*"), *scratch.rglob("*")])):
                console.print("The finished work is kept, and the same command goes on from it.")
            else:
                shutil.rmtree(root, ignore_errors=True)
            raise
        shutil.rmtree(root, ignore_errors=True)


def refuse_loss(out: Path, force: bool, unlisted: Sequence[str] = ()) -> None:
    """Stop unless replacing the folder `out` would delete only files that Primo wrote."""
    refuse_overwrite(out, force)
    if Path.cwd().is_relative_to(out.resolve()):
        raise InputError(f"{out} is the working folder, or holds it. Name a new folder inside it.")
    if out.is_file():
        raise InputError(f"--force would delete {out}, which is yours. Move it away first.")
    present, ours = _files(out), {INVENTORY}
    if (out / INVENTORY).is_file():
        ours.update(_inventory(out))
    elif _is_marked(out, unlisted):
        patterns = (entry.partition(":")[0] for entry in unlisted)
        ours.update(
            path.relative_to(out).as_posix() for pattern in patterns for path in out.glob(pattern)
        )
    for name in present:
        if name not in ours and PurePosixPath(name).name != LITTER:
            raise InputError(
                f"--force would delete {out / name}, which is yours. Move it away first."
            )


def _is_marked(out: Path, unlisted: Sequence[str]) -> bool:
    """Other tools write a run.json or a trials.csv too, so such a name alone proves nothing."""
    if not unlisted:
        return False
    name, _, words = unlisted[0].partition(":")
    return (out / name).is_file() and words.encode() in (out / name).read_bytes()


def _refuse_foreign(out: Path, force: bool, unlisted: Sequence[str]) -> None:
    refuse_overwrite(out, force)
    ours = (out / INVENTORY).exists() or _is_marked(out, unlisted)
    if not ours and (out.is_file() or _files(out)):
        raise InputError(f"--force would overwrite your own files in {out}. Name another folder.")


def _publish(draft: Path, out: Path, force: bool, unlisted: Sequence[str]) -> None:
    for abandoned in list(draft.rglob(".writing-*")):
        shutil.rmtree(abandoned)
    (draft / INVENTORY).write_text(json.dumps(_files(draft), indent=0))
    refuse_loss(out, force, unlisted)  # again, as the work may have taken hours
    with written_whole(out) as final:
        draft.rename(final)


def _files(folder: Path) -> list[str]:
    """The files, links and empty folders under `folder`."""
    found = set(folder.rglob("*"))
    leaves = found - {path.parent for path in found}
    return sorted(path.relative_to(folder).as_posix() for path in leaves)


def _inventory(out: Path) -> list[str]:
    try:
        return json.loads((out / INVENTORY).read_bytes())
    except ValueError:
        return []
