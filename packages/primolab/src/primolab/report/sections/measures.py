"""The measures of risk and of trading, for every strategy."""

from primolab.evaluation.tables import RISK_MEASURES, TRADING_MEASURES, metrics_table
from primolab.report.blocks import Section, Table, caption, meanings_of
from primolab.report.view import RunView


def section(run: RunView) -> Section:
    tables = [
        Table(metrics_table(run.results.metrics, measures), meanings_of(measures))
        for measures in (RISK_MEASURES, TRADING_MEASURES)
    ]
    return Section("Risk and trading", [caption(run.averaged), *tables])
