"""Search an agent's settings on the validation period, and count every trial."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import joblib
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

from primolab.inputs import Extensions, Inputs, read_inputs
from primolab.jobs import CURVE, Job, plan_jobs
from primolab.manifest import Manifest
from primolab.study import Span, Study, Tune, load_study
from primolab.workers import Runner, run_locally
from primolab.workspace import resumable
from qtcore.errors import InputError
from qtcore.files import refuse_overwrite
from qtcore.progress import console
from qtcore.writing import write_table

TRIALS, BEST = "trials.csv", "best.toml"
CONTENTS = (TRIALS, BEST, "trial-*")
MAX_GRID = 10_000
# TPE proposes this many trials at once. It is fixed, so that results do not depend on the cores.
TPE_ROUND = 4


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
    """Try the settings under [tune], and write trials.csv and best.toml to `out`.

    A trial's score is its mean validation Sharpe ratio over seeds and accounts. If this is
    interrupted, the same call goes on from the agents that were finished.
    """
    out, extensions, study = Path(out), extensions or Extensions(), load_study(study)
    if not (study.tune and study.agent and study.data.validation):
        raise InputError("Tuning needs [agent], [tune.space], and validation under [data].")
    refuse_overwrite(out, force)
    space = {name: _checked(study, name, values) for name, values in study.tune.space.items()}
    tune = study.tune.model_copy(update={"space": space})
    inputs = read_inputs(study, extensions.indicators, periods=["train", "validation"])

    described = Manifest.describe(inputs.study, [], []).model_dump_json()
    with resumable(
        out, joblib.hash([described, extensions.fingerprint()]), force, CONTENTS
    ) as draft:
        tried: list[dict[str, Any]] = []
        scores: list[float] = []
        for batch in _grid(tune) if tune.method == "grid" else _tpe(tune, scores):
            trials = [
                _jobs(inputs, settings, extensions, draft / f"trial-{number}")
                for number, settings in enumerate(batch, len(tried))
            ]
            runner(
                {path: job for jobs in trials for path, job in jobs.items() if not path.exists()}
            )
            tried += batch
            scores += [float(np.mean([_best_checkpoint(path) for path in jobs])) for jobs in trials]
            console.print(
                f"After {len(tried)} trials the best validation Sharpe is {max(scores):.2f}."
            )

        table = pd.DataFrame(tried).assign(validation_sharpe=scores)
        table = table.map(lambda cell: str(cell) if isinstance(cell, list) else cell)
        best = inputs.study.changed(
            agent=tried[np.argmax(scores)],
            compare={"tuning_sharpes": study.compare.tuning_sharpes + scores},
        )
        write_table(table.reset_index(names="trial"), draft / TRIALS)
        tables = best.model_dump(mode="json", exclude_none=True, exclude={"tune"})
        (draft / BEST).write_text(tomli_w.dumps(tables), encoding="utf-8")
        return Tuning(table, best)


def _checked(study: Study, name: str, options: list[Any] | Span) -> list[Any] | Span:
    """The options in the setting's own type. A wrong one is refused before any training."""
    given = [options.low, options.high] if isinstance(options, Span) else options
    values = [getattr(study.changed(agent={name: value}).agent, name) for value in given]
    if isinstance(options, Span):
        return Span(low=values[0], high=values[1], log=options.log)
    return values


def _jobs(
    inputs: Inputs, settings: dict[str, Any], extensions: Extensions, folder: Path
) -> dict[Path, Job]:
    """One trial's jobs. A walk-forward's later folds reach into the test period, so none is run."""
    study = inputs.study.changed(agent=settings)
    alone = study.compare.model_copy(update={"ablations": [], "baselines": []})
    study = study.model_copy(update={"compare": alone, "walk_forward": None})
    jobs = plan_jobs(replace(inputs, study=study), extensions.reward)
    return {folder / job.key.folder_name: job for job in jobs}


def _best_checkpoint(agent: Path) -> float:
    return pd.read_csv(agent / CURVE)["validation_sharpe"].max()


def _grid(tune: Tune) -> Iterator[list[dict[str, Any]]]:
    lists = {name: options for name, options in tune.space.items() if isinstance(options, list)}
    if spans := tune.space.keys() - lists.keys():
        raise InputError(
            f'A grid needs a list of values for {", ".join(spans)}, or method = "tpe".'
        )
    if (size := math.prod(map(len, lists.values()))) > MAX_GRID:
        raise InputError(f'The grid has {size:,} points, over {MAX_GRID:,}. Use method = "tpe".')
    yield [dict(zip(lists, point, strict=True)) for point in itertools.product(*lists.values())]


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
