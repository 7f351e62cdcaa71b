"""Back-test a study's entries, and write the tables and the report of a run."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from primolab.evaluation.audit import audit_inputs
from primolab.evaluation.comparisons import compare
from primolab.evaluation.entries import Entry, make_entries
from primolab.evaluation.news import EntryMaker, weigh_news
from primolab.evaluation.outcomes import Outcomes
from primolab.evaluation.results import Results
from primolab.evaluation.verdict import judge
from primolab.report import render_report
from primolab.store.manifest import REPORT, TABLES, Manifest
from primolab.store.saved import SavedRun
from primolab.study.extensions import Extensions
from primolab.study.inputs import Inputs
from qtcore.storage.files import written_whole
from qtcore.storage.writing import write_table


def write_run(
    folder: Path,
    manifest: Manifest,
    inputs: Inputs,
    extensions: Extensions,
    rerun: str,
    notes: Sequence[str],
) -> Results:
    """Finish a run folder that holds the trained models: its run.json, tables and report."""
    manifest.write(folder)
    run = SavedRun(folder, extensions.strategies)
    curves, entries_for = run.learning_curves(), partial(make_entries, run)
    return write_results(
        folder,
        inputs,
        entries_for(inputs),
        curves=curves,
        input_shares=run.input_shares(),
        rerun=rerun,
        notes=notes,
        retrade=entries_for,
    )


def write_results(
    folder: Path,
    inputs: Inputs,
    entries: Sequence[Entry],
    *,
    curves: pd.DataFrame | None = None,
    input_shares: Mapping[str, pd.Series] | None = None,
    rerun: str = "",
    notes: Sequence[str] = (),
    retrade: EntryMaker | None = None,
) -> Results:
    """Back-test each entry once, audit the inputs, and write four tables and `report.html`.

    `curves` and `input_shares` say how and what the models learned, `rerun` is the command that
    repeats the run, and `notes` are shown at the top of the report. `retrade` makes
    the entries again for other inputs.
    """
    audit = audit_inputs(inputs)
    outcomes = Outcomes(inputs.study, entries, inputs.test.dates)
    comparisons = compare(outcomes)
    results = Results(
        metrics=outcomes.metrics,
        equity=outcomes.equity,
        trades=outcomes.trades,
        comparisons=comparisons,
        findings=audit.findings,
        remarks=audit.remarks,
        verdict=judge(outcomes, comparisons, audit.findings, weigh_news(inputs, retrade)),
        notes=list(notes),
    )
    for name in TABLES:
        write_table(getattr(results, name), folder / f"{name}.csv")
    page = render_report(
        inputs, outcomes, results, curves=curves, input_shares=input_shares or {}, rerun=rerun
    )
    with written_whole(folder / REPORT) as draft:
        draft.write_text(page, encoding="utf-8")
    return results
