"""The Sharpe ratio at other fees."""

import numpy as np

from primolab.evaluation.outcomes import Outcomes
from primolab.report.blocks import Chart, Section, caption
from primolab.report.plots import dotted_line, figure, ratio_axis
from primolab.report.view import RunView
from qtcore.arrays import Floats
from qtcore.evaluation.metrics import sharpe_ratio
from qtcore.execution.costs.base import BASIS_POINT

COSTS_BPS = (0, 1, 2, 5, 10, 15, 20, 30, 40, 50)


def section(run: RunView) -> Section:
    paid = run.outcomes.study.market.cost_bps
    levels, traces = sorted({*COSTS_BPS, paid, 2 * paid}), []
    for name in run.contestants:
        sharpes = np.column_stack([sharpe_at_cost(run.outcomes, name, bps) for bps in levels])
        traces += run.lines(levels, sharpes, name)
    fees = {"title": {"text": "Fee in basis points"}, "zeroline": False}
    chart = figure(traces, xaxis=fees, yaxis=ratio_axis(), shapes=[dotted_line(paid)])
    said = caption(
        "The Sharpe ratio if the same trades had been charged a different fee. The dotted line "
        "marks this study's fee."
    )
    return Section("As costs rise", [said, Chart("costs", chart)])


def sharpe_at_cost(outcomes: Outcomes, strategy: str, cost_bps: float) -> Floats:
    """Each seed's Sharpe ratio, had it made the same trades at another fee."""
    extra = (cost_bps - outcomes.study.market.cost_bps) * BASIS_POINT
    returns = outcomes.series(strategy, "returns") - extra * outcomes.series(strategy, "turnover")
    return sharpe_ratio(returns, outcomes.periods_per_year, outcomes.risk_free).mean(axis=0)
