"""Restraint: a learner leaves the benchmark only on evidence, which later data must bear out."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from primorl.edges.evidence import CLEARLY, clearly_best
from primorl.edges.inputs import Reader
from primorl.edges.search import Edge, find_edge
from primorl.portfolio.plan import Plan, benchmark_pace
from primorl.portfolio.rule import TINY, Mandate
from primorl.portfolio.sample import Sample
from qtcore.arrays import Floats
from qtcore.data.panel import Panel
from qtcore.execution.terms import Terms

LATER_SHARE = 0.25  # of the training period, which stands in for a validation period
MIN_LOG_ODDS = 0.0  # an edge must be likelier than none, which noise passes once or twice in 100
MIN_ALPHA = 1.0  # standard errors, in the training period after costs

NO_EVIDENCE = "no input predicted returns in training"
NO_GAIN = "the edge did not pay for its costs in training"
FADED = "the edge was gone in the holdout period"


class Periods(NamedTuple):
    """The `whole` training period, the `early` one to fit on, and the `later` one to choose on."""

    whole: Reader
    early: Reader
    later: Reader
    terms: Terms
    restraint: bool
    choosing: bool  # whether the later period lies beyond the early one

    @classmethod
    def of(cls, panel: Panel, validation: Panel | None, terms: Terms, restraint: bool) -> Self:
        whole = Reader(panel := panel.warmed_up())
        if validation is not None:
            return cls(whole, whole, Reader(validation), terms, restraint, True)
        rows = range(panel.first, len(panel))
        cut = -round(LATER_SHARE * len(rows))
        if not cut:
            return cls(whole, whole, whole, terms, restraint, False)
        later = Reader(panel.period(rows[cut:]))
        early = Reader(panel.period(rows[:cut])) if restraint else whole
        return cls(whole, early, later, terms, restraint, restraint)

    @property
    def mandate(self) -> Mandate:
        return Mandate.of(self.terms, len(self.whole.panel.tickers))

    def find_edge(self) -> Edge | None:
        scopes = self.mandate.scopes(len(self.whole.panel.tickers))
        return find_edge(
            self.whole, scopes, self.later, MIN_LOG_ODDS if self.restraint else -np.inf
        )

    def benchmark_plan(self, reason: str = NO_EVIDENCE) -> Plan:
        return Plan(mandate=self.mandate, restrained=reason)

    def checked(self, plan: Plan, view: Callable[[Floats], Floats] | None = None) -> Plan:
        """The plan, restrained unless it beats the benchmark after costs."""
        if not self.restraint:
            return plan
        gains = []
        for reader in (self.whole, self.later):
            views = reader.read(plan.inputs)
            ledger = Sample.of(view(views) if view else views, reader, self.terms).ledger
            paces = plan.paced(), benchmark_pace(plan.mandate, len(plan.paced().tilt))
            gains.append(beyond(*(ledger.run(one).returns for one in paces)))
        return plan.model_copy(update={"restrained": objection(*gains)})


def beyond(returns: Floats, benchmark: Floats) -> Floats:
    """The returns less the part that holding some of the benchmark would have earned."""
    moves = benchmark - benchmark.mean()
    return returns - benchmark * (moves @ returns) / (moves @ moves + TINY**2)


def objection(training: Floats, later: Floats) -> str | None:
    """Why not to trade, given the gains over the benchmark in training and in the later period.

    A short later period often loses by chance, so it must also fall clearly short of training.
    """
    deviation = training.std()
    if training.mean() <= MIN_ALPHA * deviation / np.sqrt(len(training)):
        return NO_GAIN
    if later.mean() < min(0, training.mean() - CLEARLY * deviation / np.sqrt(len(later))):
        return FADED
    return None


def when_to_stop(returns: Sequence[Floats], restraint: bool) -> int:
    """The checkpoint whose later `returns` have the best Sharpe ratio.

    With restraint it is the last, unless an earlier one is clearly better.
    """
    table = np.array(returns)[::-1]
    scores = table / (table.std(axis=1, keepdims=True) + TINY)
    best = clearly_best(scores) if restraint else int(scores.mean(axis=1).argmax())
    return len(table) - 1 - best
