"""Which rows an agent trains on, is validated on, and trades."""

from dataclasses import replace
from datetime import date
from typing import NamedTuple

import numpy as np

from primolab.study.inputs import Inputs
from qtcore.data.indicators import OHLCV
from qtcore.data.panel import Panel


class Fold(NamedTuple):
    train: range
    validation: range | None
    test: range

    @property
    def known(self) -> int:
        """How many rows training and validation can see."""
        return (self.validation or self.train).stop

    def last_session(self, panel: Panel) -> date:
        """The last that training and validation can see."""
        return panel.schedule["session"].iloc[self.known - 1].date()


def make_folds(inputs: Inputs) -> list[Fold]:
    """The study's periods as one fold, or as one for each retraining of a walk-forward."""
    walk = inputs.study.walk_forward
    rows = {name: inputs.panel.rows(*days) for name, days in inputs.study.data.periods.items()}
    train, validation, test = rows["train"], rows.get("validation"), rows["test"]
    every = walk.every if walk else len(test)
    rolling = walk is not None and walk.window == "rolling"
    return [
        Fold(
            train=range(train.start + shift * rolling, train.stop + shift),
            validation=validation and range(validation.start + shift, validation.stop + shift),
            test=test[shift : shift + every],
        )
        for shift in range(0, len(test), every)
    ]


def ablated(panel: Panel, ablation: str | None, fold: Fold, seed: int) -> Panel:
    """The panel as an ablation is shown it. Blanked columns keep the network's shape."""
    match ablation:
        case "no-news":
            return replace(panel, news=np.zeros_like(panel.news))
        case "shuffled-news":
            return _shuffled(panel, fold, seed)
        case "ohlcv-only":
            # Multiplying keeps the NaNs, so the agent waits out the same warm-up.
            indicators = panel.indicators * np.isin(panel.indicator_names, OHLCV)
            return replace(panel, indicators=indicators, news=np.zeros_like(panel.news))
    return panel


def _shuffled(panel: Panel, fold: Fold, seed: int) -> Panel:
    """Whole days move within one ticker and one period, so training sees no later news."""
    news = panel.news.copy()
    for number, period in enumerate(fold):
        random = np.random.default_rng([seed, number])
        if period is None or period.stop > len(panel):
            continue
        for ticker in range(len(panel.tickers)):
            rows = period.start + np.flatnonzero(panel.listed[period.start : period.stop, ticker])
            news[rows, ticker] = news[random.permutation(rows), ticker]
    return replace(panel, news=news)
