"""The indicators that TA-Lib lacks, in prices. Each value uses its own bar and earlier ones."""

import numpy as np
import pandas as pd
import talib

from qtcore.arrays import Floats
from qtcore.compiling import kernel
from qtcore.data.bars import Candles


def heikin_ashi(candles: Candles) -> dict[str, Floats]:
    """Smoothed candles, each of which opens halfway along the body of the one before."""
    close = (candles.open + candles.high + candles.low + candles.close) / 4
    first_open = (candles.open[:1] + candles.close[:1]) / 2
    earlier = pd.Series(np.concatenate([first_open, close[:-1]]))
    open_ = earlier.ewm(alpha=0.5, adjust=False).mean().to_numpy()
    return {
        "open": open_,
        "high": np.max([candles.high, open_, close], axis=0),
        "low": np.min([candles.low, open_, close], axis=0),
        "close": close,
    }


def ichimoku(
    candles: Candles, short: int = 9, medium: int = 26, long: int = 52
) -> dict[str, Floats]:
    """The lines as a chart shows them at each bar, so the spans date from `medium` bars before.

    The lagging span is left out, because at any bar it shows a later close.
    """
    conversion, base, slow = (
        talib.MIDPRICE(candles.high, candles.low, bars) for bars in (short, medium, long)
    )
    return {
        "conversion": conversion,
        "base": base,
        "span_a": pd.Series((conversion + base) / 2).shift(medium).to_numpy(),
        "span_b": pd.Series(slow).shift(medium).to_numpy(),
    }


def supertrend(candles: Candles, bars: int = 10, width: float = 3) -> Floats:
    """A trailing stop, `width` average true ranges below a rising trend or above a falling one."""
    middle = (candles.high + candles.low) / 2
    reach = width * talib.ATR(candles.high, candles.low, candles.close, bars)
    return _trailing_stop(middle - reach, middle + reach, candles.close)


@kernel
def _trailing_stop(lower: Floats, upper: Floats, close: Floats) -> Floats:
    stop = np.full(len(close), np.nan)
    floor, ceiling, rising = -np.inf, np.inf, False
    for bar in range(1, len(close)):
        if np.isnan(lower[bar]):
            continue
        # A band only tightens, until a close has broken through it.
        floor = max(floor, lower[bar]) if close[bar - 1] >= floor else lower[bar]
        ceiling = min(ceiling, upper[bar]) if close[bar - 1] <= ceiling else upper[bar]
        rising = close[bar] >= floor if rising else close[bar] > ceiling
        stop[bar] = floor if rising else ceiling
    return stop
