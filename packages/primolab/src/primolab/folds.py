"""Which rows an agent trains on, is validated on, and trades."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from primolab.inputs import Inputs
from qtcore.panel import Panel


class Fold(NamedTuple):
    train: range
    validation: range | None
    test: range

    @property
    def known(self) -> int:
        """How many rows training and validation can see."""
        return (self.validation or self.train).stop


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
    """The panel with its news blanked, or with whole days of it shuffled.

    Days move only within one ticker's listed rows of one period, so training sees no later news.
    """
    if ablation is None:
        return panel
    if ablation == "no-news":
        return replace(panel, news=np.zeros_like(panel.news))
    news = panel.news.copy()
    for number, period in enumerate(fold):
        random = np.random.default_rng([seed, number])
        if period is None or period.stop > len(panel):
            continue
        for ticker in range(len(panel.tickers)):
            rows = period.start + np.flatnonzero(panel.listed[period.start : period.stop, ticker])
            news[rows, ticker] = news[random.permutation(rows), ticker]
    return replace(panel, news=news)
