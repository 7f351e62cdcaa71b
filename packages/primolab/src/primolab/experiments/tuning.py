"""Search an agent's settings on the validation period, and count every trial."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import pandas as pd
import tomli_w
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from pydantic import ValidationError

from primolab.experiments.runs import work_fingerprint
from primolab.store.manifest import Manifest
from primolab.store.models import load_model
from primolab.study.definition import Study
from primolab.study.extensions import Extensions
from primolab.study.folds import first_fold
from primolab.study.inputs import read_inputs
from primolab.study.lineup import line_up
from primolab.study.loading import load_study
from primolab.study.migrations import MODEL_FILES_OF_FORMAT_1
from primolab.study.tables import Span, Tune
from primolab.training.batches import run_jobs
from primolab.training.jobs import Job, make_jobs, unfinished
from primolab.training.local import Runner, run_locally
from primorl.envs.catalogue import market_rules
from primorl.registry import agent_settings
from qtcore.envs.rules import Rules
from qtcore.errors import InputError, invalid_settings
from qtcore.evaluation.metrics import backtested_sharpe
from qtcore.progress import console
from qtcore.storage.workspace import refuse_loss, resumable
from qtcore.storage.writing import write_table

PERIODS = ("train", "validation")
TRIALS, BEST = "trials.csv", "best.toml"
FILES_OF_FORMAT_1 = (
    f"{BEST}:tuning_sharpes",
    TRIALS,
    *(f"trial-*/{name}" for name in MODEL_FILES_OF_FORMAT_1),
)
# TPE proposes this many trials at once. It is fixed, so that results do not depend on the cores.
TPE_ROUND = 4
# The other keys of [market] say what the agent sees, how it acts and what it is paid for.
GIVEN_BY_THE_MARKET = Rules.model_fields.keys() - {"window", "episode_length", "no_trade_band"}


@dataclass(frozen=True)
class Tuning:
    trials: pd.DataFrame  # the settings of each trial, and its `validation_sharpe`
    best: Study  # with the best trial's settings, and a record of all the trials


def tune_study(
    study: Study | str | Path,
    out: str | Path,
    *,
    extensions: Extensions | None = None,
    runner: Runner = run_locally,
    force: bool = False,
) -> Tuning:
    """Search the settings under a study's [tune] on its validation period.

    A trial's score is its validation Sharpe ratio, averaged over seeds and accounts. The test
    period is not used. If this is interrupted, the same call goes on from the agents that were
    finished.

    Parameters
    ----------
    study
        A study or its file, with [agent], [tune.space] and a validation period.
    out
        The folder for trials.csv and best.toml.
    extensions
        A script's own reward and indicators.
    runner
        Where to train. The default is this machine's cores.
    force
        Replace an earlier search in `out`.

    Returns
    -------
    Tuning
        Its `trials` has the settings and the `validation_sharpe` of each trial. Its `best` is the
        study with the best settings, which records every trial for the deflated Sharpe ratio.
    """
    out, extensions, study = Path(out), extensions or Extensions(), load_study(study)
    if not (study.tune and study.agent and study.data.validation):
        with study.blamed():
            raise InputError("Tuning needs [agent], [tune.space], and validation under [data].")
    refuse_loss(out, force, FILES_OF_FORMAT_1)
    space = {name: _checked(study, name, values) for name, values in study.tune.space.items()}
    tune = study.tune.model_copy(update={"space": space})
    if extensions.reward and "reward" in space:
        raise InputError(
            "A script's own reward replaces the market's, so `reward` cannot be tuned."
        )
    # The files are checked for the trial that reads furthest back.
    windows = space.get("window", [study.market.window])
    longest = windows.high if isinstance(windows, Span) else max(windows)
    widest = study.changed(market={"window": longest}) if "window" in space else study
    inputs = read_inputs(widest, extensions.indicators, PERIODS)

    # A walk-forward's later folds reach into the test period, so only the first is run.
    folds = {0: first_fold(inputs)}
    work = work_fingerprint(Manifest.describe(inputs), line_up(study, [])[:1], extensions)
    with resumable(out, work, force, unlisted=FILES_OF_FORMAT_1) as workspace:
        draft = workspace.folder
        tried: list[dict[str, Any]] = []
        scores: list[float] = []
        for batch in _grid(tune) if tune.method == "grid" else _tpe(tune, scores):
            trials: dict[Path, list[Job]] = {}
            waiting: dict[Path, Job] = {}
            for number, settings in enumerate(batch, len(tried)):
                trial = replace(inputs, study=_with_settings(inputs.study, settings))
                folder = draft / f"trial-{number}"
                trials[folder] = make_jobs(
                    trial, line_up(trial.study, [])[:1], folds, extensions.reward
                )
                waiting |= unfinished(folder, trials[folder])
            run_jobs(runner, waiting)
            tried += batch
            scores += [_score(folder, jobs) for folder, jobs in trials.items()]
            console.print(
                f"After {len(tried)} trials the best validation Sharpe is {max(scores):.2f}."
            )

        table = pd.DataFrame(tried).assign(validation_sharpe=scores).rename_axis("trial")
        table = table.map(lambda cell: str(cell) if isinstance(cell, list) else cell)
        best = _with_settings(inputs.study, tried[np.argmax(scores)]).changed(
            compare={"tuning_sharpes": study.compare.tuning_sharpes + scores}
        )
        write_table(table.reset_index(), draft / TRIALS)
        tables = best.model_dump(mode="json", exclude_none=True, exclude={"tune"})
        (draft / BEST).write_text(tomli_w.dumps(tables), encoding="utf-8")
        return Tuning(table, best)


def _with_settings(study: Study, settings: dict[str, Any]) -> Study:
    market = {name: value for name, value in settings.items() if _of_market(study, name)}
    agent = {name: value for name, value in settings.items() if name not in market}
    return study.changed(agent=agent, market=market)


def _of_market(study: Study, name: str) -> bool:
    return name in type(study.market).model_fields


def _checked(study: Study, name: str, options: list[Any] | Span) -> list[Any] | Span:
    """The options in the setting's own type. A wrong one is refused before any training."""
    own = study.model_dump(exclude_unset=True)

    def typed(value: Any) -> Any:
        if _of_market(study, name):
            return getattr(market_rules(**own.get("market", {}) | {name: value}), name)
        return getattr(agent_settings(study.market.env, **own["agent"] | {name: value}), name)

    with study.blamed():
        if name in GIVEN_BY_THE_MARKET:
            raise InputError(
                f"tune.space: {name} is a term of the market and not the agent's to choose, so it "
                "cannot be tuned. Set it under [market]."
            )
        try:
            if isinstance(options, list):
                return list(map(typed, options))
            low, high = typed(options.low), typed(options.high)
        except ValidationError as error:
            raise invalid_settings("tune.space", error) from None
        if isinstance(low, bool):
            raise InputError(f"tune.space: {name}: write the list [true, false]")
        return Span(low=low, high=high, log=options.log)


