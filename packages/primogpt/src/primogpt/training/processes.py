"""The processes in which a job runs: this one, one for Unsloth, or those of `accelerate launch`."""

import os
import sys
import threading
import time
from contextlib import redirect_stdout
from pathlib import Path

from primogpt.training.job import FinetuningJob


def process_count() -> int:
    """How many copies of this command a launcher has started."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1


def is_main_process() -> bool:
    """Of a launcher's copies, only this one writes the adapter and reports."""
    return process_count() == 1 or os.environ["RANK"] == "0"


def join_processes() -> None:
    """Under a launcher, meet the other copies and take this one's GPU."""
    if process_count() > 1:
        from accelerate import PartialState

        from primogpt.models.hardware import best_device

        PartialState(cpu=best_device().type == "cpu")


def main_process_folder(folder: Path | None) -> Path:
    """The folder that the main process names, in every process."""
    from accelerate.utils import broadcast_object_list

    return folder if folder and process_count() == 1 else broadcast_object_list([folder])[0]


def run_job(job: FinetuningJob) -> dict[str, float]:
    """Unsloth patches Transformers for good, so it gets a process of its own."""
    if not job.unsloth:
        return _train(job)
    from joblib.externals.loky import ProcessPoolExecutor

    environment = {
        "UNSLOTH_DISABLE_STATISTICS": "1",
        "UNSLOTH_AUTO_INSTALL": "0",
        "UNSLOTH_CPU_LOAD_IN_4BIT": "1",
        "UNSLOTH_COMPILE_LOCATION": str(job.folder / "unsloth"),
    }
    with ProcessPoolExecutor(max_workers=1, env=environment) as pool:
        return pool.submit(_train_with_unsloth, job).result()


def _train(job: FinetuningJob) -> dict[str, float]:
    from primogpt.training.trainer import train

    return train(job)


def _train_with_unsloth(job: FinetuningJob) -> dict[str, float]:
    _stop_with_parent()
    with redirect_stdout(sys.stderr):
        import unsloth  # noqa: F401  (it has to come before Transformers and TRL)

        return _train(job)


def _stop_with_parent() -> None:
    """A killed command must not leave this process holding the GPU."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
