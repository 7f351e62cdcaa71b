"""Back-test a study's entries, and write the tables and the report of a run."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import pandas as pd

from primolab.evaluation.audit import audit_inputs
from primolab.evaluation.backtests import Entry, make_entries
from primolab.evaluation.breakdowns import factors_table, folds_table, years_table
from primolab.evaluation.comparisons import compare
from primolab.evaluation.finished import FinishedRun, earlier_tries
from primolab.evaluation.news import EntryMaker, weigh_news
from primolab.evaluation.outcomes import Outcomes
from primolab.evaluation.results import Results
from primolab.evaluation.training import TrainingRecord
from primolab.evaluation.verdict import judge
from primolab.report import render_report
from primolab.report.view import Origin, RunView
from primolab.store.manifest import FILE_NAME, REPORT, VERDICT, Manifest
from primolab.store.saved import SavedRun
from primolab.study.extensions import Extensions
from primolab.study.folds import Fold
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
    *,
    out: Path,
    folds: Sequence[Fold] = (),
) -> Results:
    """Finish a run folder that holds the trained models: its run.json, tables and report."""
    manifest.write(folder)
    run = SavedRun(folder, extensions.strategies)
    entries_for = partial(make_entries, run)
    return write_results(
        folder,
        inputs,
        entries_for(inputs),
        out=out,
        training=TrainingRecord.of(run, inputs, folds),
        rerun=rerun,
        notes=notes,
        retrade=entries_for,
    )


def write_results(
    folder: Path,
    inputs: Inputs,
    entries: Sequence[Entry],
    *,
    out: Path | None = None,
    training: TrainingRecord | None = None,
    rerun: str = "",
    notes: Sequence[str] = (),
    retrade: EntryMaker | None = None,
) -> Results:
    """Back-test each entry once, audit the inputs, and write the tables, verdict and report.

    `out` is where the folder is to lie, which names the run and says which runs are beside it.
    `rerun` is the command that repeats the run, and `notes` are shown at the top of the report.
    `retrade` makes the entries again for other inputs.
    """
    training = training or TrainingRecord()
    described = FinishedRun(folder) if (folder / FILE_NAME).exists() else None
    tries = earlier_tries(described, out) if described and out else {}
    audit = audit_inputs(inputs)
    outcomes = Outcomes(inputs.study, entries, inputs.test)
    comparisons = compare(outcomes)
    market = {"date": outcomes.dates, "return": outcomes.market, "risk_free": outcomes.risk_free}
    results = Results(
        metrics=outcomes.metrics,
        equity=outcomes.by_date(value="equity"),
        trades=outcomes.trades,
        comparisons=comparisons,
        attribution=outcomes.table(lambda outcome: outcome.attribution),
        years=years_table(outcomes),
        exposure=outcomes.by_date(gross="gross", net="net", cash="cash"),
        market=pd.DataFrame(market),
        capacity=outcomes.table(lambda outcome: outcome.capacity),
        folds=folds_table(outcomes, training),
        factors=factors_table(outcomes, inputs.factors),
        findings=audit.findings,
        remarks=audit.remarks,
        verdict=judge(outcomes, comparisons, audit.findings, weigh_news(inputs, retrade), tries),
        notes=list(notes),
    )
    for name, table in results.tables.items():
        write_table(table, folder / f"{name}.csv")
    hashes = described.hashes if described else {}
    origin = Origin((out or folder).resolve().name, datetime.now(UTC), hashes, rerun)
    pages = {
        VERDICT: json.dumps(asdict(results.verdict), indent=2),
        REPORT: render_report(RunView(outcomes, results, training, origin)),
    }
    for name, text in pages.items():
        with written_whole(folder / name) as draft:
            draft.write_text(text, encoding="utf-8")
    return results
