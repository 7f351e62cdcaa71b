"""The page of `primo compare`."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
import pandas as pd

from primolab.evaluation.comparisons import call_of
from primolab.evaluation.tables import CALLS, MAIN_MEASURES, MEASURES, TextTable, as_text
from primolab.evaluation.tries import Standing, Try
from primolab.evaluation.wording import p_text
from primolab.report.blocks import Block, Chart, Facts, Header, Section, Table, caption, meanings_of
from primolab.report.pages import render_sections
from primolab.report.plots import LEAD, PALETTE, TIMELINE, Timeline, line, percent_axis

MAX_PAIRS = 50
MEANINGS = meanings_of(MAIN_MEASURES) | {
    "Deflated Sharpe": "The confidence that the true Sharpe ratio beats what the best of these "
    "tries would reach by luck.",
    "Could be the best": "Whether the run is in the 95% model confidence set.",
    "Above its benchmark": "The difference in Sharpe ratio, with a p-value that is corrected for "
    "the number of tries.",
}


def render_comparison(
    header: Header,
    tries: Sequence[Try],
    dates: pd.DatetimeIndex,
    standing: Standing,
    differences: pd.DataFrame,
    verdicts: dict[str, str],
) -> str:
    timeline, means = Timeline(dates), "Figures are means over a run's seeds and accounts."
    sections = [
        _equity(tries, timeline, standing.confidence_set),
        Section("Results", [caption(means), Table(runs_table(standing.runs), MEANINGS)]),
        _differences(differences),
        _pairs(standing.pairs),
        Section("Each run's own verdict", [Facts(verdicts)]),
    ]
    return render_sections(header, sections, timeline, standing.runs["run"].iloc[0])


def runs_table(runs: pd.DataFrame) -> TextTable:
    measures = [*MAIN_MEASURES, "deflated_sharpe"]
    rows = [
        [
            *(run["run"], run["strategy"]),
            *(as_text(run[name], MEASURES[name].pattern) for name in measures),
            "yes" if run["in_confidence_set"] else "no",
            f"{as_text(run['above_benchmark'], '+.2f')} ({p_text(run['benchmark_p_value'])})",
        ]
        for run in runs.to_dict("records")
    ]
    return TextTable(["Run", "Strategy", *MEANINGS], rows, labels=2)


def _equity(tries: Sequence[Try], timeline: Timeline, could_be_best: list[str]) -> Section:
    traces = []
    for one, colour in zip(tries, cycle([LEAD, *PALETTE])):
        so_far = np.cumprod(1 + one.returns, axis=-1).mean(axis=(0, 1))[timeline.rows] - 1
        dash = "solid" if one.name in could_be_best else "dot"
        traces.append(line(TIMELINE, so_far, one.name, colour, dash=dash))
    said = caption(
        "The cumulative return of each run's strategy, after costs.",
        "A run with a dotted line is clearly not the best." * (len(could_be_best) < len(tries)),
        timeline.how_merged(),
    )
    chart = timeline.figure(traces, 400, yaxis=percent_axis("Return"))
    return Section("Equity", [Chart("equity", chart), said])


def _differences(differences: pd.DataFrame) -> Section:
    table = Table(TextTable(list(differences), differences.to_numpy().tolist()))
    said = caption(
        "The other settings are the same. Each file's name is followed by the start of its hash."
    )
    blocks: list[Block] = (
        [said, table] if len(differences) else [caption("The studies are the same.")]
    )
    return Section("What differs", blocks)


def _pairs(pairs: pd.DataFrame) -> Section:
    rows = [
        [
            *(row.run, row.against, CALLS[call_of(row)]),
            as_text(row.sharpe_difference, "+.2f"),
            f"{as_text(row.low, '+.2f')} to {as_text(row.high, '+.2f')}",
            p_text(row.p_value),
        ]
        for row in pairs.head(MAX_PAIRS).itertuples()
    ]
    header = ["Run", "Against", "Verdict", "Sharpe difference", "95% interval", "p-value"]
    said = caption(
        "Each pair of runs is compared on the same days. An interval covers the sampling error "
        "of the days and the variance between seeds, and the p-values have Holm's correction for "
        "all pairs.",
        f"These are the first {MAX_PAIRS} rows of comparisons.csv." * (len(pairs) > MAX_PAIRS),
    )
    return Section("Paired tests", [said, Table(TextTable(header, rows, labels=3))])
