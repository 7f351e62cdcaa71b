"""Find prices that no market printed, that a split has bent, or that are missing.

The audit and live decisions share these checks. Each judges a bar by itself and by earlier bars,
never by later ones, so a fault is found on the day on which it appears.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from qtcore.arrays import Flags, Floats
from qtcore.clock import Clock
from qtcore.data.adjustment import adjusted

REMEDIES = {
    "impossible bars": "Correct the rows, or check that all four prices are adjusted alike.",
    "unadjusted split": "A back-test would take a split, a payout or a bad price for a real move. "
    "Give adjusted prices, or an adj_close column with adjust = true.",
    "bad price": "Trading does not explain such a move. Correct the rows.",
    "gap in the prices": "Indicators would join the two ends as neighbours. Add the missing bars.",
}

# An auction can print a little outside the range of continuous trading.
OUTSIDE_RANGE = 1.02
LONGEST_GAP = 20  # sessions
USUAL_OVER = 20  # sessions

# Sizes of a move, as the higher price over the lower. They lie just under 5:4, 2:1 and 4:1.
SMALL_JUMP, LARGE_JUMP, EXTREME_JUMP = 1.22, 1.85, 3.7
SMALL_SPLITS = np.array([5 / 4, 4 / 3, 3 / 2, 5 / 3, 7 / 4])
SPLIT_TOLERANCE = 0.03
# Multiples of the usual volume.
RAISED_VOLUME, HEAVY_VOLUME, TAKEOVER_VOLUME = 2.0, 3.0, 10.0
# A day's range, as the logarithm of its high over its low, is wide above the first of these. Above
# the second it is wide if it is also several times the usual one.
WIDE_RANGE, NARROW_RANGE, TIMES_USUAL_RANGE = 0.15, 0.05, 2.5
# A volatile stock moves by this many of its usual ranges without any news.
ORDINARY_RANGES = 4


@dataclass(frozen=True)
class Fault:
    """One case of a failed check. The message names the ticker and the day, where there are any."""

    check: str
    message: str
    ticker: str | None = None
    day: date | None = None


def find_price_faults(
    prices: pd.DataFrame, clock: Clock, *, adjust: bool = True, last_sessions: int | None = None
) -> list[Fault]:
    """Check daily or intraday prices.

    Parameters
    ----------
    prices
        A table as `read_prices` gives it. Its `split` and `dividend` are used if it has them.
    clock
        The exchange whose sessions the prices should fill.
    adjust
        Whether the prices will be scaled to `adj_close` before use.
    last_sessions
        Report only the faults in each ticker's last so many days with a bar.

    Returns
    -------
    The faults, by day and ticker. `REMEDIES` has the advice for each `check`.
    """
    if prices.empty:
        return []
    bars = _by_ticker(prices, clock, adjust)
    days = bars if "date" in prices else _daily(bars)
    sessions = clock.sessions().searchsorted(days["date"])
    days = days.assign(missing=np.diff(sessions, prepend=0) - 1, before=_close_before(days))
    faults = [*_outside_range(bars), *_gaps(days), *_overnight_jumps(days), *_bad_closes(days)]
    if "timestamp" in prices:
        faults += _bad_intraday_bars(bars)
    if last_sessions is not None:
        starts = days.groupby("ticker").tail(last_sessions).groupby("ticker")["date"].first()
        faults = [fault for fault in faults if pd.Timestamp(fault.day) >= starts[fault.ticker]]
    return sorted(faults, key=lambda fault: (fault.day, fault.ticker))


def _by_ticker(prices: pd.DataFrame, clock: Clock, adjust: bool) -> pd.DataFrame:
    """The bars as they will be traded, with each ticker's together and in order."""
    times = prices["date"] if "date" in prices else prices["timestamp"]
    bars = (adjusted(prices) if adjust else prices).astype({"ticker": "category"})
    if "timestamp" in prices:
        bars["date"] = times.dt.tz_convert(clock.zone).dt.tz_localize(None).dt.normalize()
    for name in ("split", "dividend"):
        bars[name] = bars.get(name, np.nan)
    order = np.lexsort((pd.DatetimeIndex(times).asi8, bars["ticker"].cat.codes))
    return bars.take(order).reset_index(drop=True)


def _daily(bars: pd.DataFrame) -> pd.DataFrame:
    ways = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
    ways |= {"split": "first", "dividend": "first"}
    return bars.groupby(["ticker", "date"], as_index=False).agg(ways)


def _close_before(bars: pd.DataFrame) -> pd.Series:
    return bars["close"].shift().where(bars["ticker"].cat.codes.diff() == 0)


def _fault(check: str, bar: pd.Series, what: str) -> Fault:
    day = bar["date"].date()
    return Fault(check, f"{bar['ticker']} {what} on {day}", bar["ticker"], day)


def _size(ratio: pd.Series) -> Floats:
    return np.maximum(ratio, 1 / ratio).to_numpy()


def _outside_range(bars: pd.DataFrame) -> Iterator[Fault]:
    top, bottom = bars["high"] * OUTSIDE_RANGE, bars["low"] / OUTSIDE_RANGE
    inside = bars["open"].between(bottom, top) & bars["close"].between(bottom, top)
    for _, bar in bars[~inside].drop_duplicates(["ticker", "date"]).iterrows():
        yield _fault("impossible bars", bar, "opens or closes outside its low and high")


