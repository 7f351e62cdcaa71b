"""What a run found."""

from dataclasses import dataclass

import pandas as pd

from primolab.evaluation.audit import Finding, Remark
from primolab.evaluation.verdict import Verdict


@dataclass(frozen=True)
class Results:
    """The tables of a run, each named after its CSV file, with the audit and the verdict.

    Attributes
    ----------
    metrics
        The performance and risk metrics of each strategy, seed and account.
    equity
        The value of each account at each close.
    trades
        Every fill.
    comparisons
        The differences in Sharpe ratio, with confidence intervals and p-values.
    attribution
        The profit and the costs of each ticker.
    years
        The main metrics of each calendar year.
    exposure
        The gross and net exposure and the cash at each close, as shares of the account.
    market
        The members' mean return and the risk-free rate at each bar.
    capacity
        The Sharpe ratio at larger account sizes, or None if size changes nothing.
    folds
        The main metrics of each walk-forward fold, or None without a trained agent.
    factors
        The alpha and the betas, or None unless the study's factors cover the test period.
    findings
        Faults in the data that would make the result wrong.
    remarks
        Facts about the data that leave the result standing.
    verdict
        The conclusion in sentences.
    notes
        The sentences at the top of the report.
    tables
        Those of the tables that exist, by name.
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
