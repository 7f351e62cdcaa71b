"""Gross and net exposure and cash, over time."""

from primolab.report.blocks import Chart, Section, caption
from primolab.report.plots import GAIN, LEAD, PALETTE, TIMELINE, line, percent_axis
from primolab.report.view import RunView

LINES = {"gross": ("Gross", LEAD), "net": ("Net", GAIN), "cash": ("Cash", PALETTE[0])}


def section(run: RunView) -> Section:
    rows, traces = run.timeline.rows, []
    for series, (name, colour) in LINES.items():
        values = run.outcomes.series(run.subject, series).mean(axis=(0, 1))[rows]
        # Without shorts the net lies on the gross, which must show around it.
        traces.append(line(TIMELINE, values, name, colour, width=3 if series == "gross" else 1))
    said = caption(
        f"The exposure of {run.subject} at each close, in percent of the account. Gross exposure "
        "is longs plus shorts, and net exposure is longs less shorts. Cash includes the proceeds "
        "of shorts.",
        run.averaged,
        run.timeline.how_merged(),
    )
    chart = run.timeline.figure(traces, 260, yaxis=percent_axis("Share of the account"))
    return Section("Exposure", [said, Chart("exposure", chart)])