def _gaps(days: pd.DataFrame) -> Iterator[Fault]:
    for _, day in days[days["before"].notna() & (days["missing"] > LONGEST_GAP)].iterrows():
        yield _fault("gap in the prices", day, f"lacks the {day.missing:,} sessions before its bar")


def _overnight_jumps(days: pd.DataFrame) -> Iterator[Fault]:
    gap = days["open"] / days["before"]
    # The file's own splits, where the open lies nearer to the unadjusted price than to the other.
    stated = _size(gap * days["split"].where(days["split"] > 0)) ** 2 < _size(gap)
    stated &= (np.abs(days["split"] - 1) > SPLIT_TOLERANCE).to_numpy()
    for row, day in _with_usual_trading(days, stated | (_size(gap) > SMALL_JUMP)):
        opens = f"opens {gap[row] - 1:+.0%} from its last close"
        if stated[row]:
            yield _fault("unadjusted split", day, f"{opens} with its split of {day.split:.4g} to 1")
        elif day.dividend > abs(day.before - day.open) / 2:
            yield _fault("unadjusted split", day, f"{opens} with its dividend")
        elif not _is_real_jump(day, gap[row]):
            # A file that lists its splits has said that there was none.
            yield _fault("unadjusted split" if np.isnan(day.split) else "bad price", day, opens)


def _is_real_jump(day: pd.Series, gap: float) -> bool:
    """Whether the day traded as a day of big news does. A split leaves trading as it was."""
    size, day_range = max(gap, 1 / gap), np.log(day.high / day.low)
    # A split changes either the number of shares traded or their value, but not both.
    activity = day.times_usual_volume * min(gap, 1)
    no_volume = np.isnan(activity)
    wide = day_range > WIDE_RANGE or day_range > max(
        NARROW_RANGE, TIMES_USUAL_RANGE * day.usual_range, np.log(size) / 6
    )
    if size > EXTREME_JUMP:
        return gap < 1 and activity > HEAVY_VOLUME
    if size > LARGE_JUMP:
        # Reverse splits befall troubled stocks, which often trade wildly on the day.
        heavy = activity > (HEAVY_VOLUME if gap < 1 else TAKEOVER_VOLUME)
        return heavy or (
            wide and (gap < 1 if no_volume else day.times_usual_volume > RAISED_VOLUME)
        )
    if wide or day.missing > 1 or not np.isnan(day.split):
        return True
    if np.log(size) < ORDINARY_RANGES * day.usual_range:
        return True
    if no_volume:
        return np.abs(size / SMALL_SPLITS - 1).min() > SPLIT_TOLERANCE
    return activity > RAISED_VOLUME


def _bad_closes(days: pd.DataFrame) -> Iterator[Fault]:
    """Closes far from their open and from the close before. Others show as a jump overnight."""
    move = days["close"] / days["open"]
    far = (_size(move) > LARGE_JUMP) & ~(_size(days["close"] / days["before"]) < SMALL_JUMP)
    for row, day in _with_usual_trading(days, far):
        if move[row] > EXTREME_JUMP or 1 / move[row] > EXTREME_JUMP:
            real = move[row] < 1 and day.times_usual_volume * move[row] > HEAVY_VOLUME
        else:
            real = not day.times_usual_volume < RAISED_VOLUME
        if not real:
            yield _fault("bad price", day, f"closes {move[row] - 1:+.0%} from its open")


def _bad_intraday_bars(bars: pd.DataFrame) -> Iterator[Fault]:
    """Bars inside a day, which its open and close do not show."""
    before = _close_before(bars).where(bars["date"] == bars["date"].shift())
    far = np.fmax(_size(bars["open"] / before), _size(bars["close"] / before)) > EXTREME_JUMP
    for _, bar in bars[far].drop_duplicates(["ticker", "date"]).iterrows():
        yield _fault("bad price", bar, "has a bar far from the one before")


def _with_usual_trading(days: pd.DataFrame, chosen: Flags) -> Iterator[tuple[int, pd.Series]]:
    """The chosen rows, each with its `usual_range` and `times_usual_volume`, NaN if unknown."""
    tickers, volume = days["ticker"].cat.codes.to_numpy(), days["volume"].to_numpy(float)
    high, low = days["high"].to_numpy(), days["low"].to_numpy()
    rows = np.flatnonzero(chosen)
    usual_range, usual_volume = np.full((2, len(rows)), np.nan)
    for place, row in enumerate(rows):
        earlier = slice(max(row - USUAL_OVER, tickers.searchsorted(tickers[row])), row)
        if earlier.start < row:
            usual_range[place] = np.median(np.log(high[earlier] / low[earlier]))
        if volume[row] > 0 and len(traded := volume[earlier][volume[earlier] > 0]):
            usual_volume[place] = np.median(traded)
    described = days.take(rows).assign(
        usual_range=usual_range, times_usual_volume=volume[rows] / usual_volume
    )
    return described.iterrows()
