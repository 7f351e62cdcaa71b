"""The figures of the page of `primo grade`, each of them once for every feature."""

from collections import defaultdict

import numpy as np
import pandas as pd
from plotly.colors import sample_colorscale

from primogpt.grading.sample import Sample
from primolab.evaluation.evidence import MARGIN
from primolab.report.plots import LEAD, LOSS, MUTED, Figure, Trace, figure, label, line, numbers
from qtcore.arrays import Flags, Floats
from qtcore.evaluation.signal.correlation import Score, Target
from qtcore.evaluation.signal.long_short import BASIS_POINT
from qtcore.evaluation.signal.profiles import by_year, coverage, decay, mean_paths
from qtcore.evaluation.signal.ranks import Groups
from qtcore.evaluation.signal.tables import REACTION

LOW_TO_HIGH = [[0, "rgb(200, 55, 45)"], [0.5, "rgb(154, 165, 177)"], [1, "rgb(28, 95, 209)"]]
A_HANDFUL = 10
EXCESS = "Excess return, bps"


class Pictures:
    """`figures` has a list under the id of each place in the page, with one for each feature."""

    def __init__(self, sample: Sample) -> None:
        self.returns, self.sessions = sample.returns, sample.sessions
        self.target = Target.of(self.returns.scaled)
        self.scored = np.zeros(len(self.sessions), bool)
        self.figures: dict[str, list[Figure]] = defaultdict(list)

    def observed(self, scores: Floats) -> Flags:
        return np.isfinite(scores) & self.returns.in_universe

    def add(self, scores: Floats, groups: Groups, quantiles: pd.DataFrame) -> None:
        score = Score.of(scores, self.returns.in_universe)
        self.scored |= score.observed.any(axis=1)
        styles = _styles(groups)
        figures = {
            "paths": _paths(mean_paths(groups, self.returns), styles),
            "quantiles": _quantiles(quantiles, styles),
            "decay": _estimates(decay(score, self.target), "Bar after the fill"),
            "years": _estimates(by_year(score, self.target, self.sessions), ""),
            "coverage": _coverage(coverage(scores, self.returns, self.sessions)),
        }
        for place, drawn in figures.items():
            self.figures[place].append(drawn)


def _styles(groups: Groups) -> dict[str, Trace]:
    """Each group's colour and name. The mean of a handful would dwarf the others, and is hidden."""
    counts = np.bincount(groups.of[groups.of >= 0], minlength=len(groups.names))
    colours = sample_colorscale(LOW_TO_HIGH, np.linspace(0, 1, len(counts)))
    return {
        name: {
            "name": label(f"{name} (n = {count:,})"),
            "marker": {"color": colour},
            "visible": True if count >= min(A_HANDFUL, counts.max()) else "legendonly",
        }
        for name, count, colour in zip(groups.names, counts, colours, strict=True)
    }


def _paths(paths: pd.DataFrame, styles: dict[str, Trace]) -> Figure:
    bars = list(paths.index)
    return figure(
        [
            {"mode": "lines", "x": bars, "y": numbers(paths[name] / BASIS_POINT)} | styles[name]
            for name in paths
        ],
        xaxis={"title": {"text": "Bars from the fill"}},
        yaxis={"title": {"text": EXCESS}, "hoverformat": ".1f"},
    )


def _quantiles(quantiles: pd.DataFrame, styles: dict[str, Trace]) -> Figure:
    traces = [
        {
            "type": "bar",
            "x": [_horizon_name(horizon) for horizon in rows["horizon"]],
            "y": numbers(rows["mean_return"] / BASIS_POINT),
            "customdata": rows["observations"].tolist(),
            "hovertemplate": "%{y:.1f} bps from %{customdata:,} scores",
        }
        | styles[name]
        for name, rows in quantiles.groupby("quantile", sort=False)
    ]
    return figure(traces, 300, xaxis={"type": "category"}, yaxis={"title": {"text": EXCESS}})


def _horizon_name(horizon: str) -> str:
    return {REACTION: "Reaction", "1": "1 bar"}.get(horizon, f"{horizon} bars")


def _estimates(table: pd.DataFrame, title: str) -> Figure:
    """Correlations with their 95% intervals, in colour where the interval leaves out zero."""
    margins = MARGIN * table["standard_error"]
    colours = np.where(table["ic"].abs() > margins, np.where(table["ic"] > 0, LEAD, LOSS), MUTED)
    trace = {
        "type": "bar",
        "name": "IC",
        "x": [str(name) for name in table.index],
        "y": numbers(table["ic"]),
        "error_y": {"array": numbers(margins), "thickness": 1, "width": 3},
        "marker": {"color": colours.tolist()},
        "width": min(0.7, 0.1 * len(table)),
    }
    xaxis = {"type": "category", "title": {"text": title}}
    yaxis = {"title": {"text": "IC"}, "hoverformat": ".3f"}
    return figure([trace], 260, showlegend=False, xaxis=xaxis, yaxis=yaxis)


def _coverage(shares: pd.Series) -> Figure:
    months = shares.index.strftime("%Y-%m").tolist()
    trace = line(months, shares, "With a score", LEAD, shape="hvh") | {"fill": "tozeroy"}
    yaxis = {"tickformat": ".0%", "rangemode": "tozero"}
    return figure([trace], 220, showlegend=False, xaxis={"type": "date"}, yaxis=yaxis)
