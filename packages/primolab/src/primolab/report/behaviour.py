"""Figures of what one seed of one strategy did, ticker by ticker."""

from itertools import cycle

import numpy as np
import pandas as pd

from primolab.evaluation.outcomes import Outcome, Outcomes
from primolab.report.plots import (
    GAIN,
    INK,
    LEAD,
    LOSS,
    MUTED,
    PALETTE,
    Figure,
    Timeline,
    Trace,
    figure,
    label,
    line,
    numbers,
)
from qtcore.arrays import Floats
from qtcore.data.panel import Panel

MAX_TICKERS = 20
MAX_FEATURES = 12
# More holdings than this are easier to read as a map than as layers.
MAX_LAYERS = 5
DIVERGING = [[0, LOSS], [0.5, "#ffffff"], [1, LEAD]]


class Behaviour:
    """The seed in the middle by Sharpe ratio, so that the pictures are typical and not the best."""

    def __init__(self, outcomes: Outcomes, test: Panel, strategy: str) -> None:
        self.test, self.timeline = test, Timeline(outcomes.dates)
        sharpes = outcomes.main_metrics(strategy)["sharpe"].to_numpy()
        middle = int(np.argsort(sharpes)[(len(sharpes) - 1) // 2])
        runs = [seeds[middle] for seeds in outcomes.by_strategy[strategy].values()]
        self.strategy, self.seed = strategy, runs[0].seed
        self.weights = _weights(runs)
        self.pooled = len(runs) == 1

        trades = outcomes.trades
        chosen = trades["strategy"] == strategy
        self.trades = trades[chosen if self.seed is None else chosen & trades["seed"].eq(self.seed)]
        # The tickers with the largest positions, in the study's order.
        largest = np.argsort(-np.abs(self.weights).mean(axis=0), kind="stable")[:MAX_TICKERS]
        self.shown = sorted(largest.tolist())

    @property
    def tickers(self) -> list[str]:
        return [self.test.tickers[column] for column in self.shown]

    def positions(self) -> Figure:
        x, weights = self.timeline.x, self.weights[:, self.shown]
        axis = {"title": {"text": "Share of the account"}, "tickformat": ".0%"}
        if self.pooled and len(self.shown) <= MAX_LAYERS:
            stacked = {"stackgroup": "held"} if (weights >= 0).all() else {}
            traces = [
                line(x, held, ticker, colour, shape="hv", width=0.8 if stacked else 1.5) | stacked
                for held, ticker, colour in zip(weights.T, self.tickers, cycle([LEAD, *PALETTE]))
            ]
            return figure(traces, 280, xaxis=self.timeline.axis, yaxis=axis)
        limit = float(np.abs(weights).max()) or 1.0
        shorts = (weights < 0).any()
        scale = {"zmin": -limit} if shorts else {"zmin": 0, "colorscale": [[0, "#fff"], [1, LEAD]]}
        colours = {"zmax": limit, "colorbar": {"tickformat": ".2~%", "thickness": 12}} | scale
        return figure(
            [_map(x, self.tickers, weights) | {"zhoverformat": ".1%"} | colours],
            100 + 20 * max(len(self.shown), 4),
            xaxis=self.timeline.axis,
            yaxis={"type": "category", "autorange": "reversed", "dtick": 1},
            showlegend=False,
            hovermode="closest",
        )

    def trades_on_price(self, column: int) -> Figure:
        trades = self.trades[self.trades["ticker"] == self.test.tickers[column]]
        volume = np.nan_to_num(self.test.candles.volume[self.test.first :, column])
        bars = {
            "type": "bar",
            "x": self.timeline.x,
            "y": numbers(self.timeline.reduce(np.add, volume)),
            "name": "volume",
            "yaxis": "y2",
            "marker": {"color": MUTED, "line": {"width": 0}},
            "showlegend": False,
        }
        largest = float(trades["shares"].abs().max()) if len(trades) else 1.0
        buys = self._markers(trades[trades["shares"] > 0], "bought", GAIN, "triangle-up", largest)
        sales = self._markers(trades[trades["shares"] < 0], "sold", LOSS, "triangle-down", largest)
        return figure(
            [self._price(column), buys, sales, bars],
            400,
            xaxis=self.timeline.axis | {"anchor": "y2"},
            yaxis={"title": {"text": "Price"}, "domain": [0.25, 1]},
            yaxis2={"title": {"text": "Volume"}, "domain": [0, 0.19], "nticks": 3},
        )

    def news_on_price(self, column: int) -> Figure:
        """The features in rows under the price, each scaled to its largest value."""
        names = self.test.news_names[:MAX_FEATURES]
        news = self.test.news[self.test.first :, column, : len(names)].astype(np.float64)
        with_news = self.timeline.reduce(np.add, news.any(axis=1, keepdims=True).astype(float))
        means = self.timeline.reduce(np.add, news) / np.maximum(with_news, 1)
        largest = np.abs(means).max(axis=0)
        scaled = np.divide(means, largest, out=np.zeros_like(means), where=largest > 0)
        rows = _map(self.timeline.x, names, scaled) | {
            "yaxis": "y2",
            "zmin": -1,
            "zmax": 1,
            "showscale": False,
            "text": [numbers(feature.round(2)) for feature in means.T],
            "hoverinfo": "x+y+text",
        }
        height = 260 + 20 * len(names)
        split = 20 * len(names) / (height - 70)
        return figure(
            [self._price(column), rows],
            height,
            xaxis=self.timeline.axis | {"anchor": "y2"},
            yaxis={"title": {"text": "Price"}, "domain": [split + 0.04, 1]},
            yaxis2={"type": "category", "domain": [0, split], "autorange": "reversed", "dtick": 1},
            hovermode="closest",
        )

    def _price(self, column: int) -> Trace:
        close = pd.Series(self.test.candles.close[self.test.first :, column])
        latest = close.ffill(limit_area="inside").to_numpy()[self.timeline.rows]
        return line(self.timeline.x, latest, self.test.tickers[column], INK)

    def _markers(
        self, trades: pd.DataFrame, name: str, colour: str, symbol: str, largest: float
    ) -> Trace:
        """One marker for each stretch, at the mean price of its fills."""
        x, shares = self.timeline.x, trades["shares"].abs().to_numpy()
        stretches = self.timeline.stretch_of(trades["date"])
        total = np.bincount(stretches, shares, len(x))
        value = np.bincount(stretches, shares * trades["price"].to_numpy(), len(x))
        used = np.flatnonzero(total)
        sizes = 4 + 7 * np.sqrt(total[used] / max(largest, total.max()))
        return {
            "type": "scatter",
            "mode": "markers",
            "x": [x[stretch] for stretch in used],
            "y": numbers(value[used] / total[used]),
            "text": [f"{count:,.0f} shares" for count in total[used]],
            "name": name,
            "marker": {
                "color": colour,
                "symbol": symbol,
                "size": numbers(sizes.round(1)),
                "line": {"width": 0},
            },
        }


def _weights(runs: list[Outcome]) -> Floats:
    return np.hstack([run.weights for run in runs]).astype(np.float64)


def _map(x: list[str], names: list[str], values: Floats) -> Trace:
    return {
        "type": "heatmap",
        "x": x,
        "y": [label(name) for name in names],
        "z": [numbers(row.round(4)) for row in values.T],
        "colorscale": DIVERGING,
        "hoverinfo": "x+y+z",
    }
