"""The Sharpe ratio as the account grows."""

from primolab.report.blocks import Chart, Section, caption
from primolab.report.plots import figure, ratio_axis
from primolab.report.view import RunView

TITLE = "How much money it could take"


def section(run: RunView) -> Section:
    table = run.results.capacity
    if table is None:
        why = "That is not known, as the prices have no volumes or the study turns off both "
        return Section(TITLE, [caption(why + "market impact and the cap on an order's size.")])
    traces = []
    for name in run.leading:
        own = table[table["strategy"] == name]
        if len(own):
            seeds = own.groupby(["cash", "seed"], dropna=False)["sharpe"].mean().unstack()
            *edges, mean = run.lines(seeds.index.tolist(), seeds.to_numpy().T, name)
            exposures = own.groupby("cash")["exposure"].mean()
            held = {"text": [f"exposure {share:.0%}" for share in exposures]}
            traces += [*edges, mean | held | {"mode": "lines+markers"}]
    said = caption(
        "The same positions, held by larger accounts. Each pays its own market impact, and spreads "
        "an order that is too large for the volume over the next bars. One that cannot keep up "
        "trades less or stays in cash, which can lift its Sharpe ratio again, so see its exposure "
        "under the pointer. No strategy adapts to its size.",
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
