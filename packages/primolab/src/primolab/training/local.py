"""Run training jobs side by side on this machine's cores."""

import tempfile
import threading
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import joblib
import numpy as np

from primolab.training.jobs import Job
from qtcore.progress import progress_bar
from qtcore.storage.files import written_whole

# Runs each job, and leaves its output whole in the folder that is its key.
Runner = Callable[[Mapping[Path, Job]], None]


def run_locally(jobs: Mapping[Path, Job], workers: int | None = None) -> None:
    """Run training jobs on this machine. This is the default `runner` of `run_study`.

    Parameters
    ----------
    jobs
        The jobs, by the folder in which each is to leave its model.
    workers
        The number of processes. The default is one for each core.
    """
    if not jobs:
        return
    count = min(workers or joblib.cpu_count(), len(jobs))
    # Large arrays reach the workers as shared memory, and "c" leaves them writable.
    parallel = joblib.Parallel(count, mmap_mode="c", batch_size=1)
    with tempfile.NamedTemporaryFile() as shared, progress_bar() as bar:
        done = np.memmap(shared, np.float32, "w+", shape=len(jobs))
        task = bar.add_task(f"Training {len(jobs)} agent(s)", total=len(jobs))
        calls = [
            joblib.delayed(_run)(job, folder, Path(shared.name), slot)
            for slot, (folder, job) in enumerate(jobs.items())
        ]
        finished = threading.Event()

        def follow_progress() -> None:
            while not finished.wait(0.2):
                bar.update(task, completed=float(done.sum()))

        threading.Thread(target=follow_progress, daemon=True).start()
        try:
            parallel(calls)
        finally:
            finished.set()
        bar.update(task, completed=len(jobs))


def _run(job: Job, folder: Path, progress_file: Path, slot: int) -> None:
    done = np.memmap(progress_file, np.float32, "r+")
    with written_whole(folder) as draft:
        job.run(draft, partial(done.__setitem__, slot))
    done[slot] = 1
