"""The tests of each difference in Sharpe ratio."""

from primolab.evaluation.tables import comparisons_table
from primolab.report.blocks import Section, Table
from primolab.report.view import RunView

MEANINGS = {
    "95% interval": "It covers the sampling error of the days and the variance between seeds, "
    "and is not corrected for the number of comparisons.",
    "p-value": "How often chance alone would give so large a difference, with Holm's correction "
    "for the number of comparisons.",
    "DM p-value": "The Diebold-Mariano test of mean returns, which ignores risk and the seeds.",
}


def section(run: RunView) -> Section | None:
    table = comparisons_table(run.results.comparisons)
    return Section("Could it be chance?", [Table(table, MEANINGS)]) if table.rows else None
