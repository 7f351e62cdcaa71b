"""Figures that set the strategies side by side."""

from itertools import cycle

import numpy as np
import pandas as pd

from primolab.evaluation.outcomes import Outcomes
from primolab.report.plots import (
    INK,
    LEAD,
    PALETTE,
    Figure,
    Timeline,
    Trace,
    band,
    figure,
    label,
    line,
    numbers,
)
from primolab.study.lineup import Role
from qtcore.arrays import Floats
from qtcore.evaluation.metrics import drawdowns, sharpe_ratio
from qtcore.execution.costs.base import BASIS_POINT

ACTION_SHARE = "share_"
COSTS_BPS = (0, 1, 2, 5, 10, 15, 20, 30, 40, 50)


class Performance:
    """With one account for each ticker, a curve is the mean over accounts."""

    def __init__(self, outcomes: Outcomes, subject: str) -> None:
        self.outcomes, self.subject = outcomes, subject
        self.timeline = Timeline(outcomes.dates)
        leading = {outcomes.benchmark: INK, subject: LEAD}
        others = [name for name in outcomes.by_strategy if name not in leading]
        self.colours = dict(zip(others, cycle(PALETTE))) | leading
        self.leading = list(dict.fromkeys(filter(None, [subject, outcomes.benchmark])))
        self.contestants = outcomes.named(Role.AGENT, Role.ENSEMBLE, Role.BASELINE)

    def equity(self, strategies: list[str]) -> Figure:
        rows, cash = self.timeline.rows, self.outcomes.study.market.cash
        traces = []
        for name in strategies:
            growth = self.outcomes.series(name, "equity").mean(axis=0)[:, rows] / cash - 1
            traces += self._seeds(self.timeline.x, growth, name)
        return figure(traces, 400, xaxis=self.timeline.axis, yaxis=_percent("Return"))

    def drawdowns(self) -> Figure:
        traces = []
        for name in self.leading:
            depths = drawdowns(self.outcomes.series(name, "returns")).mean(axis=0)
            traces += self._seeds(
                self.timeline.x, self.timeline.reduce(np.minimum, depths.T).T, name
            )
        return figure(traces, 280, xaxis=self.timeline.axis, yaxis=_percent("Below the peak"))

    def ablations(self) -> Figure:
        """Every seed's Sharpe ratio, with and without the news."""
        names = self.outcomes.named(Role.AGENT, Role.ABLATION)
        traces = []
        for name in names:
            seeds = self.outcomes.main_metrics(name)
            traces.append(
                {
                    "type": "scatter",
                    "mode": "markers",
                    "x": numbers(seeds["sharpe"]),
                    "y": [label(name)] * len(seeds),
                    "text": [f"seed {seed}" for seed in seeds["seed"]],
                    "hoverinfo": "x+text",
                    "marker": {"color": self.colours[name], "size": 11, "opacity": 0.7},
                }
            )
        return figure(
            traces,
            110 + 40 * len(names),
            xaxis={"title": {"text": "Sharpe ratio of each seed"}, "hoverformat": ".2f"},
            yaxis={"type": "category", "range": [len(names) - 0.5, -0.5]},
            showlegend=False,
            hovermode="closest",
        )

    def costs(self) -> Figure:
        paid = self.outcomes.study.market.cost_bps
        levels = sorted({*COSTS_BPS, paid, 2 * paid})
        traces = []
        for name in self.contestants:
            sharpes = np.column_stack([sharpe_at_cost(self.outcomes, name, bps) for bps in levels])
            traces += self._seeds(levels, sharpes, name)
        marker = {"type": "line", "x0": paid, "x1": paid, "yref": "paper", "y0": 0, "y1": 1}
        return figure(
            traces,
            xaxis={"title": {"text": "Fee in basis points"}, "zeroline": False},
            yaxis={"title": {"text": "Sharpe ratio"}, "hoverformat": ".2f"},
            shapes=[marker | {"line": {"color": INK, "width": 1, "dash": "dot"}}],
        )

    def learning(self, curves: pd.DataFrame, column: str, title: str) -> Figure:
        """One column of the learning curves, averaged over accounts and retrainings."""
        traces = []
        for name, own in curves.dropna(subset=column).groupby("strategy", sort=False):
            seeds = own.pivot_table(column, "steps", "seed").interpolate("index").dropna()
            if name in self.colours:
                traces += self._seeds(seeds.index.tolist(), seeds.to_numpy().T, str(name))
        return figure(
            traces,
            280,
            xaxis={"title": {"text": "Training steps"}},
            yaxis={"title": {"text": title}, "hoverformat": ".3f"},
        )

    def action_mix(self, curves: pd.DataFrame) -> Figure:
        """The share of each discrete action while the agent trained, averaged over its seeds."""
        own = curves[curves["strategy"] == self.subject]
        shares = own.filter(regex=f"^{ACTION_SHARE}").groupby(own["steps"]).mean()
        traces = [
            line(shares.index.tolist(), share.to_numpy(), name.removeprefix(ACTION_SHARE), colour)
            | {"stackgroup": "actions"}
            for (name, share), colour in zip(shares.items(), cycle([LEAD, *PALETTE]))
        ]
        steps = {"title": {"text": "Training steps"}}
        return figure(traces, 280, xaxis=steps, yaxis=_percent("Share of actions"))

    def _seeds(self, x: list, seeds: Floats, name: str) -> list[Trace]:
        """The median of `seeds` (S, points), in a band if it is the agent or an ablation."""
        colour, width = self.colours[name], 2.4 if name in self.leading else 1.2
        banded = len(seeds) > 1 and name in [self.subject, *self.outcomes.named(Role.ABLATION)]
        median = line(x, np.median(seeds, axis=0), name, colour, width=width)
        median["zorder"] = int(name in self.leading)
        return [*(band(x, seeds, name, colour) if banded else []), median]


def sharpe_at_cost(outcomes: Outcomes, strategy: str, cost_bps: float) -> Floats:
    """Each seed's Sharpe ratio, had it made the same trades at another fee."""
    study = outcomes.study
    extra = (cost_bps - study.market.cost_bps) * BASIS_POINT
    returns = outcomes.series(strategy, "returns") - extra * outcomes.series(strategy, "turnover")
    return sharpe_ratio(returns, outcomes.periods_per_year, outcomes.risk_free).mean(axis=0)


def _percent(title: str) -> dict[str, object]:
    return {"title": {"text": title}, "tickformat": ".1~%", "hoverformat": ".1%"}
