"""Lay a long table of prices on the clock, one row for each bar and one column for each ticker."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from qtcore.arrays import Floats
from qtcore.clock import Clock, Day
from qtcore.data.schedule import BarPlan, plan_bars
from qtcore.errors import InputError

INTERVAL = re.compile(r"1d|1w|[1-9]\d*(min|h)")


class Candles(NamedTuple):
    """Prices and volume, shaped (T,) for one ticker or (T, N) for several."""

    open: Floats
    high: Floats
    low: Floats
    close: Floats
    volume: Floats

    def take(self, index: object) -> "Candles":
        return Candles(*(field[index] for field in self))  # type: ignore[call-overload]


@dataclass(frozen=True)
class Bars:
    """Candles, NaN where a ticker has no bar, with the schedule and clock of their `BarPlan`."""

    schedule: pd.DataFrame
    candles: Candles
    periods_per_year: float
    clock: Clock


def arrange_bars(
    prices: pd.DataFrame,
    tickers: Sequence[str],
    clock: Clock,
    *,
    interval: str | None = None,
    adjust: bool = True,
    through: Day | None = None,
) -> Bars:
    """Arrange `prices`, merged into bars of `interval` if one is given.

    The schedule of daily prices runs on to `through` if that lies beyond their last day.
    """
    prices = prices[prices["ticker"].isin(tickers)]
    if absent := set(tickers) - set(prices["ticker"].unique()):
        raise InputError(f"The prices hold nothing for {', '.join(sorted(absent))}.")
    plan = plan_bars(prices, clock, interval, through)
    rows, columns = plan.part_of_row, pd.Index(tickers).get_indexer(prices["ticker"])
    kept = rows >= 0
    factor = (prices["adj_close"] / prices["close"]).to_numpy() if adjust else 1.0
    candles = Candles(*np.full((len(Candles._fields), len(plan.bar_of_part), len(tickers)), np.nan))
    for name, grid in zip(Candles._fields, candles, strict=True):
        values = prices[name].to_numpy(float) * (1.0 if name == "volume" else factor)
        grid[rows[kept], columns[kept]] = values[kept]
    if len(plan.schedule) < len(plan.bar_of_part):
        candles = _merge(candles, plan)
    return Bars(plan.schedule, candles, plan.periods_per_year, plan.clock)


def _merge(parts: Candles, plan: BarPlan) -> Candles:
    """Join the parts of each bar."""
    ways, bars = ("first", "max", "min", "last", "sum"), plan.bar_of_part
    fields = np.stack(
        [pd.DataFrame(part).groupby(bars).agg(way) for part, way in zip(parts, ways, strict=True)]
    )
    last_close = pd.DataFrame(parts.close).groupby(bars).last(skipna=False).to_numpy()
    # Filling at an earlier part's close would trade on news from after it.
    fields[:, np.isnan(last_close if plan.clock.fill == "close" else fields[0])] = np.nan
    return Candles(*fields)
