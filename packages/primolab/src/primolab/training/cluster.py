"""Spread training and scoring over a Ray cluster that the user runs. None is ever started here."""

import copy
import logging
import re
import socket
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from primolab.training.ray_workers import (
    RETRIES,
    Files,
    check_version,
    connected,
    gist,
    our_version,
    unpack,
)
from qtcore.errors import InputError, require_extra
from qtcore.progress import progress_bar
from qtcore.remote import excerpt
from qtcore.storage.files import written_whole

if TYPE_CHECKING:
    from primogpt import Backend
    from primolab.training.jobs import Job
    from qtcore.data.panel import Panel

# Ray takes "local" as an order to start a cluster, and "auto" can come to mean the same.
ADDRESS = re.compile(r"(ray://)?(?P<host>[\w.-]+|\[[\da-fA-F:]+\]):(?P<port>\d{1,5})")
VERSION_MISMATCH = re.compile(r"Version mismatch:(.*)", re.DOTALL)
CONNECT_SECONDS = 10
# Ray forks a server for each ray:// client, and now and then it dies at once (ray#63202).
CONNECT_ATTEMPTS = 4


@contextmanager
def join_cluster(address: str) -> Iterator["Cluster"]:
    """Connect to a running Ray cluster for the length of a `with` block. None is ever started.

    Parameters
    ----------
    address
        "HOST:PORT" on one of the cluster's nodes, or "ray://HOST:PORT" from outside.

    Yields
    ------
    Cluster
        The cluster, for training and for scoring.
    """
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
    for attempts_left in reversed(range(CONNECT_ATTEMPTS)):
        try:
            ray.init(address, logging_level=logging.WARNING, log_to_driver=False)
            break
        except Exception as error:  # Ray has no class of its own for most refusals.
            ray.shutdown()
            if mismatch := VERSION_MISMATCH.search(str(error)):
                raise InputError(
                    f"The cluster at {address} runs other versions. {excerpt(mismatch[1])}\n"
                    "Install the cluster's versions of Ray and Python here."
                ) from None
            if not (attempts_left and isinstance(error, ConnectionAbortedError)):
                raise InputError(
                    f"The Ray cluster at {address} could not be joined: {gist(error)}\n"
                    "Check the address, the token and `ray status`."
                ) from None
    try:
        yield Cluster()
    finally:
        ray.shutdown()


class Cluster:
    """The Ray cluster that this process is connected to.

    Workers are sent the data and the models that they need, so no shared disk is required.
    """

    def run(self, jobs: Mapping[Path, "Job"]) -> None:
        """Run training jobs on the cluster. Pass this method as the `runner` of `run_study`.

        Parameters
        ----------
        jobs
            The jobs, by the folder on this machine in which each is to leave its model.
        """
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
        """Make a scorer that has a replica of the model on each GPU, or else on each node.

        Parameters
        ----------
        model
            The model's hub name or folder.
        **options
            The options of `primogpt.Scorer`.

        Returns
        -------
        Backend
            A scorer to pass to `primogpt.score` as its `model`.
        """
        from primolab.training.replicas import ReplicaScorer

        return ReplicaScorer(model, **options)


def _train(job: "Job", panel: "Panel", primo_version: str) -> Files:
    check_version(primo_version)
    with tempfile.TemporaryDirectory() as scratch:
        # Arrays arrive read-only, and the compiled kernels take writable ones.
        replace(job, panel=copy.deepcopy(panel)).run(Path(scratch))
        made = filter(Path.is_file, Path(scratch).rglob("*"))
        return {str(path.relative_to(scratch)): path.read_bytes() for path in made}
