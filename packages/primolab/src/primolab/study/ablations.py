"""The panel as an ablation is shown it."""

from dataclasses import replace
from typing import Literal, get_args

import numpy as np

from qtcore.data.indicators import OHLCV
from qtcore.data.panel import Panel

Part = Literal["train", "validation", "test"]


def ablate(panel: Panel, ablation: str | None, seed: int, parts: dict[Part, range]) -> Panel:
    """Take away what `ablation` names. Blanked columns keep the network's shape.

    News is shuffled within the rows of each of `parts`, so training sees no later news.
    """
    match ablation:
        case "no-news":
            return replace(panel, news=np.zeros_like(panel.news))
        case "shuffled-news":
            return _shuffled(panel, seed, parts)
        case "ohlcv-only":
            # Multiplying keeps the NaNs, so the agent waits out the same warm-up.
            indicators = panel.indicators * np.isin(panel.indicator_names, OHLCV)
            return replace(panel, indicators=indicators, news=np.zeros_like(panel.news))
    return panel


def _shuffled(panel: Panel, seed: int, parts: dict[Part, range]) -> Panel:
    news, eligible = panel.news.copy(), panel.eligible
    for part, period in parts.items():
        random = np.random.default_rng([seed, get_args(Part).index(part)])
        for ticker in range(len(panel.tickers)):
            rows = period.start + np.flatnonzero(eligible[period.start : period.stop, ticker])
            news[rows, ticker] = news[random.permutation(rows), ticker]
    return replace(panel, news=news)
