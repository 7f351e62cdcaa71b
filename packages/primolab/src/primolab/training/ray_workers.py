"""What training and scoring on Ray share: the connection, its errors, and workers' versions."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from qtcore.errors import InputError, require_extra

# How often a piece of work is given to another worker after its own has died.
RETRIES = 5

Files = dict[str, bytes]


@contextmanager
def connected() -> Iterator[Any]:
    """Ray's module. Using it without a connection would make it start a cluster."""
    require_extra("ray", "ray")
    import ray

    if not ray.is_initialized():
        raise InputError("There is no connection to Ray. Work inside `with join_cluster(...)`.")
    with _plain_errors():
        yield ray


def our_version() -> str:
    return version("primo-trading")


def check_version(wanted: str) -> None:
    if our_version() != wanted:
        raise InputError(f"A worker has Primo {our_version()}. Install {wanted} on every node.")


def unpack(files: Files, folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def gist(error: BaseException) -> str:
    """An error's first and last line. Ray often puts a whole traceback between the two."""
    lines = str(error).strip().splitlines() or [repr(error)]
    return " ".join(dict.fromkeys([lines[0], lines[-1]]))


@contextmanager
def _plain_errors() -> Iterator[None]:
    """A worker's InputError as itself, and the cluster's own failures with their remedy."""
    from ray.exceptions import RayError, RayTaskError

    try:
        yield
    except (RayError, ConnectionError) as error:
        cause = error.cause if isinstance(error, RayTaskError) else None
        if isinstance(cause, InputError):
            raise cause from None
        if cause is not None and "ModuleNotFoundError" not in str(error):
            raise
        raise InputError(
            f"The Ray cluster failed: {gist(cause or error)}\n"
            "Every node needs Primo and enough memory. The same command goes on from the work "
            "that was finished."
        ) from None
