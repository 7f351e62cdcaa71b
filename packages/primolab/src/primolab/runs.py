"""Run a study, or take a saved run's agents to other dates and costs."""

import shlex
import shutil
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from primolab.baselines import baseline_entries
from primolab.folds import Fold, make_folds
from primolab.inputs import Extensions, Inputs, read_inputs
from primolab.jobs import AgentKey, plan_jobs, plan_refit
from primolab.manifest import AGENTS, CONTENTS, FILE_NAME, Manifest
from primolab.results import Results, write_results
from primolab.study import Study, load_study
from primolab.trained import learning_curves, trained_entries
from primolab.workers import Runner, run_locally
from primolab.workspace import resumable
from qtcore.clock import Day
from qtcore.errors import InputError
from qtcore.files import refuse_overwrite

# What a back-test of saved agents may change.
SOURCES = {"prices", "features", "timezone", "date_order", "decimal"}
TERMS = {"cash", "cost_bps", "cost_per_order", "slippage_bps", "borrow_bps"}
# What it keeps of their manifest.
OF_THE_AGENTS = {"handovers", "intraday", "refit", "refit_end"}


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
    fold_ends = [decided_at[fold.known - 1] for fold in folds.values()]
    manifest = Manifest.describe(inputs.study, [job.key for job in jobs], fold_ends)
    manifest.handovers = [decided_at[fold.test.start - 1] for fold in folds.values()][1:]
    manifest.intraday = "timestamp" in inputs.prices
    rerun = ["primo", "run", str(out / FILE_NAME), "--out", f"{out}-again"]
    if refit:
        refits = plan_refit(inputs, extensions.reward)
        manifest.refit = [job.key._asdict() for job in refits]
        manifest.refit_end = decided_at.iloc[-1]
        jobs += refits
        rerun.append("--refit")

    fingerprint = joblib.hash([manifest.model_dump_json(), extensions.fingerprint()])
    with resumable(out, fingerprint, force, CONTENTS) as draft:
        agents = draft / AGENTS
        wanted = {agents / job.key.folder_name: job for job in jobs}
        runner({folder: job for folder, job in wanted.items() if not folder.exists()})
        manifest.write(draft)
        return write_results(
            draft,
            inputs,
            trained_entries(agents, manifest.keys, inputs, folds) + baselines,
            curves=learning_curves(agents, manifest.keys),
            rerun=shlex.join(rerun),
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

    Each day is traded by the latest agents that were trained and validated before it.
    """
    run, out, extensions = Path(run), Path(out), extensions or Extensions()
    refuse_overwrite(out, force)
    saved = Manifest.read(run)
    if fixed := set(market or {}) - TERMS | set(data or {}) - SOURCES:
        raise InputError(f"Saved agents cannot change {', '.join(sorted(fixed))}. Train new ones.")
    study = saved.resolved_study()
    test = [start or study.data.test.start, end or study.data.test.end]
    study = study.changed(data={**(data or {}), "test": test}, market=market or {})
    inputs = read_inputs(study, extensions.indicators, periods=["test"])
    if saved.agents and saved.intraday != ("timestamp" in inputs.prices):
        raise InputError("The agents were trained on bars of another length. Use `primo transfer`.")
    folds = _on_duty(saved.waits, inputs)
    manifest = Manifest.describe(study, saved.keys, saved.fold_ends)
    manifest = manifest.model_copy(update=saved.model_dump(include=OF_THE_AGENTS))

    with resumable(out, None, force, CONTENTS) as draft:
        agents = draft / AGENTS
        for key in [*saved.keys, *(AgentKey(**agent) for agent in saved.refit)]:
            shutil.copytree(run / AGENTS / key.folder_name, agents / key.folder_name)
        manifest.write(draft)
        return write_results(
            draft,
            inputs,
            trained_entries(agents, saved.keys, inputs, folds)
            + baseline_entries(inputs, extensions.strategies),
            curves=learning_curves(agents, saved.keys),
            rerun=shlex.join(["primo", "backtest", str(out), "--out", f"{out}-again"]),
        )


def _on_duty(waits: list[datetime], inputs: Inputs) -> dict[int, Fold]:
    """The test rows of each saved fold: those after its wait, up to the next fold's."""
    test = inputs.panel.rows(*inputs.study.data.test)
    starts = inputs.panel.schedule["decided_at"].searchsorted(waits, side="right")
    if waits and starts[0] > test.start:
        raise InputError(f"The agents have seen the market up to {waits[0]:%Y-%m-%d}. Start later.")
    bounds = [*np.clip(starts, test.start, test.stop), test.stop]
    return {
        number: Fold(range(0), None, range(start, stop))
        for number, (start, stop) in enumerate(pairwise(bounds))
        if start < stop
    }
