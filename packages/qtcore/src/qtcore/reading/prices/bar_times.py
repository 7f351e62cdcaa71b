"""When a bar took place: the session of a daily bar, and the start of a shorter one."""

import numpy as np
import pandas as pd

from qtcore.arrays import Floats
from qtcore.clock import Clock
from qtcore.reading.cells.times import NEW_YORK, Stamps
from qtcore.reading.names import key
from qtcore.reading.options import option

# Daily bars are a day apart, less an early close or a change of the clocks.
_SHORTEST_DAY = np.timedelta64(20, "h")
_FRIDAY, _SATURDAY, _SUNDAY = 4, 5, 6
# Currencies and futures begin their day at 17:00 or 18:00 in New York.
_EVENING_HOUR = 17
# The first bar of trading has far more than five times the volume of the bar before the bell.
_QUIET = 0.2


def bar_times(stamps: Stamps, tickers: pd.Series, volume: Floats) -> tuple[str, pd.DatetimeIndex]:
    """The `date` of bars of a day or longer, or the `timestamp` at which shorter ones start."""
    if stamps.all_midnight:
        return "date", stamps.local
    if not _is_intraday(stamps, tickers):
        return "date", _sessions(stamps)
    options = stamps.table.options
    codes, moments = pd.factorize(stamps.moments(), sort=True)
    if len(moments) < 2 or options.bar_stamp == "start":
        return "timestamp", moments[codes]
    clock, length = Clock(options.exchange), moments.to_series().diff().mode().iloc[0]
    activity = np.bincount(codes, volume.clip(0) if volume.any() else None).astype(float)
    if options.bar_stamp == "end" or _stamped_at_end(moments, activity, length, clock):
        moments = _starts(moments, length, clock)
    return "timestamp", moments[codes]


def _is_intraday(stamps: Stamps, tickers: pd.Series) -> bool:
    codes, _ = pd.factorize(tickers)
    times = stamps.local.to_numpy()
    order = np.lexsort((times, codes))
    gaps = np.diff(times[order])[np.diff(codes[order]) == 0]
    gaps = gaps[gaps > np.timedelta64(0)]
    if len(gaps):
        return bool(gaps.min() < _SHORTEST_DAY)
    if key(str(stamps.column.name)) == "date":
        return False
    if stamps.offset.hasnans:
        return True
    # Polygon has a file for each day, whose bars bear its midnight or its close.
    clock, moments = Clock(stamps.table.options.exchange), stamps.moments()
    at_close = moments.isin(clock.closes(clock.sessions())).all()
    return not (at_close or moments.tz_convert(clock.zone).is_normalized)


def _sessions(stamps: Stamps) -> pd.DatetimeIndex:
    """The dates of daily bars that bear a time: midnight somewhere, the open, or the close."""
    options, zoned = stamps.table.options, not stamps.offset.isna().all()
    local = evening = stamps.local
    if zoned:
        moments = stamps.moments(~stamps.timeless)
        local, at_exchange, evening = (
            moments.tz_convert(zone).tz_localize(None).where(~stamps.timeless, stamps.local)
            for zone in (options.timezone or options.exchange_zone, options.exchange_zone, NEW_YORK)
        )
        for dates in (local, at_exchange):
            if dates.is_normalized:
                return dates
    weekdays = set(evening.day_of_week)
    opens_next_day = (evening.hour >= _EVENING_HOUR).all() and not weekdays & {_FRIDAY, _SATURDAY}
    if opens_next_day and (zoned or _SUNDAY in weekdays):
        return evening.normalize() + pd.Timedelta(days=1)
    if zoned and options.timezone is None:
        # Midnight in Tokyo is the day before in UTC, so the date depends on the market's zone.
        bells = Clock(options.exchange).stretches()
        if (moments.isin(bells.left) | moments.isin(bells.right)).mean() <= 0.5:
            cause = (
                "is a daily bar whose date depends on the market's zone. "
                f"Name it, as in {option('timezone', 'Asia/Tokyo')}."
            )
            stamps.table.refuse(stamps.column, local != local.normalize(), cause)
    return local.normalize()


def _stamped_at_end(
    moments: pd.DatetimeIndex, activity: Floats, length: pd.Timedelta, clock: Clock
) -> bool:
    """Whether bars bear the closing bell, while the opening bell has none or only a quiet one."""
    if clock.round_the_clock:
        return False

    def activity_up_to(times: pd.DatetimeIndex) -> Floats:
        total = np.append(0, np.cumsum(activity))
        after, through = (moments.searchsorted(edge, "right") for edge in (times - length, times))
        return total[through] - total[after]

    stretches = clock.stretches()
    stretches = stretches[activity_up_to(stretches.left + length) > 0]
    quiet = activity_up_to(stretches.left) < _QUIET * activity_up_to(stretches.left + length)
    closed = moments.searchsorted(stretches.right + length) > moments.searchsorted(stretches.right)
    # Shanghai's opening auction bears the morning's bell, so there only the afternoons tell.
    return bool((quiet & closed).sum() > 0.4 * len(stretches))


def _starts(ends: pd.DatetimeIndex, length: pd.Timedelta, clock: Clock) -> pd.DatetimeIndex:
    """A bar starts one length before its end, but not before the last bar or bell."""
    bells = clock.stretches().left
    # In a file with extended hours, the bar around the bell does hold trades from before it.
    has_extended_hours = clock.in_trading_hours(ends - pd.Timedelta(seconds=1)).mean() < 0.9
    edges = (ends if has_extended_hours else ends.union(bells)).insert(0, pd.NaT)
    previous = edges[edges[1:].searchsorted(ends)]
    return previous.where(previous > ends - length, ends - length)
