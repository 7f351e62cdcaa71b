"""Training jobs: one agent each, independent of the others and of where they run."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from primolab.study.folds import Fold, ablated, make_folds
from primolab.study.inputs import Inputs
from primorl.learners.sb3.settings import AgentSettings
from qtcore.data.panel import Panel, refuse_uncovered
from qtcore.envs.rewards import Reward
from qtcore.envs.rules import Rules
from qtcore.errors import InputError

FINRL = "finrl-"
CURVE, LOGS = "curve.csv", "tensorboard"


class AgentKey(NamedTuple):
    """Which of a run's agents this is."""

    strategy: str  # "ppo", an ablation such as "ppo/no-news", or "finrl-ppo"
    account: str
    seed: int
    fold: int

    @property
    def ablation(self) -> str | None:
        return self.strategy.partition("/")[2] or None

    @property
    def folder_name(self) -> str:
        strategy, account = self.strategy.replace("/", "_"), quote(self.account, safe="")
        return f"{strategy}_{account}_seed-{self.seed}_fold-{self.fold}"


@dataclass(frozen=True)
class Job:
    """`panel` ends with the training or validation period, so the test period is out of reach."""

    key: AgentKey
    panel: Panel
    fold: Fold
    rules: Rules
    settings: AgentSettings
    reward: Reward | None = None
    finrl_steps: int | None = None

    def run(self, folder: Path, on_progress: Callable[[float], object] | None = None) -> None:
        """Train, and leave the agent, its learning curve and its logs in `folder`."""
        # Imported here, so that a study of baselines alone never loads torch.
        from primorl.learners.finrl import train_finrl
        from primorl.learners.sb3.training import train

        key, fold = self.key, self.fold
        panel = ablated(self.panel, key.ablation, fold, key.seed)
        folder.mkdir(parents=True, exist_ok=True)
        if key.strategy.startswith(FINRL):
            algorithm, period = key.strategy.removeprefix(FINRL), panel.period(fold.train)
            train_finrl(algorithm, period, self.rules, key.seed, folder, self.finrl_steps)
            return
        agent, curve = train(
            panel.period(fold.train),
            self.rules,
            self.settings,
            key.seed,
            validation=panel.period(fold.validation) if fold.validation else None,
            reward=self.reward,
            logs=folder / LOGS,
            on_progress=on_progress,
        )
        agent.save(folder)
        curve.to_csv(folder / CURVE, index=False)


def plan_jobs(inputs: Inputs, reward: Reward | None = None) -> list[Job]:
    """A job for each trained strategy, account, seed and fold of the study."""
    study = inputs.study
    strategies = [name for name in study.compare.baselines if name.startswith(FINRL)]
    if study.agent:
        algorithm = study.agent.algorithm
        strategies = [algorithm, *(f"{algorithm}/{name}" for name in study.ablations), *strategies]
    if not strategies:
        return []
    return make_jobs(inputs, strategies, dict(enumerate(make_folds(inputs))), reward)


def plan_refit(inputs: Inputs, reward: Reward | None = None) -> list[Job]:
    """The study's agent once more, as a further fold that trains up to the last bar."""
    study, panel = inputs.study, inputs.panel
    if not study.agent:
        raise InputError("There is no agent to refit. Add [agent] to the study.")
    folds = make_folds(inputs)
    rolling = study.walk_forward and study.walk_forward.window == "rolling"
    rows = range(len(panel) - len(folds[0].train) if rolling else folds[0].train.start, len(panel))
    if inputs.features is not None:
        try:
            refuse_uncovered(inputs.features, panel.period(rows))
        except InputError as error:
            raise InputError(f"A refit trains up to the last bar. {error}") from None
    refit = {len(folds): Fold(rows, None, range(0))}
    return make_jobs(inputs, [study.agent.algorithm], refit, reward)


def unfinished(folder: Path, jobs: list[Job]) -> dict[Path, Job]:
    """The jobs whose agents are not yet in `folder`, by the path that each is to have."""
    wanted = {folder / job.key.folder_name: job for job in jobs}
    return {path: job for path, job in wanted.items() if not path.exists()}


def make_jobs(
    inputs: Inputs, strategies: list[str], folds: dict[int, Fold], reward: Reward | None
) -> list[Job]:
    study = inputs.study
    settings = study.agent or AgentSettings.model_validate({"algorithm": FINRL})
    jobs = []
    for account, tickers in inputs.accounts.items():
        whole = inputs.panel.select(tickers)
        for number, fold in folds.items():
            with study.blamed("data.train"):  # a short history is refused before any training
                whole.period(fold.train).warmed_up()
            panel = whole.period(range(fold.known))
            jobs += [
                Job(
                    AgentKey(strategy, account, seed, number),
                    panel,
                    fold,
                    study.market,
                    settings,
                    reward,
                    study.compare.finrl_steps,
                )
                for strategy in strategies
                for seed in settings.seeds
            ]
    return jobs
