"""The parts that the report's figures are made of, as the plain data that Plotly draws."""

import html
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from qtcore.arrays import Floats, Integers

Figure = dict[str, Any]
Trace = dict[str, Any]

INK, GRID, MUTED = "#1f2933", "#e9edf1", "#9aa5b1"
LEAD, GAIN, LOSS = "#1c5fd1", "#0b7a53", "#c8372d"
PALETTE = [
    *("#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"),
    *("#7a5bc7", "#8c6d31", "#8fa31e", "#17a2b0", "#7f8c9a"),
]
DIVERGING = [[0, LOSS], [0.5, "#ffffff"], [1, LEAD]]
# Intraday bars beyond so many are merged. Daily and weekly bars never are.
MAX_POINTS = 3_000
# Left to itself, Plotly marks the hours on an axis that spans less time, though bars are daily.
HOURLY_TICKS_BELOW = pd.Timedelta(days=10)
# Stands for the timeline's labels, which a page holds only once.
TIMELINE = "timeline"


@dataclass(frozen=True)
class Timeline:
    """The points of a chart over time. Each is a bar, or a stretch of intraday bars."""

    dates: pd.DatetimeIndex

    @cached_property
    def intraday(self) -> bool:
        return not self.dates.is_normalized or self.dates.tz is not None

    @cached_property
    def starts(self) -> Integers:
        bars = len(self.dates)
        return np.arange(0, bars, math.ceil(bars / MAX_POINTS) if self.intraday else 1)

    @cached_property
    def rows(self) -> Integers:
        """The last bar of each point."""
        return np.append(self.starts[1:], len(self.dates)) - 1

    @property
    def merged(self) -> bool:
        return len(self.starts) < len(self.dates)

    @cached_property
    def labels(self) -> list[str]:
        pattern = "%Y-%m-%d %H:%M" if self.intraday else "%Y-%m-%d"
        first, last = (self.dates[bars].strftime(pattern) for bars in (self.starts, self.rows))
        return (first + "<br>to " + last if self.merged else last).tolist()

    @property
    def axis(self) -> dict[str, Any]:
        # On a time axis, nights would take most of the room of intraday bars.
        if self.intraday:
            return {"type": "category", "categoryarray": TIMELINE, "nticks": 4, "tickangle": 0}
        few_days = self.dates[-1] - self.dates[0] < HOURLY_TICKS_BELOW
        ticks = {"dtick": pd.Timedelta(days=1) / pd.Timedelta(milliseconds=1)} if few_days else {}
        return {"type": "date", "hoverformat": "%Y-%m-%d"} | ticks

    def how_merged(self, value: str = "the value at its end") -> str:
        """A sentence for the caption of a chart, if its bars are merged."""
        said = f"Each point spans {self.rows[0] + 1:,} bars, as its label says, and shows {value}."
        return said if self.merged else ""

    def reduce(self, how: np.ufunc, values: Floats) -> Floats:
        """Each point's bars, along the first axis, as one value."""
        return how.reduceat(values, self.starts)

    def point_of(self, dates: ArrayLike) -> Integers:
        return self.dates[self.rows].searchsorted(dates)

    def figure(self, traces: list[Trace], height: int, **layout: Any) -> Figure:
        """A figure that zooms along time alone, and whose values then rescale."""
        fixed = {
            name: keys | {"fixedrange": True}
            for name, keys in layout.items()
            if name.startswith("yaxis")
        }
        along = {"xaxis": self.axis | layout.get("xaxis", {}), "meta": TIMELINE}
        return figure(traces, height, **layout | fixed | along)


def label(name: object) -> str:
    """Plotly reads tags in names, so a user's text goes in escaped."""
    return html.escape(str(name), quote=False)


def numbers(values: Iterable[float]) -> list[float | None]:
    """Six digits, which is more than a chart shows, and None for a gap."""
    return [(float(f"{value:.6g}") or 0) if math.isfinite(value) else None for value in values]


def line(x: list[Any] | str, y: Floats, name: str, colour: str, **style: Any) -> Trace:
    return {
        "type": "scatter",
        "mode": "lines",
        "x": x,
        "y": numbers(y),
        "name": label(name),
        "legendgroup": label(name),
        "line": {"color": colour, "width": 1.3} | style,
    }


def band(x: list[Any] | str, seeds: Floats, name: str, colour: str) -> list[Trace]:
    """The area between the lowest and the highest of `seeds` (S, points)."""
    edge = {"showlegend": False, "hoverinfo": "skip"}
    filled = {"fill": "tonexty", "fillcolor": f"{colour}26"}
    return [
        line(x, seeds.min(axis=0), name, colour, width=0) | edge,
        line(x, seeds.max(axis=0), name, colour, width=0) | edge | filled,
    ]


def bars(x: list[Any], y: Floats, name: str, colour: str) -> Trace:
    marker = {"color": colour}
    return {"type": "bar", "x": x, "y": numbers(y), "name": label(name), "marker": marker}


def heatmap(x: list[Any] | str, names: Iterable[object], rows: Floats) -> Trace:
    """A map in which zero is white, and the largest size is full blue or full red."""
    limit = float(np.nanmax(np.abs(rows), initial=0)) or 1.0
    return {
        "type": "heatmap",
        "x": x,
        "y": [label(name) for name in names],
        "z": [numbers(row) for row in rows],
        "zmin": -limit,
        "zmax": limit,
        "colorscale": DIVERGING,
        "showscale": False,
        "hoverinfo": "x+y+z",
        "hoverongaps": False,
    }


def dotted_line(x: object) -> dict[str, Any]:
    """A vertical mark, for a layout's `shapes`."""
    ends = {"x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1}
    return {"type": "line", "line": {"color": MUTED, "width": 1, "dash": "dot"}} | ends


def percent_axis(title: str) -> dict[str, Any]:
    return {"title": {"text": title}, "tickformat": ",.1~%", "hoverformat": ",.2%"}


def ratio_axis(title: str = "Sharpe ratio") -> dict[str, Any]:
    return {"title": {"text": title}, "hoverformat": ".2f"}


def figure(traces: list[Trace], height: int = 340, **layout: Any) -> Figure:
    """Traces in the report's style. Keywords are Plotly's layout, and axes extend the defaults."""
    axis = {"gridcolor": GRID, "zerolinecolor": MUTED, "automargin": True}
    axes = {name: axis | keys for name, keys in layout.items() if name[1:5] == "axis"}
    style = {
        "height": height,
        "margin": {"l": 50, "r": 10, "t": 30, "b": 40},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
        "showlegend": True,
        "hovermode": "x unified",
        "hoverlabel": {"namelength": -1},
    }
    return {"data": traces, "layout": style | layout | axes}
