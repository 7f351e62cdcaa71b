"""Downloads that overlap, joined so that the newer one wins."""

import numpy as np
import pandas as pd

_OHLC = ["open", "high", "low", "close"]
# Re-adjusting moves a bar's four prices alike, but for their rounding. A correction does not.
_ALIKE = 2e-3
_BARS_COMPARED = 5


def prefer_newer(rows: pd.DataFrame, time: str) -> pd.DataFrame:
    """The rows that no newer download replaces. The index's first level numbers the downloads.

    For each ticker, the newer download is the one that reaches further, or else the later one.
    """
    overlapping = rows["ticker"].isin(rows.loc[rows.duplicated([time, "ticker"]), "ticker"])
    kept = [rows[~overlapping]]
    for _, own in rows[overlapping].groupby("ticker"):
        downloads = [download for _, download in own.groupby(level=0)]
        *earlier, newer = sorted(downloads, key=lambda download: download[time].max())
        for older in reversed(earlier):
            left = older[~older[time].isin(newer[time])]
            if "adj_close" in rows:
                left = _readjusted(left, _ratios(older, newer, time))
            newer = pd.concat([left, newer])
        kept.append(newer)
    return pd.concat(kept)


def _ratios(older: pd.DataFrame, newer: pd.DataFrame, time: str) -> pd.Series:
    """By how much the vendor has scaled each column since the older download."""
    fields = [*_OHLC, "adj_close", "volume"]
    old, new = (bars.groupby(time)[fields].first() for bars in (older, newer))
    ratios = new.where(new > 0) / old.where(old > 0)
    ratios = ratios.dropna(subset=[*_OHLC, "adj_close"]).iloc[:_BARS_COMPARED]
    if ratios.empty:
        return pd.Series(1.0, fields)
    alike = np.ptp(np.log(ratios[_OHLC].to_numpy()), axis=1) < _ALIKE
    # If the only bar in common was unfinished, its open at least was final.
    bar = ratios.iloc[alike.argmax()]
    scale = bar["open"]
    volume = bar["volume"] if alike.any() else 1 / scale
    is_split = abs(np.log(scale)) > 0.05 and abs(np.log(volume * scale)) < abs(np.log(volume))
    scales = dict.fromkeys([*_OHLC, "dividend"], scale)
    adjusted = scale * bar["adj_close"] / bar["close"]
    return pd.Series(scales | {"adj_close": adjusted, "volume": volume if is_split else 1.0})


def _readjusted(bars: pd.DataFrame, ratios: pd.Series) -> pd.DataFrame:
    """Old bars on the new scale. Without this, a later split would be a crash at the seam."""
    return bars.assign(**{name: bars[name] * ratios[name] for name in ratios.index if name in bars})
