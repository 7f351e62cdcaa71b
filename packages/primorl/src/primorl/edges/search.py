"""The search for an edge: which inputs predict returns, and how sure that is."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from primorl.edges.averaging import Posterior, average_models, unit_columns
from primorl.edges.candidates import Portfolios, Term, first_terms, further_terms, make_prior
from primorl.edges.evidence import clearly_best
from primorl.edges.inputs import Input, Reader, Scope
from qtcore.arrays import Floats

# The odds of one more input, which is the model's regularisation. The first is the usual one.
CONTINUATIONS = (0.6, 0.1, 0.95)
MIN_INCLUSION, LIKELY = 0.01, 0.25
MAX_INPUTS = 24
SAME = 0.99  # a correlation
MAIN = 0.2  # of the largest weight


class Edge(NamedTuple):
    """The inputs that may matter, likeliest first, and the linear forecast from them."""

    inputs: list[Input]
    weights: Floats  # the expected return of the next bar in volatilities, for each unit
    log_odds: float  # the Bayes factor of some edge against none

    def main_inputs(self) -> list[Input]:
        """Those that carry the forecast. A learner that weighs afresh would overrate the rest."""
        sizes = abs(self.weights)
        return [self.inputs[place] for place in np.flatnonzero(sizes >= MAIN * sizes.max())]


def find_edge(
    reader: Reader, scopes: Sequence[Scope], later: Reader, min_log_odds: float
) -> Edge | None:
    """Search the period of `reader`, and give None unless the evidence reaches `min_log_odds`.

    The regularisation is picked on the period of `later`, from fits on the rows before it.
    """
    portfolios, columns = Portfolios(reader, scopes), reader.fit_columns()
    terms = first_terms(columns)
    inputs, table = portfolios.of_terms(terms)
    if not inputs:
        return None
    first = average_models(table, make_prior(inputs), CONTINUATIONS[0])
    if first.log_odds < min_log_odds:
        return None

    shares: dict[Term, float] = defaultdict(float)
    for one, inclusion in zip(inputs, first.inclusion, strict=True):
        shares[one.columns] += inclusion
    known = set(terms)
    grown = further_terms([term for term, share in shares.items() if share > LIKELY], columns)
    more, more_table = portfolios.of_terms(term for term in grown if term not in known)
    # The cube of a score of -1, 0 or 1 is that score again, and the plain name is to stand.
    new = np.abs(unit_columns(more_table).T @ unit_columns(table)).max(axis=1) < SAME
    inputs += compress(more, new)
    table = np.hstack([table, more_table[:, new]])

    prior, checks = make_prior(inputs), Portfolios(later, scopes)
    before = reader.panel.schedule["decided_at"].iloc[portfolios.rows]
    early = table[(before < later.panel.schedule["decided_at"].iloc[later.panel.first]).to_numpy()]
    fits = [average_models(early, prior, continuation) for continuation in CONTINUATIONS]
    gains = np.array([_gains(fit, inputs, checks) for fit in fits])
    posterior = average_models(table, prior, CONTINUATIONS[clearly_best(gains - gains**2 / 2)])

    kept = _kept(posterior)
    scaled = reader.standardised([inputs[place] for place in kept])
    weights = posterior.weights[kept] * [one.deviation for one in scaled]
    return Edge(scaled, weights, first.log_odds)


def _kept(posterior: Posterior) -> list[int]:
    likeliest = np.argsort(-posterior.inclusion, kind="stable")[:MAX_INPUTS]
    return list(likeliest[: max(np.count_nonzero(posterior.inclusion >= MIN_INCLUSION), 1)])


def _gains(posterior: Posterior, inputs: Sequence[Input], checks: Portfolios) -> Floats:
    gains = np.zeros(len(checks.rows))
    for place in _kept(posterior):
        gains += posterior.weights[place] * checks.of_input(inputs[place])
    return gains
