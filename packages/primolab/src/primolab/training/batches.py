"""Train the seeds of a learner in one job, if it can take them together."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from primolab.store.models import ModelKey, save_model
from primolab.training.jobs import Job
from primolab.training.local import Runner

MAX_SEEDS = 16  # in one batch, which bounds its memory


@dataclass(frozen=True, kw_only=True)
class BatchJob(Job):
    """Leaves a folder for each of `keys` inside its own."""

    keys: list[ModelKey]

    def run(self, folder: Path, on_progress: Callable[[float], object] | None = None) -> None:
        seeds = [key.seed for key in self.keys]
        models = self.contestant.learner.fit_seeds(*self.periods(folder, on_progress), seeds)
        for key, model in zip(self.keys, models, strict=True):
            save_model(model, folder / key.folder_name)


def run_jobs(runner: Runner, jobs: Mapping[Path, Job]) -> None:
    """Run the jobs, and leave each one's model in the folder that is its key."""
    for parent in {path.parent for path in jobs}:
        _unpack(parent)  # what an interrupted run finished
    waiting: dict[Path, Job] = {}
    groups = defaultdict(list)
    for path, job in jobs.items():
        if path.exists():
            continue
        # Shuffled news is another panel for each seed.
        if job.contestant.learner.batched and job.contestant.ablation != "shuffled-news":
            groups[path.parent, job.key._replace(seed=0)].append(job)
        else:
            waiting[path] = job
    batches: dict[Path, Job] = {}
    for (parent, _), group in groups.items():
        for start in range(0, len(group), MAX_SEEDS):
            keys = [job.key for job in group[start : start + MAX_SEEDS]]
            batches[parent / f"{keys[0].folder_name}.batch"] = BatchJob(
                **vars(group[start]), keys=keys
            )
    runner(batches | waiting)
    for parent in {path.parent for path in batches}:
        _unpack(parent)


def _unpack(parent: Path) -> None:
    for batch in parent.glob("*.batch"):
        for model in list(batch.iterdir()):
            model.rename(parent / model.name)
        batch.rmdir()
