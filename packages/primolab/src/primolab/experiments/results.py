"""Back-test a study's entries, and write the tables and the report of a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from primolab.evaluation.audit import Finding, Remark, audit_inputs
from primolab.evaluation.comparisons import compare
from primolab.evaluation.entries import Entry
from primolab.evaluation.outcomes import Outcomes
from primolab.evaluation.verdict import Verdict, judge
from primolab.report import render_report
from primolab.store.manifest import REPORT, TABLES
from primolab.study.inputs import Inputs
from qtcore.storage.files import written_whole
from qtcore.storage.writing import write_table


@dataclass(frozen=True)
class Results:
    """The tables of a run folder, and what its report opens with."""

    metrics: pd.DataFrame
    equity: pd.DataFrame
    trades: pd.DataFrame
    comparisons: pd.DataFrame
    findings: list[Finding]
    remarks: list[Remark]
    verdict: Verdict


def write_results(
    folder: Path,
    inputs: Inputs,
    entries: Sequence[Entry],
    *,
    curves: pd.DataFrame | None = None,
    rerun: str = "",
    notes: Sequence[str] = (),
) -> Results:
    """Back-test each entry once, audit the inputs, and write four tables and `report.html`.

    `curves` holds learning curves, `rerun` is the command that repeats the run, and `notes` are
    shown at the top of the report.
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
        verdict=judge(outcomes, comparisons, audit.findings),
    )
    for name in TABLES:
        write_table(getattr(results, name), folder / f"{name}.csv")
    page = render_report(inputs, outcomes, results, curves=curves, rerun=rerun, notes=notes)
    with written_whole(folder / REPORT) as draft:
        draft.write_text(page, encoding="utf-8")
    return results
