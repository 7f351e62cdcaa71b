"""Which tickers made the subject's money, and on which side."""

import pandas as pd

from primolab.evaluation.tables import TextTable, as_text
from primolab.report.blocks import Chart, Section, Table, caption
from primolab.report.plots import GAIN, LEAD, PALETTE, Figure, bars, figure, label
from primolab.report.view import RunView
from qtcore.execution.backtesting import CASH

EACH_END = 10
PARTS = {"long_profit": "Long", "short_profit": "Short"}
MEANINGS = {
    "Long, Short": "The profit of each side after its costs, in the account's currency.",
    "Interest": "Interest earned on cash or paid on loans, plus any debt that was written off "
    "when an account was ruined.",
}


def section(run: RunView) -> Section | None:
    profits = {name: _mean_profits(run, name) for name in run.leading}
    own = profits[run.subject].drop(CASH, errors="ignore").sort_values("profit", ascending=False)
    if own.empty:
        return None
    rest = own[EACH_END:-EACH_END]
    said = caption(
        f"The profit of {run.subject} in each ticker, after costs, in the account's currency.",
        "Figures are means over the seeds." * (len(run.growth(run.subject)) > 1),
        f"The other {len(rest):,} tickers made {rest['profit'].sum():z,.0f} together, and are in "
        "attribution.csv." * (len(rest) > 0),
    )
    rows = []
    for name, table in profits.items():
        sums = [*table[list(PARTS)].sum(), table["profit"].get(CASH, 0), table["profit"].sum()]
        rows.append([name, *(as_text(money, ",.0f") for money in sums)])
    totals = TextTable(["Strategy", *PARTS.values(), "Interest", "Total"], rows)
    chart = Chart("attribution", _by_ticker(own.drop(rest.index)))
    return Section("Who made the money", [said, chart, Table(totals, MEANINGS)])


def _mean_profits(run: RunView, strategy: str) -> pd.DataFrame:
    """A seed that never traded a ticker has no row for it, and counts as zero."""
    table = run.results.attribution
    tickers = table[table["strategy"] == strategy].groupby("ticker")
    return tickers[["profit", *PARTS]].sum() / len(run.growth(strategy))


def _by_ticker(profits: pd.DataFrame) -> Figure:
    names = [label(ticker) for ticker in profits.index]
    sides = {"profit": "Profit"} | (PARTS if profits["short_profit"].any() else {})
    traces = [
        bars(names, profits[column], side, colour)
        for (column, side), colour in zip(sides.items(), [LEAD, GAIN, PALETTE[0]], strict=False)
    ]
    return figure(
        traces,
        300,
        xaxis={"type": "category", "dtick": 1},
        yaxis={"title": {"text": "Profit"}, "hoverformat": ",.0f"},
        showlegend=len(traces) > 1,
    )
