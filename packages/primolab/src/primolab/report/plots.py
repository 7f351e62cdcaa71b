"""The parts that the report's figures are made of, as the plain data that Plotly draws."""

import html
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from primolab.evaluation.outcomes import chart_rows
from qtcore.arrays import Floats, Integers

Figure = dict[str, Any]
Trace = dict[str, Any]

INK, GRID, MUTED = "#1f2933", "#e9edf1", "#9aa5b1"
LEAD, GAIN, LOSS = "#1c5fd1", "#0b7a53", "#c8372d"
PALETTE = [
    *("#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"),
    *("#7a5bc7", "#8c6d31", "#8fa31e", "#17a2b0", "#7f8c9a"),
]


@dataclass(frozen=True)
class Timeline:
    """The test period in as many stretches as a chart can show, each stamped with its last bar."""

    dates: pd.DatetimeIndex

    @property
    def rows(self) -> Integers:
        return chart_rows(len(self.dates))

    @property
    def starts(self) -> Integers:
        return np.concatenate([[0], self.rows[:-1] + 1])

    @property
    def x(self) -> list[str]:
        pattern = "%Y-%m-%d" if self.dates.tz is None else "%Y-%m-%d %H:%M"
        return self.dates[self.rows].strftime(pattern).tolist()

    @property
    def axis(self) -> dict[str, Any]:
        # On a time axis, nights would take most of the room of intraday bars.
        if self.dates.tz is not None:
            return {"type": "category", "categoryarray": self.x, "nticks": 6, "tickangle": 0}
        return {"type": "date"}

    def reduce(self, how: np.ufunc, values: Floats) -> Floats:
        """Each stretch of the first axis as one value."""
        return how.reduceat(values, self.starts)

    def stretch_of(self, dates: ArrayLike) -> Integers:
        return self.dates[self.rows].searchsorted(dates)


def label(name: object) -> str:
    """Plotly reads tags in names, so a user's text goes in escaped."""
    return html.escape(str(name), quote=False)


def numbers(values: Iterable[float]) -> list[float | None]:
    """Six digits, which is more than a chart shows, and None for a gap."""
    return [float(f"{value:.6g}") if np.isfinite(value) else None for value in values]


def line(x: list[Any], y: Floats, name: str, colour: str, **style: Any) -> Trace:
    return {
        "type": "scatter",
        "mode": "lines",
        "x": x,
        "y": numbers(y),
        "name": label(name),
        "legendgroup": label(name),
        "line": {"color": colour, "width": 1.3} | style,
    }


def band(x: list[Any], seeds: Floats, name: str, colour: str) -> list[Trace]:
    """The area between the lowest and the highest of `seeds` (S, points)."""
    edge = {"showlegend": False, "hoverinfo": "skip"}
    filled = {"fill": "tonexty", "fillcolor": f"{colour}26"}
    return [
        line(x, seeds.min(axis=0), name, colour, width=0) | edge,
        line(x, seeds.max(axis=0), name, colour, width=0) | edge | filled,
    ]


def figure(traces: list[Trace], height: int = 340, **layout: Any) -> Figure:
    """Traces in the report's style. Keywords are Plotly's layout, and axes extend the defaults."""
    axis = {"gridcolor": GRID, "zerolinecolor": MUTED, "automargin": True}
    axes = {name: axis | keys for name, keys in layout.items() if name[1:5] == "axis"}
    style = {
        "height": height,
        "margin": {"l": 60, "r": 20, "t": 30, "b": 40},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
        "showlegend": True,
        "hovermode": "x unified",
    }
    return {"data": traces, "layout": style | layout | axes}
