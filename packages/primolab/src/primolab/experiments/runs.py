"""Run a study, or take a saved run's agents to other dates and costs."""

import math
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from primolab.evaluation.results import Results
from primolab.experiments.outputs import write_run
from primolab.store.manifest import AGENTS, FILE_NAME, FILES, Manifest
from primolab.study.definition import Study
from primolab.study.extensions import Extensions
from primolab.study.folds import make_folds, refit_fold
from primolab.study.inputs import Inputs, read_inputs
from primolab.study.lineup import Contestant, line_up, refuse_unknown_benchmark
from primolab.study.loading import load_study
from primolab.study.migrations import FILES_OF_FORMAT_1
from primolab.training.batches import run_jobs
from primolab.training.jobs import Job, make_jobs, unfinished
from primolab.training.local import Runner, run_locally
from qtcore.clock import Day
from qtcore.errors import InputError
from qtcore.execution.terms import Terms
from qtcore.pickling import fingerprint
from qtcore.storage.workspace import refuse_loss, resumable

# What a back-test of saved agents may change.
SOURCES = FILES | {"tickers", "timezone", "date_order", "decimal", "bar_stamp", "overlap"}
TERMS = Terms.model_fields.keys() - {"shorts", "conventions"}
# What it keeps of their manifest.
KEPT = ("features_from", "ablations", "fold_ends", "handovers", "refit_end")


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
    """Train a study's agents, back-test them beside its baselines, and write the run folder.

    If this is interrupted, the same call goes on from the agents that were finished.

    Parameters
    ----------
    study
        A study, its TOML file, or an earlier run's run.json.
    out
        The run folder to write.
    extensions
        A script's own reward, indicators and strategies.
    runner
        Where to train. The default is this machine's cores, and `Cluster.run` uses Ray.
    refit
        Also train agents up to the last bar, to decide on the sessions after it.
    force
        Replace an earlier run in `out`.
    notes
        Sentences for the top of the report.

    Returns
    -------
    Results
        The run's tables, the audit's findings and the verdict.

    Examples
    --------
    >>> results = primolab.run_study("study.toml", "runs/example")
    >>> sharpe_ratios = results.metrics.groupby("strategy")["sharpe"].mean()
    """
    out, extensions = Path(out), extensions or Extensions()
    refuse_loss(out, force, FILES_OF_FORMAT_1)
    inputs = read_inputs(load_study(study), extensions.indicators)
    study, panel = inputs.study, inputs.panel
    contestants = line_up(study, study.ablations, extensions.strategies)
    refuse_unknown_benchmark(study, contestants)
    trained = [contestant for contestant in contestants if contestant.learner.trains]
    folds = make_folds(inputs) if trained else {}
    jobs = make_jobs(inputs, trained, dict(enumerate(folds.values())), extensions.reward)
    refits = _refit_jobs(inputs, contestants[0], len(folds), extensions) if refit else []
    manifest = Manifest.describe(
        inputs,
        agents=[job.key for job in jobs],
        fold_ends=[fold.last_session(panel) for fold in folds.values()],
        handovers=[panel.schedule["decided_at"][row - 1] for row in list(folds)[1:]],
        refit=[job.key for job in refits],
        refit_end=refits[0].fold.last_session(panel) if refit else None,
    )

    work = work_fingerprint(manifest, trained, extensions)
    with resumable(out, work, force, unlisted=FILES_OF_FORMAT_1) as draft:
        run_jobs(runner, unfinished(draft.folder / AGENTS, jobs + refits))
        rerun = extensions.rerun("run", out / FILE_NAME, out, *["--refit"] * refit)
        fitted = list(folds.values())
        return write_run(
            draft.folder, manifest, inputs, extensions, rerun, notes, out=out, folds=fitted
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
    """Back-test a saved run's strategies on other days, files or terms.

    Nothing is trained. Each day is traded by the latest agents that were trained and validated
    before it.

    Parameters
    ----------
    run
        The saved run's folder.
    out
        The run folder to write.
    start, end
        The first and the last day of the test period. The default is the run's own.
    data
        Other files, as keys of [data]. If the run has an account for each ticker, this may also
        name some of its `tickers`.
    market
        Other trading terms, as keys of [market].
    extensions
        The script's own indicators and strategies, if the run had any.
    force
        Replace an earlier run in `out`.

    Returns
    -------
    Results
        The new run's tables, the audit's findings and the verdict.
    """
    run, out, extensions = Path(run), Path(out), extensions or Extensions()
    refuse_loss(out, force, FILES_OF_FORMAT_1)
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
        notes += manifest.refit_notes(inputs.test.schedule["first_session"].iloc[-1].date())

    with resumable(out, None, force, unlisted=FILES_OF_FORMAT_1) as draft:
        for key in manifest.agents + manifest.refit:
            shutil.copytree(run / AGENTS / key.folder_name, draft.folder / AGENTS / key.folder_name)
        rerun = extensions.rerun("backtest", out, out)
        return write_run(draft.folder, manifest, inputs, extensions, rerun, notes, out=out)


def work_fingerprint(
    manifest: Manifest, trained: Sequence[Contestant], extensions: Extensions, *more: object
) -> str:
    """Changes whenever the files, the settings or a script's code change what would be learned."""
    learners = [type(contestant.learner) for contestant in trained]
    code = [extensions.reward, extensions.indicators, learners]
    return fingerprint([manifest.model_dump_json(), code, repr(more)])


def _refit_jobs(inputs: Inputs, agent: Contestant, number: int, own: Extensions) -> list[Job]:
    """The study's agent once more, as a further fold that trains up to the last bar."""
    if not (inputs.study.agent and agent.learner.trains):
        raise InputError("There is no agent to refit. Add [agent] to the study.")
    fold = refit_fold(inputs)
    try:
        inputs.tables.refuse_unusable(inputs.panel.period(fold.train), inputs.study.market.window)
    except InputError as error:
        raise InputError(f"A refit trains up to the last bar. {error}") from None
    return make_jobs(inputs, [agent], {number: fold}, own.reward)


def _elsewhere(
    saved: Manifest,
    start: Day | None,
    end: Day | None,
    data: dict[str, Any],
    market: dict[str, Any],
) -> Study:
    """The saved study with the changes of a back-test, if its agents can follow them."""
    own = saved.study
    if fixed := (market.keys() - TERMS) | (data.keys() - SOURCES):
        raise InputError(f"Saved agents cannot change {', '.join(sorted(fixed))}. Train new ones.")
    saved.refuse_moved(FILES - data.keys())
    data = data | {"test": [start or own.data.test.start, end or own.data.test.end]}
    if not saved.agents:
        return own.changed(data=data | {"train": None, "validation": None}, market=market)
    study = own.changed(data=data, market=market)
    if study.data.features and not own.data.features:
        raise InputError("The agents were trained on prices alone. Leave the features out.")
    tickers, trained = study.data.tickers or [], own.data.tickers or []
    if (
        own.data.tickers
        and tickers != trained
        and not (own.market.per_ticker and set(tickers) <= set(trained))
    ):
        raise InputError("The agents were trained on other tickers. Use `primo transfer`.")
    return study
