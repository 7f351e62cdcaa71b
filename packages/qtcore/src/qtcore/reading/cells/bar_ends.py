"""When rows of features or context became known, if each describes a bar.

Vendors stamp a bar with its start, but its close and its indicators are known only at its end.
"""

import pandas as pd

from qtcore.clock import Clock, end_of_day
from qtcore.reading.cells.times import Stamps
from qtcore.reading.names import key

_DAY, _LONG_WEEKEND = pd.Timedelta(days=1), pd.Timedelta(days=5)
# Months differ in length by this much, and so do days when the clocks change.
_TOLERANCE = 0.15
# Nights and weekends make up the other gaps between bars. Articles come at no regular interval.
_REGULAR_SHARE, _FEWEST_GAPS = 0.4, 3


def rows_known_at(stamps: Stamps, tickers: object) -> pd.DatetimeIndex:
    """As `Stamps.known_at`, but a row with an open and a close is known when its bar ends."""
    table, known = stamps.table, stamps.known_at()
    stated = key(str(stamps.column.name)) == "availableat" or table.options.bar_stamp == "end"
    if stated or not {"open", "close"} <= set(table.keys):
        return known
    length, clock = _bar_length(stamps.local, tickers), Clock(table.options.exchange)
    if length < (1 - _TOLERANCE) * _DAY:
        return known + length
    ends = known + length
    if length < 2 * _DAY and not clock.round_the_clock:
        # A daily bar that is stamped between the exchange's open and close ends on that day.
        just_before = known - pd.Timedelta(seconds=1)
        in_session = clock.in_trading_hours(known) | clock.in_trading_hours(just_before)
        days = known.tz_convert(clock.zone).tz_localize(None)
        ends = ends.where(~in_session, end_of_day(days, clock.zone))
    # A row with only a date has already been moved to the end of its first day.
    rest = length.round("D") - _DAY if length > _LONG_WEEKEND else pd.Timedelta(0)
    return ends.where(stamps.dates.isna(), known + rest)


def _bar_length(times: pd.DatetimeIndex, tickers: object) -> pd.Timedelta:
    """The usual interval between a ticker's rows, or 0 if they have none."""
    rows = pd.DataFrame({"time": times, "ticker": tickers}).drop_duplicates().sort_values("time")
    gaps = rows.groupby("ticker")["time"].diff().dropna()
    shortest = gaps.quantile(0.25, interpolation="lower")
    usual = gaps[gaps.between(shortest, (1 + _TOLERANCE) * shortest)] if len(gaps) else gaps
    regular = len(usual) >= max(_REGULAR_SHARE * len(gaps), _FEWEST_GAPS)
    return usual.max() if regular else pd.Timedelta(0)
