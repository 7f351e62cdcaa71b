"""Spread training and scoring over a Ray cluster that the user runs. None is ever started here."""

import copy
import logging
import re
import socket
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtcore.errors import InputError, require_extra
from qtcore.progress import progress_bar
from qtcore.storage.files import written_whole

if TYPE_CHECKING:
    from primogpt import Backend
    from primolab.training.jobs import Job
    from qtcore.data.panel import Panel

# Ray takes "local" as an order to start a cluster, and "auto" can come to mean the same.
ADDRESS = re.compile(r"(ray://)?(?P<host>[\w.-]+|\[[\da-fA-F:]+\]):(?P<port>\d{1,5})")
CONNECT_SECONDS = 10
# Ray forks a server for each ray:// client, and now and then it dies at once (ray#63202).
CONNECT_ATTEMPTS = 4
# How often a piece of work is given to another worker after its own has died.
RETRIES = 5

Files = dict[str, bytes]


@contextmanager
def join_cluster(address: str) -> Iterator["Cluster"]:
    """Connect to HOST:PORT from one of the cluster's nodes, or to ray://HOST:PORT from outside."""
    found = ADDRESS.fullmatch(address)
    if not found or int(found["port"]) > 65_535:
        raise InputError(
            f"{address!r} is not the address of a running Ray cluster, and Primo starts none. "
            "Give HOST:PORT as `ray start --head` prints it, or leave --ray out to work here."
        )
    require_extra("ray", "ray")
    try:  # Ray itself would go on trying for many minutes.
        socket.create_connection(
            (found["host"].strip("[]"), found["port"]), CONNECT_SECONDS
        ).close()
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"No Ray cluster answers at {address}: {error}. Check `ray status`."
        ) from None

    import ray

    if ray.is_initialized():
        raise InputError(
            "This process is already connected to Ray. Use primolab.Cluster() as it is."
        )
    with _plain_errors():
        for attempts_left in reversed(range(CONNECT_ATTEMPTS)):
            try:
                ray.init(address, logging_level=logging.WARNING, log_to_driver=False)
                break
            except ConnectionAbortedError:
                ray.shutdown()
                if not attempts_left:
                    raise
    try:
        yield Cluster()
    finally:
        ray.shutdown()


class Cluster:
    """The cluster that this process is connected to. All that a worker needs is sent to it."""

    def run(self, jobs: Mapping[Path, "Job"]) -> None:
        """A runner for `run_study` and `tune_study`, with one task for each job."""
        if not jobs:
            return
        with connected() as ray, progress_bar() as bar:
            train = ray.remote(num_cpus=1, max_retries=RETRIES)(_train)
            distinct = {id(job.panel): job.panel for job in jobs.values()}
            panels = {key: ray.put(panel) for key, panel in distinct.items()}
            folders = {
                train.remote(
                    replace(job, panel=None),  # type: ignore[arg-type]
                    panels[id(job.panel)],
                    our_version(),
                ): folder
                for folder, job in jobs.items()
            }
            task = bar.add_task(f"Training {len(jobs)} agent(s) on Ray", total=len(jobs))
            try:
                while folders:
                    (finished,), _ = ray.wait(list(folders))
                    with written_whole(folders.pop(finished)) as draft:
                        unpack(ray.get(finished), draft)
                    bar.advance(task)
            finally:
                for abandoned in folders:
                    ray.cancel(abandoned)

    def scorer(self, model: str | Path, **options: Any) -> "Backend":
        """For `primogpt.score`: a replica on each GPU. The options are those of `Scorer`."""
        from primolab.training.replicas import ReplicaScorer

        return ReplicaScorer(model, **options)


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


def _train(job: "Job", panel: "Panel", primo_version: str) -> Files:
    check_version(primo_version)
    with tempfile.TemporaryDirectory() as scratch:
        # Arrays arrive read-only, and the compiled kernels take writable ones.
        replace(job, panel=copy.deepcopy(panel)).run(Path(scratch))
        made = filter(Path.is_file, Path(scratch).rglob("*"))
        return {str(path.relative_to(scratch)): path.read_bytes() for path in made}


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
        lines = str(error).strip().splitlines() or [repr(error)]
        # Ray often puts a whole traceback between what failed and why.
        said = " ".join(dict.fromkeys(lines[-1:] if cause else [lines[0], lines[-1]]))
        raise InputError(
            f"The Ray cluster failed: {said}\n"
            "Every node needs Primo and enough memory. The same command goes on from the work "
            "that was finished."
        ) from None
