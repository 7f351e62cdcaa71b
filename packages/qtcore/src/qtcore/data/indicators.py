"""Indicators: functions from one ticker's candles to named columns, NaN while they warm up.

Every column is free of the price level, because adjusted prices embed later splits.
"""

from collections.abc import Callable, Mapping

import numpy as np
import talib

from qtcore.arrays import Floats
from qtcore.data.bars import Candles
from qtcore.data.chart_indicators import heikin_ashi, ichimoku, supertrend
from qtcore.errors import InputError

Indicators = Callable[[Candles], Mapping[str, Floats]]

OHLCV = ("open", "high", "low", "return", "volume")
VOLUME_BARS = 20
# A yes-or-no indicator that peeks survives each cut by an even chance, so a few are not enough.
CUTS = 64


def primo_indicators(candles: Candles) -> dict[str, Floats]:
    """The state of Botunac and others (2025), with the last return in place of the price."""
    high, low, close = candles.high, candles.low, candles.close
    return {
        "return": talib.ROCP(close, 1),
        "sma_30": talib.SMA(close, 30) / close - 1,
        "sma_60": talib.SMA(close, 60) / close - 1,
        "macd": talib.MACD(close, 12, 26, 9)[0] / close,
        **_over_close(_bollinger(close), close),
        "rsi_14": talib.RSI(close, 14),
        "cci_20": talib.CCI(high, low, close, 20),
        "dx_14": talib.DX(high, low, close, 14),
    }


def qtmrl_indicators(candles: Candles) -> dict[str, Floats]:
    """QTMRL's trend, volatility and momentum indicators."""
    high, low, close = candles.high, candles.low, candles.close
    levels = {
        **{f"sma_{bars}": talib.SMA(close, bars) for bars in (5, 20, 50)},
        **{f"ema_{bars}": talib.EMA(close, bars) for bars in (12, 26, 50)},
        **{f"heikin_ashi_{name}": line for name, line in heikin_ashi(candles).items()},
        **{f"ichimoku_{name}": line for name, line in ichimoku(candles).items()},
        **_bollinger(close),
        "supertrend": supertrend(candles),
    }
    distances = {
        "stddev_20": talib.STDDEV(close, 20),
        **{f"atr_{bars}": talib.ATR(high, low, close, bars) for bars in (10, 14)},
        **dict(zip(("macd", "macd_signal", "macd_histogram"), talib.MACD(close), strict=True)),
    }
    return {
        **_ohlcv(candles),
        **_over_close(levels, close),
        **{name: distance / close for name, distance in distances.items()},
        "supertrend_direction": np.sign(close - levels["supertrend"]),
        **_oscillators(candles),
    }


def rl4fin_indicators(candles: Candles) -> dict[str, Floats]:
    """RL4FIN's state. On-balance volume only ever adds up, so its recent change stands for it."""
    close, volume = candles.close, candles.volume
    levels = {
        "sma_20": talib.SMA(close, 20),
        "ema_20": talib.EMA(close, 20),
        "wma_20": talib.WMA(close, 20),
        **_bollinger(close),
    }
    balance = talib.MOM(talib.OBV(close, volume), VOLUME_BARS)
    return {
        **_ohlcv(candles),
        **_over_close(levels, close),
        **_oscillators(candles),
        "adx_14": talib.ADX(candles.high, candles.low, close, 14),
        "obv": balance / (talib.SUM(volume, VOLUME_BARS) + 1),
    }


def _ohlcv(candles: Candles) -> dict[str, Floats]:
    extremes = {"open": candles.open, "high": candles.high, "low": candles.low}
    usual_volume = talib.SMA(candles.volume, VOLUME_BARS)
    return {
        **_over_close(extremes, candles.close),
        "return": talib.ROCP(candles.close, 1),
        "volume": np.log((candles.volume + 1) / (usual_volume + 1)),
    }


def _oscillators(candles: Candles) -> dict[str, Floats]:
    fast, slow = talib.STOCH(candles.high, candles.low, candles.close, fastk_period=14)
    return {"rsi_14": talib.RSI(candles.close, 14), "stochastic_k": fast, "stochastic_d": slow}


def _bollinger(close: Floats) -> dict[str, Floats]:
    upper, _, lower = talib.BBANDS(close, 20, 2, 2)
    return {"bollinger_upper": upper, "bollinger_lower": lower}


def _over_close(levels: dict[str, Floats], close: Floats) -> dict[str, Floats]:
    return {name: level / close - 1 for name, level in levels.items()}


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
    for cut in np.unique(np.linspace(1, bars, CUTS, dtype=int)):
        for name, early in indicators(candles.take(slice(cut))).items():
            if len(whole[name]) != bars:
                raise InputError(f"The indicator {name!r} must give one value for each bar.")
            if not np.allclose(early, np.asarray(whole[name])[:cut], equal_nan=True):
                raise InputError(
                    f"The indicator {name!r} looks ahead: its values change when later bars are "
                    "cut off. Compute each value from its own bar and earlier ones."
                )
