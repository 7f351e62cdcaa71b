"""How far below their peaks the subject and the benchmark were, and the worst spells."""

import numpy as np

from primolab.evaluation.breakdowns import stretches
from primolab.evaluation.tables import TextTable, as_text
from primolab.report.blocks import Block, Chart, Section, Table, caption
from primolab.report.plots import TIMELINE, line, percent_axis
from primolab.report.view import RunView
from qtcore.arrays import Floats
from qtcore.evaluation.metrics import FLAT

WORST = 5
MEANINGS = {
    "Depth": "The fall from the peak to the trough, in percent of the peak.",
    "Bars": "The time from the peak to the recovery, or to the end of the test.",
}


def section(run: RunView) -> Section:
    timeline, traces = run.timeline, []
    depths = {name: _depths(run.growth(name).mean(axis=0)) for name in run.leading}
    for name, own in reversed(depths.items()):
        traces.append(line(TIMELINE, timeline.reduce(np.minimum, own), name, run.colours[name]))
    said = caption(
        "How far the lines of the equity chart are below their peaks.",
        "A mean of several accounts falls less deeply than the accounts themselves, whose "
        "drawdowns are in the table of results." * bool(run.averaged),
        timeline.how_merged("the deepest of them"),
    )
    blocks: list[Block] = [
        said,
        Chart("drawdowns", timeline.figure(traces, 260, yaxis=percent_axis("Below the peak"))),
    ]
    if (worst := _worst(depths[run.subject], run)).rows:
        blocks.append(Table(worst, MEANINGS))
    return Section("Drawdowns", blocks)


def _depths(growth: Floats) -> Floats:
    return growth / np.maximum(np.maximum.accumulate(growth), 1) - 1


def _worst(depths: Floats, run: RunView) -> TextTable:
    dates = run.outcomes.dates.strftime("%Y-%m-%d %H:%M" if run.timeline.intraday else "%Y-%m-%d")
    spells = [spell for spell in stretches(depths < -FLAT) if depths[spell.start] < -FLAT]
    rows = [
        [
            dates[spell.start - 1] if spell.start else "the start",
            dates[spell.start + depths[spell].argmin()],
            dates[spell.stop] if spell.stop < len(dates) else "not yet",
            as_text(depths[spell].min(), ".1%"),
            f"{min(spell.stop + 1, len(dates)) - spell.start:,}",
        ]
        for spell in sorted(spells, key=lambda spell: depths[spell].min())[:WORST]
    ]
    return TextTable([f"Peak of {run.subject}", "Trough", "Recovery", "Depth", "Bars"], rows, 3)
