"""Rows that bear only a date, and may hold the news of the session after it."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from qtcore.arrays import Floats
from qtcore.evaluation.signal.correlation import Estimate, Score, Target, correlate
from qtcore.evaluation.signal.returns import Returns

SUPPORTING, CLEAR, BEYOND_DOUBT = 2, 3, 4  # standard errors
LEFT_A_SESSION_LATER = 0.5
OWN_DAY_OVER_NEXT = 3


class FirstBarEdge(NamedTuple):
    """A feature's correlations with its first session and the next, and with the moves before.

    `reaction` is with the night before the first session, and `past` with the day before that.
    """

    name: str
    first: Estimate
    later: Estimate
    reaction: Estimate
    past: Estimate

    @property
    def mirrors_the_session(self) -> bool:
        """Whether the feature follows its first session as that session's own news would.

        Such news moves the night too. News of the row's own date moves that date far more than
        it moves the next.
        """
        direction = math.copysign(1, self.first.value)
        return (
            direction * self.first.t_statistic > BEYOND_DOUBT
            and direction * self.reaction.t_statistic > SUPPORTING
            and not self.past.value / self.first.value > OWN_DAY_OVER_NEXT
        )


def bear_only_dates(available_at: pd.Series, zones: set[str]) -> bool:
    """Whether most rows become known at a midnight, as those that have only a date do."""
    moments = [available_at.dt.tz_convert(zone).dt.tz_localize(None) for zone in zones]
    return any((local == local.dt.normalize()).mean() > 0.5 for local in moments)


def first_bar_edges(
    features: Mapping[str, Floats], returns: Returns, bars_per_session: int = 1
) -> list[FirstBarEdge]:
    """The features whose edge is clear in the first session and gone in the next, strongest first.

    Past returns are accounted for, since a reversal of the last move also lasts a single bar.
    """
    target = Target.of(returns.scaled, bars_per_session)
    edges = []
    for name, raw in features.items():
        score = Score.of(raw, returns.in_universe)
        first = correlate(score, target)
        if not abs(first.t_statistic) > CLEAR:
            continue
        later = correlate(score.delayed(bars_per_session), target)
        own = correlate(score.less(returns.past), target)
        if later.value / first.value < LEFT_A_SESSION_LATER and abs(own.t_statistic) > CLEAR:
            reaction = correlate(score, Target.of(returns.scaled_reaction))
            past = correlate(score, Target.of(returns.past[0]))
            edges.append(FirstBarEdge(name, first, later, reaction, past))
    return sorted(edges, key=lambda edge: -abs(edge.first.t_statistic))
