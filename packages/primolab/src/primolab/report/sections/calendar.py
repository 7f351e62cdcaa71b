"""Returns by year, and a map of months."""

import numpy as np
import pandas as pd

from primolab.evaluation.breakdowns import compounded
from primolab.report.blocks import (
    Block,
    Chart,
    Section,
    caption,
)
from primolab.report.plots import Figure, bars, figure, heatmap, percent_axis
from primolab.report.view import RunView
from qtcore.arrays import Floats

MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]


def section(run: RunView) -> Section:
    dates = run.outcomes.dates
    years = [str(year) for year in dates.year.unique()]
    blocks: list[Block] = [
        caption(
            "The return in each calendar year and month, or in the part of it that was tested.",
            run.averaged,
            f"The map shows {run.subject}, in percent.",
        )
    ]
    if len(years) > 1:
        traces = [
            bars(years, _mean_returns(run, name, dates.year), name, run.colours[name])
            for name in run.leading
        ]
        by_year = figure(traces, 260, xaxis={"type": "category"}, yaxis=percent_axis("Return"))
        blocks.append(Chart("years", by_year))
    return Section("Years and months", [*blocks, Chart("months", _months(run, years))])


def _mean_returns(run: RunView, strategy: str, labels: pd.Index) -> Floats:
    return compounded(run.outcomes.series(strategy, "returns"), labels).mean(axis=(0, 1))


def _months(run: RunView, years: list[str]) -> Figure:
    dates = run.outcomes.dates
    months = pd.factorize(dates.year)[0] * len(MONTHS) + dates.month - 1
    cells = np.full(len(years) * len(MONTHS), np.nan)
    cells[months.unique()] = _mean_returns(run, run.subject, months)
    trace = heatmap(MONTHS, years, cells.reshape(len(years), -1)) | {
        "text": [
            ["" if np.isnan(one) else f"{one * 100:z.1f}" for one in row]
            for row in cells.reshape(len(years), -1)
        ],
        "texttemplate": "%{text}",
        "zhoverformat": ",.2%",
        "xgap": 1,
        "ygap": 1,
    }
    fixed = {"type": "category", "showgrid": False, "fixedrange": True, "dtick": 1}
    return figure(
        [trace],
        50 + 28 * len(years),
        xaxis=fixed | {"side": "top"},
        yaxis=fixed | {"autorange": "reversed"},
        margin={"l": 30, "r": 0, "t": 30, "b": 10},
        showlegend=False,
        hovermode="closest",
    )
