"""What a run found."""

from dataclasses import dataclass

import pandas as pd

from primolab.evaluation.audit import Finding, Remark
from primolab.evaluation.verdict import Verdict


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
    notes: list[str]
