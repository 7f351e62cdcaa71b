"""Indicators: functions from one ticker's candles to named columns, NaN while they warm up.

Every column is free of the price level, because adjusted prices embed later splits.
"""

from collections.abc import Callable, Mapping

import numpy as np
import talib

from qtcore.arrays import Floats
from qtcore.bars import Candles
from qtcore.errors import InputError

Indicators = Callable[[Candles], Mapping[str, Floats]]


def primo_indicators(candles: Candles) -> dict[str, Floats]:
    """The state of Botunac and others (2025), with the last return in place of the price."""
    high, low, close = candles.high, candles.low, candles.close
    upper_band, _, lower_band = talib.BBANDS(close, 20, 2, 2)
    return {
        "return": talib.ROCP(close, 1),
        "sma_30": talib.SMA(close, 30) / close - 1,
        "sma_60": talib.SMA(close, 60) / close - 1,
        "macd": talib.MACD(close, 12, 26, 9)[0] / close,
        "bollinger_upper": upper_band / close - 1,
        "bollinger_lower": lower_band / close - 1,
        "rsi_14": talib.RSI(close, 14),
        "cci_20": talib.CCI(high, low, close, 20),
        "dx_14": talib.DX(high, low, close, 14),
    }


def with_own(standard: Indicators, own: Indicators | None) -> Indicators:
    """The standard set and a script's own, which is refused if it is seen to look ahead."""
    if own is None:
        return standard

    def both(candles: Candles) -> dict[str, Floats]:
        refuse_look_ahead(own, candles)
        return {**standard(candles), **own(candles)}

    return both


def refuse_look_ahead(indicators: Indicators, candles: Candles) -> None:
    """Check that cutting off later bars changes no earlier value."""
    whole = indicators(candles)
    bars = len(candles.close)
    for cut in {max(1, bars * quarter // 4) for quarter in (1, 2, 3)}:
        for name, early in indicators(candles.take(slice(cut))).items():
            if len(whole[name]) != bars:
                raise InputError(f"The indicator {name!r} must give one value for each bar.")
            if not np.allclose(early, np.asarray(whole[name])[:cut], equal_nan=True):
                raise InputError(
                    f"The indicator {name!r} looks ahead: its values change when later bars are "
                    "cut off. Compute each value from its own bar and earlier ones."
                )
