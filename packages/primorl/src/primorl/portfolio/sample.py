"""A sample period on which the trading rule is fitted, and the objective of that fit."""

from typing import NamedTuple, Self

import numpy as np

from primorl.edges.inputs import Reader
from primorl.edges.risk import outcomes
from primorl.portfolio.rule import TINY, Array, Mandate, Outlook, Pace
from primorl.portfolio.smooth_ledger import Fees, SmoothLedger, Tape
from qtcore.arrays import Floats, Integers
from qtcore.execution.ledger import Ledger
from qtcore.execution.terms import Terms

# The Sharpe ratio that the market is taken to have. Even a decade cannot measure it well.
MARKET_SHARPE = 0.4
# The Sharpe ratio is the same at any size. With this power of the risk, size breaks the tie.
RISK_POWER = 0.95
RISK_FLOOR = 0.02  # of the market's volatility, so that an empty account has a gradient
WINDOW, BURN_IN = 96, 24  # bars of a stretch that is traded, and those that are spent getting in


class Sample(NamedTuple):
    """Some views of a period, on the smooth ledger."""

    ledger: SmoothLedger
    outcomes: Floats  # (T, N)
    premium: float  # the market's expected return for one bar
    volatility: float  # the market's, for one bar
    units: Array  # (K,) the weight of each view that would fill the account

    @classmethod
    def of(cls, views: Floats, reader: Reader, terms: Terms) -> Self:
        """`views` (T, N, K) are for all the rows of the reader's panel."""
        panel = reader.panel
        rows, mandate = slice(panel.first, None), Mandate.of(terms, len(panel.tickers))
        outlook, real = Outlook.of(views, reader.risk, rows), Ledger(panel, terms)
        volatility = float(np.sqrt(np.median(reader.risk.market_variance[rows])))
        gross = abs(outlook.tilts).sum(axis=1) + abs(outlook.timings[:, 0]) * mandate.can_time
        return cls(
            ledger=SmoothLedger(outlook, Tape.of(real), Fees.of(real), mandate),
            outcomes=outcomes(panel)[rows],
            premium=MARKET_SHARPE * volatility / panel.periods_per_year**0.5,
            volatility=volatility,
            units=mandate.max_gross / (gross.mean(axis=0) + TINY),
        )

    def windows(self, places: Floats) -> Integers:
        """The rows (bars, ...) of stretches that start at `places`, from 0 to 1, in the period."""
        bars = min(WINDOW, len(self.outcomes))
        starts = (places * (len(self.outcomes) - bars)).round().astype(int)
        return np.add.outer(np.arange(bars), starts)

    def pace(self, weights: Array, timing: Array, base: Array, rate: Array, band: Array) -> Pace:
        """The pace that these numbers stand for, each of which is about 1 in any market."""
        mandate, size = self.ledger.mandate, abs(weights).sum(-1, keepdims=True)
        tilt = weights * self.units
        return Pace(
            tilt=tilt,
            timing=tilt * timing * mandate.can_time,
            base=base * (0.5 + size) if mandate.can_time else 0 * base + mandate.benchmark,
            rate=rate,
            band=band * size * mandate.max_gross,
        )

    def objective(self, returns: Array, corrections: Array) -> Array:
        """About the Sharpe ratio of each candidate's `returns` (bars, candidates, windows).

        `corrections` move their mean, and leave their risk as it was.
        """
        start = min(BURN_IN, len(returns) // 4)
        returns, corrections = (part[start:] / self.volatility for part in (returns, corrections))
        mean = returns.mean((0, 2))
        variance = (returns**2).mean((0, 2)) - mean**2 + RISK_FLOOR**2
        return (mean + corrections.mean((0, 2))) / variance ** (RISK_POWER / 2)
