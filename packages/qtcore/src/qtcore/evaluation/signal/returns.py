"""The returns that scores are tested against."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from qtcore.arrays import Flags, Floats
from qtcore.clock import Fill
from qtcore.data.bars import Candles

# With fewer tickers, their mean is too much each ticker's own return to be taken away.
CROSS_SECTION = 5
VOLATILITY_HALF_LIFE = 40  # bars
VOLATILITY_WARM_UP = 10
CLIPPED_AT = 4  # standard deviations
# Beyond this, one ticker's return would move the mean of all.
LARGEST_RETURN = 0.5
PAST_BARS = (1, 5, 20)


@dataclass(frozen=True)
class Returns:
    """The returns around each decision from row `first` on. Earlier rows serve as history.

    `member` (T, N) says which tickers make up the universe. Every array that this class gives
    starts at row `first`, and is NaN where a price is missing.
    """

    candles: Candles
    fill: Fill
    member: Flags
    first: int = 0

    @cached_property
    def in_universe(self) -> Flags:
        """Where a score counts: the ticker is a member, and can be traded."""
        return (self.member & np.isfinite(self._fills))[self.first :]

    @cached_property
    def cross_sectional(self) -> bool:
        """Whether there are enough tickers to compare each with the mean of all."""
        counts = self.in_universe.sum(axis=1)
        return bool(counts.any() and np.median(counts[counts > 0]) >= CROSS_SECTION)

    def forward(self, bars: int) -> Floats:
        """The plain return from each fill to the fill so many bars later, or to its last."""
        return (shifted(self._latest_fills, -bars) / self._fills - 1)[self.first :]

    @cached_property
    def reaction(self) -> Floats:
        """The plain return from the close before each fill to that fill."""
        return self._reaction[self.first :]

    @cached_property
    def traded(self) -> Floats:
        """The plain return from each fill to the next. A last bar is held to its close."""
        return self._traded[self.first :]

    @cached_property
    def excess(self) -> Floats:
        """`traded`, less the mean."""
        return self.less_mean(self.traded.clip(-LARGEST_RETURN, LARGEST_RETURN))

    @cached_property
    def scaled(self) -> Floats:
        """`traded` less the mean, in units of each ticker's trailing volatility, and clipped."""
        return self._less_later_mean(self._scaled(self._traded)[self.first :])

    @cached_property
    def volatility(self) -> Floats:
        """The unit of `scaled`."""
        return _volatility(self._own(self._traded))[self.first :]

    @cached_property
    def scaled_reaction(self) -> Floats:
        return self._less_later_mean(self._scaled(self._reaction)[self.first :])

    @cached_property
    def past(self) -> Floats:
        """The scaled moves over the last 1, 5 and 20 closes that a decision knows, as (3, T, N)."""
        moves = self._scaled(self.candles.close / shifted(self.candles.close, 1) - 1)
        known = np.nan_to_num(shifted(moves, 1) if self.fill == "next-open" else moves)
        return np.stack([trailing_sum(known, bars)[self.first :] for bars in PAST_BARS])

    def less_mean(self, returns: Floats) -> Floats:
        """Returns less the universe's mean in their bar, or with few tickers over the period."""
        counted = np.where(self.in_universe, returns, np.nan)
        return returns - mean(counted, axis=1 if self.cross_sectional else None)

    @property
    def _fills(self) -> Floats:
        return self.candles.open if self.fill == "next-open" else self.candles.close

    @cached_property
    def _latest_fills(self) -> Floats:
        return pd.DataFrame(self._fills).ffill().to_numpy()

    @cached_property
    def _reaction(self) -> Floats:
        return self._fills / shifted(self.candles.close, 1) - 1

    @cached_property
    def _traded(self) -> Floats:
        sold = shifted(self._fills, -1)
        if self.fill == "next-open":
            sold = np.where(np.isnan(sold), self.candles.close, sold)
        return sold / self._fills - 1

    def _scaled(self, returns: Floats) -> Floats:
        own = self._own(returns)
        # Scaling and clipping move the mean a little, so it is taken away once more.
        return self._less_market((own / _volatility(own)).clip(-CLIPPED_AT, CLIPPED_AT))

    def _own(self, returns: Floats) -> Floats:
        return self._less_market(returns.clip(-LARGEST_RETURN, LARGEST_RETURN))

    def _less_market(self, returns: Floats) -> Floats:
        if not self.cross_sectional:
            return returns
        return returns - mean(np.where(self.member, returns, np.nan), axis=1)

    def _less_later_mean(self, returns: Floats) -> Floats:
        """With few tickers, take away each one's drift as the rest of the period shows it.

        The mean of the whole period holds earlier returns, and so would make any score that
        follows the price seem to predict a reversal (Hjalmarsson, 2010).
        """
        if self.cross_sectional:
            return returns
        later = np.nancumsum(returns[::-1], axis=0)[::-1]
        counts = np.cumsum(np.isfinite(returns)[::-1], axis=0)[::-1]
        return returns - later / np.maximum(counts, 1)


def _volatility(returns: Floats) -> Floats:
    sizes = pd.DataFrame(np.abs(returns))
    trailing = sizes.ewm(halflife=VOLATILITY_HALF_LIFE, min_periods=VOLATILITY_WARM_UP).mean()
    # The first bars borrow the first estimate. A scale says nothing of a return's direction.
    return trailing.where(trailing > 1e-9).shift().bfill().to_numpy() * np.sqrt(np.pi / 2)


def mean(values: Floats, axis: int | None) -> Floats:
    """The mean of the values that are not NaN, keeping the axis. It is NaN if there are none."""
    counts = np.isfinite(values).sum(axis, keepdims=True)
    return np.nansum(values, axis, keepdims=True) / np.where(counts, counts, np.nan)


def shifted(values: Floats, rows: int) -> Floats:
    """The values so many rows later, or earlier if negative, with NaN in the rows left empty."""
    moved = np.full_like(values, np.nan)
    if rows >= 0:
        moved[rows:] = values[: max(len(values) - rows, 0)]
    else:
        moved[:rows] = values[-rows:]
    return moved


def trailing_sum(values: Floats, rows: int) -> Floats:
    """The sum of each row and the `rows` - 1 before it."""
    if rows == 1:
        return values
    sums = np.cumsum(values, axis=0)
    sums[rows:] = sums[rows:] - sums[:-rows]
    return sums
