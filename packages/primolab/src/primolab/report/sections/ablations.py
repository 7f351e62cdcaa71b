"""The agent beside the same agent with one thing taken away."""

import pandas as pd

from primolab.report.blocks import Chart, Section, caption
from primolab.report.plots import Figure, figure, label, numbers, ratio_axis
from primolab.report.sections.equity import equity_figure
from primolab.report.view import RunView
from primolab.study.lineup import Role


def section(run: RunView) -> Section | None:
    if not run.outcomes.named(Role.ABLATION):
        return None
    names = run.outcomes.named(Role.AGENT, Role.ABLATION)
    said = caption(
        "Each ablation is the same agent, with the same seeds but with one thing taken away. If "
        "that thing helps, the agent's seeds lie clearly above the ablation's.",
        run.timeline.how_merged(),
    )
    seeds, equity = _seeds(run, names), equity_figure(run, names)
    return Section(
        "Ablations", [said, Chart("ablation-seeds", seeds), Chart("ablation-equity", equity)]
    )


def _seeds(run: RunView, names: list[str]) -> Figure:
    traces = []
    for name in names:
        seeds = run.outcomes.main_metrics(name)
        traces.append(
            {
                "type": "scatter",
                "mode": "markers",
                "x": numbers(seeds["sharpe"]),
                "y": [label(name)] * len(seeds),
                "text": ["" if pd.isna(seed) else f"seed {seed}" for seed in seeds["seed"]],
                "hoverinfo": "x+text",
                "marker": {"color": run.colours[name], "size": 11, "opacity": 0.7},
            }
        )
    return figure(
        traces,
        110 + 40 * len(names),
        xaxis=ratio_axis("Sharpe ratio of each seed"),
        yaxis={"type": "category", "range": [len(names) - 0.5, -0.5]},
        showlegend=False,
        hovermode="closest",
    )
