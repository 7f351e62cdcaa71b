"""The prices and the universe that features are graded on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from primogpt.grading.scope import Scope, clock_of, period_of
from qtcore.arrays import Floats
from qtcore.clock import Clock
from qtcore.data.bars import Bars, arrange_bars
from qtcore.data.scores import arrange_scores
from qtcore.data.universe import membership
from qtcore.errors import InputError
from qtcore.evaluation.signal.profiles import BARS_AFTER, BARS_BEFORE
from qtcore.evaluation.signal.returns import Returns
from qtcore.reading import ScreenedPrices, Source, read_universe, screen_prices
from qtcore.reading.sources import source_name


@dataclass(frozen=True)
class Sample:
    """Bars up to the period's end. The period starts at row `returns.first`.

    `unpriced` names the tickers with features, or the members, that have no prices.
    """

    tickers: list[str]
    unpriced: list[str]
    prices: ScreenedPrices
    bars: Bars
    returns: Returns

    @property
    def sessions(self) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(self.bars.schedule["session"].iloc[self.returns.first :])

    def scores(self, features: pd.DataFrame) -> dict[str, Floats]:
        """Each feature over the period, shaped (T, N), and NaN where no row arrives."""
        scores, names = arrange_scores(features, self.tickers, self.bars.schedule, self.bars.clock)
        by_feature = np.ascontiguousarray(np.moveaxis(scores[self.returns.first :], 2, 0))
        return dict(zip(names, by_feature, strict=True))


def read_sample(prices: Source, features: Sequence[pd.DataFrame], scope: Scope) -> Sample:
    """Read the prices of the universe's members, or without one of the tickers with features."""
    (start, end), clock, name = period_of(scope), clock_of(scope), source_name(prices)
    wanted = {ticker for table in features for ticker in table["ticker"].unique()}
    spells = None if (universe := scope.get("universe")) is None else read_universe(universe)
    if spells is not None and scope.get("tickers") is None:
        wanted |= set(spells["ticker"])
    rows, faults = _read(prices, sorted(wanted), scope)
    start, end = _narrowed(start, end, features, clock)
    # No later price may reach a horizon, or grading a training period would show the test's.
    days = rows["date"] if "date" in rows else rows["timestamp"].dt.tz_convert(clock.zone)
    rows = rows[days.dt.tz_localize(None) < end + pd.Timedelta(days=1)]
    tickers = sorted(wanted.intersection(rows["ticker"].unique()))
    if not tickers:
        raise InputError(
            f"{name} has no prices in that period for the tickers of the features, such as "
            f"{min(wanted)}. Check their spelling, or widen --start and --end."
        )
    rows, faults = (table[table["ticker"].isin(tickers)] for table in (rows, faults))
    bars = arrange_bars(rows, tickers, clock)
    sessions = bars.schedule["session"]
    first = int(sessions.searchsorted(start))
    if first == len(sessions):
        raise InputError(
            f"{name} has no prices after {sessions.iloc[-1]:%Y-%m-%d} in that period, which is "
            "before the features start. Add prices, or widen --start and --end."
        )
    unpriced = sorted(wanted.difference(tickers))
    if spells is None:
        member = np.ones(bars.candles.close.shape, bool)
    else:
        member = membership(spells, sessions, tickers)
        once = membership(spells, sessions.iloc[first:], unpriced).any(axis=0)
        unpriced = list(pd.Index(unpriced)[once])
    returns = Returns(bars.candles, clock.fill, member, first)
    return Sample(tickers, unpriced, ScreenedPrices(rows, faults), bars, returns)


def _narrowed(
    start: pd.Timestamp | None,
    end: pd.Timestamp | None,
    features: Sequence[pd.DataFrame],
    clock: Clock,
) -> tuple[pd.Timestamp, pd.Timestamp]:
    """The part of the period that lies around the features' rows."""
    moments = pd.concat([table["available_at"].iloc[[0, -1]] for table in features])
    days = moments.dt.tz_convert(clock.zone).dt.tz_localize(None).dt.normalize()
    first, last = clock.shift(days.min(), -BARS_BEFORE), clock.shift(days.max(), BARS_AFTER + 2)
    return max(first, start or first), min(last, end or last)


def _read(prices: Source, wanted: list[str], scope: Scope) -> ScreenedPrices:
    options = {"timezone": scope.get("timezone"), "exchange": clock_of(scope).exchange}
    if scope.get("universe") is None or scope.get("tickers") is not None:
        try:
            return screen_prices(prices, adjust=True, tickers=wanted, **options)
        except InputError:
            # A ticker without prices is left out, unless the user has named it.
            if scope.get("tickers") is not None:
                raise
    return screen_prices(prices, adjust=True, **options)
