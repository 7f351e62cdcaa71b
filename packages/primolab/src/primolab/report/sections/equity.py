"""Each strategy's return so far, at every bar."""

from typing import Any

from primolab.report.blocks import Chart, Section, caption
from primolab.report.plots import TIMELINE, Figure, percent_axis
from primolab.report.view import RunView


def section(run: RunView) -> Section:
    seeded = len(run.growth(run.subject)) > 1
    said = caption(
        "The cumulative return at each close, after costs.",
        run.averaged,
        "The band runs from the worst seed to the best." * seeded,
        run.timeline.how_merged(),
        "Drag along the dates to zoom, and double-click to go back.",
    )
    return Section("Equity", [Chart("equity", equity_figure(run, run.contestants)), said])


def equity_figure(run: RunView, strategies: list[str], **layout: Any) -> Figure:
    traces = []
    # Later lines lie on top.
    for name in sorted(strategies, key=lambda name: (name in run.leading, name == run.subject)):
        traces += run.lines(TIMELINE, run.growth(name)[:, run.timeline.rows] - 1, name)
    ranked = [trace | {"legendrank": len(traces) - place} for place, trace in enumerate(traces)]
    return run.timeline.figure(ranked, 380, yaxis=percent_axis("Return"), **layout)
