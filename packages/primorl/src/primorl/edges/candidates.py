"""The inputs that are tried, how likely each is beforehand, and the portfolio that it makes."""

from collections.abc import Callable, Iterable, Sequence
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd

from primorl.edges.inputs import RETURN, Column, Input, Reader, Scope
from primorl.edges.risk import fading_mean, outcomes
from qtcore.arrays import Floats

Term = tuple[Column, ...]

HALF_LIVES = (0, 2, 5, 12, 30, 75)  # bars
MAX_PAIRS = 1_000  # beyond which only the columns that are chosen get partners
OUTLIER = 3  # standard deviations, at which a return stops counting for more

# Each family's share of the prior. A simple input needs less evidence than a contrived one.
FAMILIES = {
    ("news",): 0.42,
    ("indicator",): 0.2,
    ("news", "news"): 0.15,
    ("context", "news"): 0.08,
    ("context",): 0.04,
    ("context", "indicator"): 0.03,
    ("indicator", "news"): 0.03,
}
OTHER_FAMILY = 0.015
SCOPES: dict[Scope, float] = {"own": 3, "relative": 3, "market": 1}
WITHOUT_MEMORY = 2  # times as likely as any one half-life
TONE = 4  # times as likely as any one of the scores in it


def first_terms(columns: Sequence[Column]) -> list[Term]:
    """Each column, and each pair of them. The amount of news is constant where there are scores."""
    factors = [column for column in columns if column.kind != "coverage"]
    pairs: list[Term] = [
        (one, other)
        for one, other in combinations_with_replacement(factors, 2)
        if one.name != other.name or not (one.switch or other.switch)
    ]
    if len(pairs) > MAX_PAIRS:
        pairs = [pair for pair in pairs if all(column.kind != "indicator" for column in pair)]
    return [(column,) for column in columns] + (pairs if len(pairs) <= MAX_PAIRS else [])


def further_terms(chosen: Iterable[Term], columns: Sequence[Column]) -> list[Term]:
    """The chosen terms times a column or its square, which can bend or switch a response."""
    order = list(columns).index
    grown = (
        tuple(sorted(term + (column,) * power, key=order))
        for term in chosen
        for column in columns
        if column.kind in ("news", "context") or column in term
        for power in (1, 2)
    )
    return list(dict.fromkeys(grown))


class Portfolios:
    """The returns of holding each input as if it were the expected return over the volatility."""

    def __init__(self, reader: Reader, scopes: Sequence[Scope]) -> None:
        self.reader, self.scopes = reader, scopes
        risk, returns = reader.risk, outcomes(reader.panel)
        self.rows = np.flatnonzero(reader.traded.any(axis=1))
        returns = returns.clip(-5 * OUTLIER * risk.volatility, 5 * OUTLIER * risk.volatility)
        limit = OUTLIER / np.sqrt(risk.precision + 1e-9)
        relative = (returns - risk.market(returns)).clip(-limit, limit)
        relative -= risk.market(relative)
        market = risk.market(returns)
        market -= market[self.rows].mean()  # the market's premium is no evidence for any input
        limit = OUTLIER * np.sqrt(risk.market_variance)
        market = market.clip(-limit, limit) / risk.market_variance
        payoffs = [relative * risk.precision, market * risk.shares]
        self.payoffs = np.stack(payoffs, axis=1) * risk.volatility[:, None]

    def of_terms(self, terms: Iterable[Term]) -> tuple[list[Input], Floats]:
        """The candidates that the terms give, and their returns (T, K)."""
        inputs, returns = [], []
        for term in terms:
            values, mean = self.reader.product(term)
            market_wide = all(column.market_wide for column in term)
            scopes = [scope for scope in self.scopes if scope == "market" or not market_wide]
            for half_life in HALF_LIVES if _remembered(term) else (0,):
                by_scope = self._returns(values, half_life)
                for scope in scopes:
                    inputs.append(Input(columns=term, mean=mean, half_life=half_life, scope=scope))
                    returns.append(by_scope[scope])
        return inputs, np.array(returns, float).reshape(-1, len(self.rows)).T

    def of_input(self, one: Input) -> Floats:
        values = self.reader.product(one.columns, one.mean).values
        return self._returns(values, one.half_life)[one.scope]

    def _returns(self, values: Floats, half_life: int) -> dict[Scope, Floats]:
        remembered = fading_mean(values, half_life) if half_life else values
        relative, market = np.einsum("tpn,tn->pt", self.payoffs, remembered)[:, self.rows]
        return {"own": relative + market, "relative": relative, "market": market}


def _remembered(term: Term) -> bool:
    """Indicators other than the return have a memory of their own, and context changes slowly."""
    fleeting = [column for column in term if column.kind != "context"]
    if len(fleeting) == 1:
        return fleeting[0].kind != "indicator" or fleeting[0].name == RETURN
    return bool(fleeting) and all(column.kind == "news" for column in fleeting)


def make_prior(inputs: Sequence[Input]) -> Callable[[Sequence[int]], Floats]:
    """Each input's chance to be the next of a model, which is higher for kin of those in it."""
    families = [tuple(sorted(column.kind for column in one.columns)) for one in inputs]
    within = pd.Series([_plausibility(one) for one in inputs])
    base = (within / within.groupby(_codes(families)).transform("sum")).to_numpy()
    base = base * [FAMILIES.get(family, OTHER_FAMILY) for family in families]
    shapes = _codes(
        [(kinds, one.half_life, one.scope) for kinds, one in zip(families, inputs, strict=True)]
    )
    manners = _codes([(one.half_life, one.scope) for one in inputs])
    columns = list(dict.fromkeys(column.name for one in inputs for column in one.columns))
    uses = np.zeros((len(inputs), len(columns)), bool)
    for place, one in enumerate(inputs):
        uses[place, [columns.index(column.name) for column in one.columns]] = True

    def prior(chosen: Sequence[int]) -> Floats:
        places = list(chosen)
        free = base.copy()
        free[places] = 0
        same_shape = (shapes[:, None] == shapes[places]).any(axis=1)
        same_manner = (manners[:, None] == manners[places]).any(axis=1)
        same_column = uses[:, uses[places].any(axis=0)].any(axis=1)
        kin = [free, free * same_shape, free * same_column * same_manner, free * same_column]
        # The more inputs of one shape a model has, the likelier that the edge is spread over more.
        weights = [1, np.bincount(shapes[places], minlength=1).max() ** 2, 1, 1]
        mixture = np.average([part / (part.sum() or 1) for part in kin], 0, weights)
        return mixture / mixture.sum()

    return prior


def _plausibility(one: Input) -> float:
    blended = any(column.blend for column in one.columns)
    return SCOPES[one.scope] * (1 if one.half_life else WITHOUT_MEMORY) * (TONE if blended else 1)


def _codes(values: Sequence[object]) -> np.ndarray:
    return pd.factorize(pd.Series(values, dtype=object))[0]
