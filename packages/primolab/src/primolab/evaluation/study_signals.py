"""A study's inputs in the form that the signal tests take."""

import numpy as np

from primolab.study.inputs import Inputs
from qtcore.arrays import Floats
from qtcore.data.panel import Panel
from qtcore.data.scores import arrange_scores, with_news
from qtcore.evaluation.signal.late_rows import FirstBarEdge, bear_only_dates, first_bar_edges
from qtcore.evaluation.signal.returns import Returns


def returns_of(panel: Panel) -> Returns:
    return Returns(panel.candles, panel.clock.fill, np.ones(panel.listed.shape, bool), panel.first)


def scores_of(inputs: Inputs, panel: Panel) -> dict[str, Floats]:
    """Each feature in the rows that `panel` trades, shaped (T, N), and NaN without news."""
    if inputs.features is None:
        return {}
    news = with_news(inputs.features)
    scores, names = arrange_scores(news, panel.tickers, panel.schedule, panel.clock)
    return {name: scores[panel.first :, :, place].copy() for place, name in enumerate(names)}


def bars_per_session(panel: Panel) -> int:
    return max(round(panel.periods_per_year / panel.clock.sessions_per_year), 1)


def edges_of_dated_rows(inputs: Inputs) -> list[FirstBarEdge]:
    """The edges that may come from stamps a session too early, in all that the study has."""
    panel = inputs.panel
    zones = {panel.clock.zone, inputs.study.data.timezone or panel.clock.zone}
    if inputs.features is None or not bear_only_dates(inputs.features["available_at"], zones):
        return []
    return first_bar_edges(scores_of(inputs, panel), returns_of(panel), bars_per_session(panel))
