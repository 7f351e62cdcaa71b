"""Back-test a study's entries, and write the tables and the report of a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from primolab.comparisons import compare
from primolab.entries import Entry
from primolab.inputs import Inputs
from primolab.outcomes import Outcomes
from qtcore.writing import write_table


@dataclass(frozen=True)
class Results:
    metrics: pd.DataFrame
    equity: pd.DataFrame
    trades: pd.DataFrame
    comparisons: pd.DataFrame
    findings: list[str]
    verdict: str


def write_results(
    folder: Path,
    inputs: Inputs,
    entries: Sequence[Entry],
    *,
    curves: pd.DataFrame | None = None,
    rerun: str = "",
    notes: Sequence[str] = (),
) -> Results:
    outcomes = Outcomes(inputs.study, entries, inputs.test.dates)
    results = Results(outcomes.metrics, outcomes.equity, outcomes.trades, compare(outcomes), [], "")
    for name in ("metrics", "equity", "trades", "comparisons"):
        write_table(getattr(results, name), folder / f"{name}.csv")
    (folder / "report.html").write_text(results.metrics.to_html(), encoding="utf-8")
    return results
