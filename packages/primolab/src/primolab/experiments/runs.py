"""Run a study, or take a saved run's agents to other dates and costs."""

import math
import shutil
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from primolab.evaluation.baselines import baseline_entries
from primolab.evaluation.trained import learning_curves, trained_entries
from primolab.experiments.results import Results, write_results
from primolab.store.manifest import AGENTS, CONTENTS, FILE_NAME, FILES, Manifest
from primolab.study.definition import Study, load_study
from primolab.study.folds import Fold, make_folds
from primolab.study.inputs import Extensions, Inputs, read_inputs
from primolab.training.jobs import plan_jobs, plan_refit, unfinished
from primolab.training.local import Runner, run_locally
from qtcore.clock import Day
from qtcore.errors import InputError
from qtcore.storage.files import refuse_overwrite
from qtcore.storage.workspace import resumable

# What a back-test of saved agents may change.
SOURCES = FILES | {"tickers", "timezone", "date_order", "decimal"}
TERMS = {"cash", "cost_bps", "cost_per_order", "slippage_bps", "borrow_bps"}
# What it keeps of their manifest.
KEPT = ("features_from", "fold_ends", "handovers", "refit_end")


def run_study(
    study: Study | str | Path,
    out: str | Path,
    *,
    extensions: Extensions | None = None,
    runner: Runner = run_locally,
    refit: bool = False,
    force: bool = False,
    notes: Sequence[str] = (),
) -> Results:
    """Train the study's agents, back-test them beside its baselines, and write the run folder.

    `refit` adds agents trained up to the last bar, for `decide` alone. If this is interrupted,
    the same call goes on from the agents that were finished.
    """
    out, extensions = Path(out), extensions or Extensions()
    refuse_overwrite(out, force)
    inputs = read_inputs(load_study(study), extensions.indicators)
    baselines = baseline_entries(inputs, extensions.strategies)
    jobs = plan_jobs(inputs, extensions.reward)
    folds = dict(enumerate(make_folds(inputs))) if jobs else {}
    decided_at = inputs.panel.schedule["decided_at"]
    refits = plan_refit(inputs, extensions.reward) if refit else []
    manifest = Manifest.describe(
        inputs,
        agents=[job.key for job in jobs],
        fold_ends=[fold.last_session(inputs.panel) for fold in folds.values()],
        handovers=[decided_at[fold.test.start - 1] for fold in folds.values()][1:],
        refit=[job.key for job in refits],
        refit_end=refits[0].fold.last_session(inputs.panel) if refit else None,
    )

    fingerprint = joblib.hash([manifest.model_dump_json(), extensions.fingerprint()])
    with resumable(out, fingerprint, force, CONTENTS) as draft:
        agents = draft / AGENTS
        runner(unfinished(agents, jobs + refits))
        manifest.write(draft)
        return write_results(
            draft,
            inputs,
            trained_entries(agents, manifest.agents, inputs, folds) + baselines,
            curves=learning_curves(agents, manifest.agents),
            rerun=extensions.rerun("run", out / FILE_NAME, out, *["--refit"] * refit),
            notes=notes,
        )


def backtest_run(
    run: str | Path,
    out: str | Path,
    *,
    start: Day | None = None,
    end: Day | None = None,
    data: dict[str, Any] | None = None,
    market: dict[str, Any] | None = None,
    extensions: Extensions | None = None,
    force: bool = False,
) -> Results:
    """Back-test a saved run's agents from `start` to `end`, with other files or costs.

    Each day is traded by the latest agents that were trained and validated before it. Of a run
    with an account for each ticker, `data` may name some of the `tickers`.
    """
    run, out, extensions = Path(run), Path(out), extensions or Extensions()
    refuse_overwrite(out, force)
    saved = Manifest.read(run)
    study = _elsewhere(saved, start, end, data or {}, market or {})
    inputs = read_inputs(study, extensions.indicators, periods=["test"])
    manifest, notes = Manifest.describe(inputs), []
    if saved.agents:
        # Thinly traded intraday prices differ a little in their usual number of bars.
        if not math.isclose(saved.bars_per_year, manifest.bars_per_year, rel_tol=0.2):
            raise InputError(
                f"The agents were trained on bars of another length than those of "
                f"{study.data.prices}. Use `primo transfer`."
            )
        saved.refuse_seen(inputs.first_test_session)
        notes = saved.check_origin(manifest.features_from)
        manifest = manifest.model_copy(update={name: getattr(saved, name) for name in KEPT})
        manifest.agents = [key for key in saved.agents if key.account in inputs.accounts]
        manifest.refit = [key for key in saved.refit if key.account in inputs.accounts]
    folds = _on_duty(saved.handovers, inputs)

    with resumable(out, None, force, CONTENTS) as draft:
        agents = draft / AGENTS
        for key in manifest.agents + manifest.refit:
            shutil.copytree(run / AGENTS / key.folder_name, agents / key.folder_name)
        manifest.write(draft)
        return write_results(
            draft,
            inputs,
            trained_entries(agents, manifest.agents, inputs, folds)
            + baseline_entries(inputs, extensions.strategies),
            curves=learning_curves(agents, manifest.agents),
            rerun=extensions.rerun("backtest", out, out),
            notes=notes,
        )


def _elsewhere(
    saved: Manifest,
    start: Day | None,
    end: Day | None,
    data: dict[str, Any],
    market: dict[str, Any],
) -> Study:
    """The saved study with the changes of a back-test, if its agents can follow them."""
    own = saved.study
    if fixed := market.keys() - TERMS | data.keys() - SOURCES:
        raise InputError(f"Saved agents cannot change {', '.join(sorted(fixed))}. Train new ones.")
    saved.refuse_moved(FILES - data.keys())
    data = data | {"test": [start or own.data.test.start, end or own.data.test.end]}
    if not saved.agents:
        return own.changed(data=data | {"train": None, "validation": None}, market=market)
    study = own.changed(data=data, market=market)
    if study.data.features and not own.data.features:
        raise InputError("The agents were trained on prices alone. Leave the features out.")
    tickers, trained = study.data.tickers or [], own.data.tickers or []
    if tickers != trained and not (own.market.per_ticker and set(tickers) <= set(trained)):
        raise InputError("The agents were trained on other tickers. Use `primo transfer`.")
    return study


def _on_duty(handovers: list[datetime], inputs: Inputs) -> dict[int, Fold]:
    """The test rows of each saved fold: those after its handover, up to the next fold's."""
    test = inputs.panel.rows(*inputs.study.data.test)
    starts = inputs.panel.schedule["decided_at"].searchsorted(handovers, side="right")
    bounds = [test.start, *np.clip(starts, test.start, test.stop), test.stop]
    return {
        number: Fold(range(0), None, range(start, stop))
        for number, (start, stop) in enumerate(pairwise(bounds))
        if start < stop
    }
