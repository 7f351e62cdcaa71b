"""Training jobs: one model each, independent of the others and of where they run."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from primolab.store.models import LOGS, ModelKey, save_model
from primolab.study.ablations import ablate
from primolab.study.folds import Fold
from primolab.study.inputs import Inputs
from primolab.study.lineup import Contestant
from primorl.learner import Model, Training
from qtcore.data.panel import Panel
from qtcore.envs.rewards import Reward
from qtcore.envs.rules import Rules
from qtcore.pickling import fresh_copy


@dataclass(frozen=True)
class Job:
    """`panel` ends with the training or validation period, so the test period is out of reach."""

    key: ModelKey
    contestant: Contestant
    panel: Panel
    fold: Fold
    rules: Rules
    reward: Reward | None = None

    def run(self, folder: Path, on_progress: Callable[[float], object] | None = None) -> None:
        """Train, and leave the model, its learning curve and its logs in `folder`."""
        save_model(self.fit(*self.periods(folder, on_progress)), folder)

    def periods(
        self, folder: Path, on_progress: Callable[[float], object] | None
    ) -> tuple[Training, Panel | None]:
        fold = self.fold
        panel = ablate(self.panel, self.contestant.ablation, self.key.seed, self.rules, fold.parts)
        reward = fresh_copy(self.reward)
        training = Training(
            panel.period(fold.train), self.rules, reward, folder / LOGS, on_progress
        )
        return training, panel.period(fold.validation) if fold.validation else None

    def fit(self, training: Training, validation: Panel | None) -> Model:
        learner = self.contestant.learner.sized_for(self.rules.env, len(self.panel.tickers))
        return learner.fit(training, validation, self.key.seed)


def make_jobs(
    inputs: Inputs,
    contestants: Sequence[Contestant],
    folds: dict[int, Fold],
    reward: Reward | None = None,
) -> list[Job]:
    """A job for each account, each of `folds` by its number, each contestant and each seed."""
    study, jobs = inputs.study, []
    seeds = [(contestant, seed or 0) for contestant in contestants for seed in contestant.seeds]
    for account, tickers in inputs.accounts.items():
        whole = inputs.panel.select(tickers)
        for number, fold in folds.items():
            with study.blamed("data.train"):  # refused here, before any other model trains
                (training := whole.period(fold.train)).warmed_up()
                for contestant in contestants:
                    contestant.learner.check(training)
            panel = whole.period(range(fold.known))
            for contestant, seed in seeds:
                key = ModelKey(contestant.name, account, seed, number)
                jobs.append(Job(key, contestant, panel, fold, study.market, reward))
    return jobs


def unfinished(folder: Path, jobs: Iterable[Job]) -> dict[Path, Job]:
    """The jobs whose models are not yet in `folder`, by the path that each is to have."""
    wanted = {folder / job.key.folder_name: job for job in jobs}
    return {path: job for path, job in wanted.items() if not path.exists()}
