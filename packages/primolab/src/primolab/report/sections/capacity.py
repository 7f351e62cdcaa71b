"""The Sharpe ratio as the account grows."""

from primolab.report.blocks import Chart, Section, caption
from primolab.report.plots import figure, ratio_axis
from primolab.report.view import RunView

TITLE = "How much money it could take"
# An account that is further from its positions no longer follows the strategy, and its Sharpe
# ratio may even rise again.
MAX_SHORTFALL = 0.25


def section(run: RunView) -> Section:
    table = run.results.capacity
    if table is None:
        why = "That is not known, as the prices have no volumes or the study turns off both "
        return Section(TITLE, [caption(why + "market impact and the cap on an order's size.")])
    traces, limits = [], []
    for name in run.leading:
        own = table[table["strategy"] == name]
        if own.empty:
            continue
        behind = own.groupby("cash")["shortfall"].mean().iloc[1:].cummax() > MAX_SHORTFALL
        if behind.any():
            own = own[own["cash"] < behind.idxmax()]
            limits.append(f"{name} at {behind.idxmax():,.0f}")
        seeds = own.groupby(["cash", "seed"], dropna=False)["sharpe"].mean().unstack()
        *edges, mean = run.lines(seeds.index.tolist(), seeds.to_numpy().T, name)
        traces += [*edges, mean | {"mode": "lines+markers"}]
    said = caption(
        "The same weights are held by ever larger accounts. Each pays its own market impact, and "
        "fills an order that is too large for the volume over several bars. No strategy adapts "
        "to its size.",
        f"Each line ends before the size at which over {MAX_SHORTFALL:.0%} of the positions would "
        f"go unfilled for lack of volume: {' and '.join(limits)}." * bool(limits),
        run.averaged,
    )
    sizes = {
        "type": "log",
        "dtick": 1,
        "exponentformat": "B",
        "minexponent": 3,
        "title": {"text": "Starting cash"},
    }
    return Section(
        TITLE, [said, Chart("capacity", figure(traces, 300, xaxis=sizes, yaxis=ratio_axis()))]
    )
