"""The trading rule: aim at the benchmark plus a tilt, and step toward that aim.

`step` works on NumPy arrays and on tensors alike, so the rule that is trained is the one that
trades.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from primorl.edges.inputs import Scope
from primorl.edges.risk import Risk
from qtcore.arrays import Floats
from qtcore.execution.terms import Terms

Array = Any  # of NumPy or of torch
TINY = 1e-9
NET_TOLERANCE = 0.02  # of the account, by which the net exposure may drift before it is restored


class Mandate(NamedTuple):
    """The limits of an account, and the net exposure of its benchmark."""

    shorts: bool
    benchmark: float
    min_net: float
    max_net: float
    max_gross: float
    max_weight: float

    @classmethod
    def of(cls, terms: Terms, tickers: int) -> Self:
        """With shorts and several tickers it is market-neutral, unless the limits say otherwise."""
        gross, neutral = terms.max_exposure, terms.shorts and tickers > 1
        low, high = terms.net_exposure or ((0, 0) if neutral else (-gross, gross))
        low, high = max(low, -gross), min(high, gross, terms.limits.max_net)
        benchmark = (low + high) / 2 if neutral else min(max(low, 1), high)
        # Without shorts the net exposure is the gross, so one cut in proportion keeps both.
        gross = gross if terms.shorts else high
        return cls(terms.shorts, benchmark, low, high, gross, terms.max_weight or gross)

    @property
    def can_time(self) -> bool:
        """Whether the exposure to the market is free to vary."""
        return self.min_net < self.max_net

    def scopes(self, tickers: int) -> list[Scope]:
        """The kinds of input that the account can profit from."""
        if tickers == 1:
            return ["own"]
        return ["own", "relative", "market"] if self.can_time else ["relative"]


class Pace(NamedTuple):
    """The rule's parameters. In training each has leading axes, for candidates or seeds."""

    tilt: Array  # (K,) the weight of each view in the tilt between tickers
    timing: Array  # (K,) and in the exposure to the market
    base: Array  # the exposure to the market without a view
    rate: Array  # the share of the distance beyond the band that is traded at once
    band: Array  # the distance from the aim within which nothing is traded


class Outlook(NamedTuple):
    """What the rule is shown at each decision. Time is the first axis."""

    tilts: Array  # (T, N, K) the market-neutral portfolio that is best for each view
    timings: Array  # (T, 1, K) and the best exposure to the market
    equal: Array  # (T, N) equal weights of what may be traded
    shares: Array  # (T, N) each ticker's share of the band
    ready: Array  # (T, N) 1 or 0

    @classmethod
    def of(cls, views: Floats, risk: Risk, rows: slice) -> Self:
        """`views` (T, N, K) are in proportion to expected returns over volatilities."""
        risk = Risk._make(array[rows] for array in risk)
        expected = views[rows] * risk.volatility[:, :, None]
        market = np.einsum("tnk,tn->tk", expected, risk.shares)[:, None]
        ready = risk.ready.astype(np.float32)
        count = np.maximum(ready.sum(axis=1, keepdims=True), 1)
        tilts = (expected - market) * (risk.precision / count)[:, :, None]
        timings = market / (risk.market_variance * count)[:, :, None]
        return cls(tilts, timings, ready / count, risk.shares, ready)

    def aims(self, pace: Pace) -> Array:
        """The weights (..., N) that would be held if trading were free."""
        tilt, timing = self.tilts @ pace.tilt[..., None], self.timings @ pace.timing[..., None]
        return tilt[..., 0] + self.equal * (pace.base + timing[..., 0])


def step(weights: Array, aim: Array, now: Outlook, pace: Pace, mandate: Mandate) -> Array:
    """The next weights (..., N), within the mandate. What is not ready is left as it is."""
    gap, band = (aim - weights) * now.ready, pace.band * now.shares
    trade = pace.rate * (gap - gap.clip(-band, band))
    if mandate.shorts or mandate.min_net > 0:
        trade = _within_net(weights, trade, now, mandate)
    target = (weights + trade).clip(-mandate.max_weight * mandate.shorts, mandate.max_weight)
    excess = (_total(abs(target)) / mandate.max_gross).clip(min=1)
    return weights + (target / excess - weights) * now.ready


def _within_net(weights: Array, trade: Array, now: Outlook, mandate: Mandate) -> Array:
    """Move money between the purchases and the sales, which adds no turnover, before any more."""
    net, sizes = _total(weights + trade), abs(trade)
    excess, turnover = net - net.clip(mandate.min_net, mandate.max_net), _total(sizes) + TINY
    moved = excess.clip(-turnover, turnover)
    left = excess - moved
    restored = left - left.clip(-NET_TOLERANCE, NET_TOLERANCE)
    return trade - sizes * (moved / turnover) - now.equal * restored


def _total(values: Array) -> Array:
    return values.sum(-1, keepdims=True)
