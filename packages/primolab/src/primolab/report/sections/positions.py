"""One seed's holdings, over time."""

from itertools import cycle

from primolab.report.blocks import (
    Chart,
    Section,
    caption,
)
from primolab.report.plots import (
    LEAD,
    PALETTE,
    TIMELINE,
    heatmap,
    line,
    percent_axis,
)
from primolab.report.view import RunView

# More holdings than this are easier to read as a map than as lines.
MAX_LINES = 3
DECIMALS = 4


def section(run: RunView) -> Section:
    timeline = run.timeline
    weights = run.holdings.iloc[timeline.rows].astype(float).round(DECIMALS)
    if weights.shape[1] <= (1 if run.per_ticker else MAX_LINES):
        traces = [
            line(TIMELINE, weights[ticker], ticker, colour, shape="hv")
            for ticker, colour in zip(weights, cycle([LEAD, *PALETTE]))
        ]
        chart = timeline.figure(traces, 280, yaxis=percent_axis("Share of the account"))
    else:
        trace = heatmap(TIMELINE, weights, weights.to_numpy().T)
        scale = {"tickformat": ".2~%", "thickness": 10, "xpad": 4}
        chart = timeline.figure(
            [trace | {"zhoverformat": ".2%", "showscale": True, "colorbar": scale}],
            100 + 20 * max(weights.shape[1], 5),
            yaxis={"type": "category", "autorange": "reversed", "dtick": 1},
            showlegend=False,
            hovermode="closest",
        )
    said = caption(
        run.whose_holdings,
        "Each holding is shown at the close, in percent of its account. A short is negative.",
        timeline.how_merged(),
    )
    return Section("Positions", [said, Chart("positions", chart)])
