"""Lay a long table of prices on the clock, one row for each bar and one column for each ticker."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from qtcore.arrays import Flags, Floats
from qtcore.clock import Clock, Day
from qtcore.data.adjustment import adjusted, adjustment
from qtcore.data.schedule import BarPlan, plan_bars
from qtcore.errors import InputError


class Candles(NamedTuple):
    """Prices and volume, shaped (T,) for one ticker or (T, N) for several.

    A value is NaN where a ticker has no bar. Prices are adjusted for splits and dividends unless
    `adjust` is off.

    Attributes
    ----------
    open
        The first price of each bar.
    high
        The highest price of each bar.
    low
        The lowest price of each bar.
    close
        The last price of each bar.
    volume
        The number of shares traded in each bar.
    """

    open: Floats
    high: Floats
    low: Floats
    close: Floats
    volume: Floats

    def take(self, index: object) -> "Candles":
        """Index all five arrays in the same way.

        Parameters
        ----------
        index
            Any NumPy index, such as a slice of rows.

        Returns
        -------
        Candles
            The selected values.
        """
        return Candles(*(field[index] for field in self))  # type: ignore[call-overload]


@dataclass(frozen=True)
class Bars:
    """Candles, NaN where a ticker has no bar, with the schedule and clock of their `BarPlan`."""

    schedule: pd.DataFrame
    candles: Candles
    periods_per_year: float
    clock: Clock
    adjustment: Floats  # (T, N) the real shares in an adjusted one, at each bar's end
    first_adjustment: Floats  # (N,) the same at the first bar, whose shares the volume counts


def arrange_bars(
    prices: pd.DataFrame,
    tickers: Sequence[str],
    clock: Clock,
    *,
    interval: str | None = None,
    adjust: bool = True,
    real_shares: bool = True,
    through: Day | None = None,
) -> Bars:
    """Arrange `prices`, merged into bars of `interval` if one is given.

    The schedule of daily prices runs on to `through` if that lies beyond their last day.
    Without `real_shares`, an adjusted share counts as a real one, volume stays as it is, and halted
    parts are merged like any other.
    """
    codes, names = pd.factorize(prices["ticker"], use_na_sentinel=False)
    if absent := set(tickers) - set(names):
        raise InputError(f"The prices hold nothing for {', '.join(sorted(absent))}.")
    columns = pd.Index(tickers).get_indexer(names)[codes]
    prices, columns = prices[columns >= 0], columns[columns >= 0]
    plan = plan_bars(prices, clock, interval, through)
    # For each cell, its row in `prices`, or else -1.
    sources, kept = np.full((len(plan.bar_of_part), len(tickers)), -1), plan.part_of_row >= 0
    sources[plan.part_of_row[kept], columns[kept]] = np.flatnonzero(kept)
    table = adjusted(prices) if adjust else prices

    def grid(values: pd.Series) -> Floats:
        return np.append(values.to_numpy(float), np.nan).take(sources)

    candles = Candles(*(grid(table[name]) for name in Candles._fields))
    factors = np.ones(candles.close.shape)
    if adjust and real_shares:
        factors = pd.DataFrame(grid(adjustment(prices))).ffill().bfill().to_numpy()
        # Counted in the shares of each ticker's first bar, which no later split can change.
        candles = candles._replace(volume=candles.volume * (factors[0] / factors))
    first_factors = factors[0]
    if len(plan.schedule) < len(plan.bar_of_part):
        if real_shares:  # a merged bar must not open or close at a halted part's price
            halted = halts(candles)
            candles = Candles(*(np.where(halted, np.nan, field) for field in candles))
        candles = _merge(candles, plan)
        factors = pd.DataFrame(factors).groupby(plan.bar_of_part).last().to_numpy()
    return Bars(plan.schedule, candles, plan.periods_per_year, plan.clock, factors, first_factors)


def halts(candles: Candles) -> Flags:
    """Flat bars without volume, in a series that has had volume. An index may never have any."""
    flat = (candles.high == candles.low) & (candles.volume == 0)
    return flat & np.logical_or.accumulate(candles.volume > 0)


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
