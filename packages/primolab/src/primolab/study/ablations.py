"""The panel as an ablation is shown it."""

from dataclasses import replace
from typing import Literal, get_args

import numpy as np

from qtcore.arrays import Floats
from qtcore.data.indicators import OHLCV
from qtcore.data.panel import Panel
from qtcore.data.timing import Timing

Part = Literal["train", "validation", "test"]


def ablate(
    panel: Panel, ablation: str | None, seed: int, timing: Timing, parts: dict[Part, range]
) -> Panel:
    """Take away what `ablation` names. Blanked columns keep the network's shape.

    Under the conventions of 0.1.0, news is permuted within the rows of each of `parts`.
    """
    match ablation:
        case "no-news":
            return replace(panel, news=np.zeros_like(panel.news))
        case "shuffled-news" if timing.conventions:
            return replace(panel, news=_permuted_news(panel, seed, parts))
        case "shuffled-news":
            return replace(panel, news=_earlier_news(panel, seed))
        case "ohlcv-only":
            # Multiplying keeps the NaNs, so the agent waits out the same warm-up.
            indicators = panel.indicators * np.isin(panel.indicator_names, OHLCV)
            return replace(panel, indicators=indicators, news=np.zeros_like(panel.news))
    return panel


def _earlier_news(panel: Panel, seed: int) -> Floats:
    """Give each ticker, on each bar, its own news of an earlier bar that is drawn at random.

    A permutation would bring later news forward. Scores follow prices, so the mean of a ticker's
    permuted scores would tell how it was to fare over the period.
    """
    feed_has_begun = np.logical_or.accumulate(panel.news.any(axis=(1, 2)))
    usable = panel.eligible & feed_has_begun[:, None]
    earlier = usable.cumsum(axis=0) - usable
    places = (np.random.default_rng(seed).random(usable.shape) * earlier).astype(int)
    rows = np.take_along_axis(np.argsort(~usable, axis=0, kind="stable"), places, axis=0)
    news = panel.news[rows, np.arange(len(panel.tickers))]
    news[~usable | (earlier == 0)] = 0
    return news


def _permuted_news(panel: Panel, seed: int, parts: dict[Part, range]) -> Floats:
    news, eligible = panel.news.copy(), panel.eligible
    for part, period in parts.items():
        random = np.random.default_rng([seed, get_args(Part).index(part)])
        for ticker in range(len(panel.tickers)):
            rows = period.start + np.flatnonzero(eligible[period.start : period.stop, ticker])
            news[rows, ticker] = news[random.permutation(rows), ticker]
    return news
