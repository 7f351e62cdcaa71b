"""What a run found."""

from dataclasses import dataclass

import pandas as pd

from primolab.evaluation.audit import Finding, Remark
from primolab.evaluation.verdict import Verdict


@dataclass(frozen=True)
class Results:
    """The tables of a run folder, each named as its CSV file is, and what its report opens with.

    `capacity` is None if an account's size changes nothing, `folds` without a trained agent, and
    `factors` unless the study names some that cover the test period.
    """

    metrics: pd.DataFrame
    equity: pd.DataFrame
    trades: pd.DataFrame
    comparisons: pd.DataFrame
    attribution: pd.DataFrame
    years: pd.DataFrame
    exposure: pd.DataFrame
    market: pd.DataFrame
    capacity: pd.DataFrame | None
    folds: pd.DataFrame | None
    factors: pd.DataFrame | None
    findings: list[Finding]
    remarks: list[Remark]
    verdict: Verdict
    notes: list[str]

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: one for name, one in vars(self).items() if isinstance(one, pd.DataFrame)}