def _score(folder: Path, jobs: list[Job]) -> float:
    """The mean validation Sharpe ratio of a trial's models."""
    sharpes = []
    for job in jobs:
        model = load_model(job.contestant.learner, folder / job.key.folder_name)
        period = job.panel.period(job.fold.parts["validation"])
        sharpes.append(backtested_sharpe(period, job.rules, model.trader(period)))
    return float(np.mean(sharpes))


def _grid(tune: Tune) -> Iterator[list[dict[str, Any]]]:
    points = itertools.product(*tune.space.values())
    yield [dict(zip(tune.space, point, strict=True)) for point in points]


def _tpe(tune: Tune, scores: list[float]) -> Iterator[list[dict[str, Any]]]:
    """Rounds of proposals, each made once the round before has been added to `scores`.

    The sampler is seeded, so a resumed search proposes the same trials and finds them done.
    """
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=2 * TPE_ROUND)
    search = optuna.create_study(direction="maximize", sampler=sampler)
    space = {name: _distribution(options) for name, options in tune.space.items()}
    while len(scores) < tune.trials:
        trials = [search.ask(space) for _ in range(min(TPE_ROUND, tune.trials - len(scores)))]
        yield [
            {
                name: options[trial.params[name]]
                if isinstance(options, list)
                else trial.params[name]
                for name, options in tune.space.items()
            }
            for trial in trials
        ]
        for trial in trials:
            search.tell(trial, scores[trial.number])


def _distribution(options: list[Any] | Span) -> BaseDistribution:
    if isinstance(options, list):
        # By position, because a choice may itself be a list of layer sizes.
        return CategoricalDistribution(range(len(options)))
    if isinstance(options.low, int) and isinstance(options.high, int):
        return IntDistribution(options.low, options.high, log=options.log)
    return FloatDistribution(options.low, options.high, log=options.log)
