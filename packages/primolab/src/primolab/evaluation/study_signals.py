"""A study's inputs in the form that the signal tests take."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from primolab.study.inputs import Inputs
from qtcore.arrays import Floats
from qtcore.data.bars import Bars
from qtcore.data.panel import Panel
from qtcore.data.scores import arrange_scores, without_placeholders
from qtcore.evaluation.signal.late_rows import FirstBarEdge, bear_only_dates, first_bar_edges
from qtcore.evaluation.signal.returns import Returns


def returns_of(panel: Panel) -> Returns:
    return Returns(panel.candles, panel.clock.fill, panel.member, panel.first)


def scores_of(feeds: Iterable[pd.DataFrame], panel: Panel) -> dict[str, Floats]:
    """Each feature in the rows that `panel` trades, shaped (T, N), and NaN without news."""
    by_name: dict[str, Floats] = {}
    for feed in map(without_placeholders, feeds):
        scores, names = arrange_scores(feed, panel.tickers, panel.schedule, panel.clock)
        by_name |= dict(zip(names, np.moveaxis(scores[panel.first :], 2, 0).copy(), strict=True))
    return by_name


def bars_per_session(bars: Bars | Panel) -> int:
    return max(round(bars.periods_per_year / bars.clock.sessions_per_year), 1)


def edges_of_dated_rows(inputs: Inputs) -> list[FirstBarEdge]:
    """The edges that may come from stamps a session too early, in all that the study has."""
    panel = inputs.panel
    zones = {panel.clock.zone, inputs.study.data.timezone or panel.clock.zone}
    dated = [feed for feed in inputs.tables.feeds if bear_only_dates(feed["available_at"], zones)]
    if not dated:
        return []
    return first_bar_edges(scores_of(dated, panel), returns_of(panel), bars_per_session(panel))
