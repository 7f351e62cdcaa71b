"""Lay a long table of prices on the clock, one row for each bar and one column for each ticker."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from qtcore.arrays import Floats
from qtcore.clock import FIRST_YEAR, Clock, Day
from qtcore.errors import InputError

WEEKS_PER_YEAR = 52
DAYS_OR_LONGER = ("1d", "1w")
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
    """Candles, NaN where a ticker has no bar, and the schedule that they follow.

    The schedule has each bar's `date` (its last session, or its start within a day), the
    `first_session` and `session` that it starts and ends in, and
    `decided_at`, the moment of the decision that trades in it.
    """

    schedule: pd.DataFrame
    candles: Candles
    periods_per_year: float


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
    if "timestamp" in prices:
        stamps = pd.DatetimeIndex(prices["timestamp"]).tz_convert(clock.zone)
        schedule = _intraday_schedule(stamps.unique().sort_values(), clock)
        if interval in DAYS_OR_LONGER:  # a day must not open, or be decided, before the bell
            after_bell = schedule["date"] >= clock.opens(schedule["session"])
            schedule = schedule[after_bell].reset_index(drop=True)
    elif interval not in (None, *DAYS_OR_LONGER):
        raise InputError(f"Bars of {interval} cannot be made from daily prices.")
    else:
        stamps = pd.DatetimeIndex(prices["date"])
        schedule = _daily_schedule(stamps.unique().sort_values(), clock, interval, through)

    rows = pd.DatetimeIndex(schedule["date"]).get_indexer(stamps)
    columns = pd.Index(tickers).get_indexer(prices["ticker"])
    kept = rows >= 0
    factor = (prices["adj_close"] / prices["close"]).to_numpy() if adjust else 1.0
    candles = Candles(*np.full((len(Candles._fields), len(schedule), len(tickers)), np.nan))
    for name, grid in zip(Candles._fields, candles, strict=True):
        values = prices[name].to_numpy(float) * (1.0 if name == "volume" else factor)
        grid[rows[kept], columns[kept]] = values[kept]

    schedule["first_session"] = schedule["session"]
    if interval is not None:
        schedule, candles = _merge(schedule, candles, interval, clock)
    if interval == "1w":
        return Bars(schedule, candles, WEEKS_PER_YEAR)
    bars_per_session = schedule["session"].value_counts().median()
    return Bars(schedule, candles, clock.sessions_per_year * float(bars_per_session))


def _daily_schedule(
    days: pd.DatetimeIndex, clock: Clock, interval: str | None, through: Day | None
) -> pd.DataFrame:
    days = days[days.year >= FIRST_YEAR]
    if days.empty:
        raise InputError(f"The prices end before {FIRST_YEAR}, where the calendar starts.")
    # A weekly bar is often stamped with its first day, which would show that week in advance.
    if len(days) > 4 and days.diff().median() >= pd.Timedelta(days=5):
        raise InputError(
            "The prices are weekly or coarser. Give daily prices, and for weekly bars set "
            'interval = "1w" under [market].'
        )
    last = max(days[-1], pd.Timestamp(through or days[-1]))
    if interval == "1w":
        last += pd.Timedelta(days=6 - last.weekday())
    sessions = clock.sessions(days[0], last)
    if len(strays := days.difference(sessions)):
        raise InputError(
            f"The prices have bars on {len(strays)} day(s) when {clock.exchange} was closed, the "
            f"first on {strays[0]:%Y-%m-%d}. Remove them, or set exchange under [market]."
        )
    decided_at = clock.decision_times(sessions)
    return pd.DataFrame({"date": sessions, "session": sessions, "decided_at": decided_at})


def _intraday_schedule(starts: pd.DatetimeIndex, clock: Clock) -> pd.DataFrame:
    length = _bar_length(pd.Series(starts))
    starts = starts[starts.tz_localize(None).normalize().isin(clock.sessions())]
    sessions = starts.tz_localize(None).normalize()
    regular = (starts < clock.closes(sessions)) & (starts + length > clock.opens(sessions))
    if not regular.any():
        raise InputError(f"No bar lies in the hours of {clock.exchange}. Check the time zone.")
    decided_at = (starts + length if clock.fill == "close" else starts).tz_convert("UTC")
    schedule = {"date": starts, "session": sessions, "decided_at": decided_at.as_unit("ns")}
    return pd.DataFrame(schedule)[regular].reset_index(drop=True)


def _bar_length(starts: pd.Series) -> pd.Timedelta:
    if len(starts) < 2:
        raise InputError("The prices hold a single bar. At least two are needed.")
    return starts.diff().mode().iloc[0]


def _merge(
    schedule: pd.DataFrame, candles: Candles, interval: str, clock: Clock
) -> tuple[pd.DataFrame, Candles]:
    """Join neighbouring bars. A joined bar is known only once its last part is."""
    sessions = schedule["session"]
    if interval in DAYS_OR_LONGER:
        keys = [sessions if interval == "1d" else sessions.dt.to_period("W")]
        date = ("session", "last")
    else:
        length, given = pd.Timedelta(interval), _bar_length(schedule["date"])
        if length % given:
            raise InputError(f"Bars of {interval} cannot be made from the prices' bars of {given}.")
        first_bar = schedule["date"].groupby(sessions).transform("first")
        keys = [sessions, (schedule["date"] - first_bar) // length]
        date = ("date", "first")
    merged = schedule.groupby(keys).agg(
        date=date,
        session=("session", "last"),
        first_session=("session", "first"),
        decided_at=("decided_at", "last" if clock.fill == "close" else "first"),
    )
    ways = ("first", "max", "min", "last", "sum")
    fields = np.stack(
        [pd.DataFrame(part).groupby(keys).agg(way) for part, way in zip(candles, ways, strict=True)]
    )
    last_close = pd.DataFrame(candles.close).groupby(keys).last(skipna=False).to_numpy()
    # Filling at an earlier part's close would trade on news from after it.
    fields[:, np.isnan(last_close if clock.fill == "close" else fields[0])] = np.nan
    return merged.reset_index(drop=True), Candles(*fields)
