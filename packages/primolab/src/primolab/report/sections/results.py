"""The main measures of every strategy."""

import numpy as np

from primolab.evaluation.tables import MAIN_MEASURES, metrics_table
from primolab.report.blocks import Section, Table, caption, meanings_of
from primolab.report.view import RunView


def section(run: RunView) -> Section:
    rates, metrics = run.outcomes.risk_free, run.results.metrics
    on_average = " on average" if np.ptp(rates) else ""
    said = caption(
        run.averaged,
        "Brackets give the range over the seeds." * (metrics["seed"].nunique() > 1),
        f"The risk-free rate is {100 * rates.mean():.3g}%{on_average}.",
    )
    return Section("Results", [said, Table(metrics_table(metrics), meanings_of(MAIN_MEASURES))])
