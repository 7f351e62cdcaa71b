"""A stand-in for the ledger that has a gradient, and runs many accounts at once.

It keeps weights where the ledger keeps shares, and prices liquidity for an account of the
starting size. No reported figure comes from it.
"""

from types import ModuleType
from typing import NamedTuple, Self

import numpy as np

from primorl.portfolio.rule import TINY, Array, Mandate, Outlook, Pace, step
from qtcore.data.panel import Panel
from qtcore.envs.rules import Rules
from qtcore.execution.costs.base import BASIS_POINT

RUIN = 0.1  # the least share of the account that one bar is taken to leave
ANY_ORDER = 1e-4  # of the account: the size of trade that pays half the fee for an order


class Tape(NamedTuple):
    """What happens after each decision, shaped (T, N). Prices are over the last known one."""

    fill: Array
    growth: Array  # to the next decision's last known price
    kept: Array  # 0 where the ledger sells a holding by itself
    capacity: Array  # the largest trade, as a share of the account
    impact: Array  # a trade of the whole account would move the price by this share

    @classmethod
    def of(cls, panel: Panel, terms: Rules) -> Self:
        rows = slice(panel.first, None)
        last, candles = panel.last_price[rows], panel.candles.take(rows)
        following = np.vstack([last[1:], candles.close[-1:]])
        fill = candles.open if panel.clock.fill == "next-open" else candles.close
        fill, growth = (np.nan_to_num(prices / last, nan=1) for prices in (fill, following))
        capacity = np.isfinite(candles.close) * 1e3
        arrays = fill, growth, ~panel.ended[rows], capacity, 0 * capacity
        return cls(*(array.astype(np.float32) for array in arrays))


class Fees(NamedTuple):
    """The broker's terms, as shares of the account."""

    rate: float
    per_order: float
    borrow: float  # for one bar
    band: float

    @classmethod
    def of(cls, panel: Panel, terms: Rules) -> Self:
        return cls(
            rate=(terms.cost_bps + terms.slippage_bps) * BASIS_POINT,
            per_order=terms.cost_per_order / terms.cash,
            borrow=terms.borrow_bps * BASIS_POINT / panel.periods_per_year,
            band=0,
        )


class Run(NamedTuple):
    returns: Array  # (T, ...) after costs, and beyond the interest on cash
    weights: Array  # (T, ..., N) after each decision's trades


class SmoothLedger(NamedTuple):
    """A period's outlook and tape, and the terms to trade them on."""

    outlook: Outlook
    tape: Tape
    fees: Fees
    mandate: Mandate

    def map(self, change: Array) -> Self:
        """This ledger with `change` applied to each of its arrays."""
        return self._replace(
            outlook=Outlook(*map(change, self.outlook)), tape=Tape(*map(change, self.tape))
        )

    def run(self, pace: Pace, arrays: ModuleType = np) -> Run:
        """Trade from cash. `arrays` is the library that the arrays are of: numpy or torch."""
        tape, fees = self.tape, self.fees
        aims = self.outlook.aims(pace)
        weights, before, after = arrays.zeros_like(aims[0]), [], []
        rows = zip(
            aims,
            zip(*self.outlook, strict=True),
            tape.kept,
            tape.capacity,
            tape.growth,
            strict=True,
        )
        for aim, now, kept, capacity, growth in rows:
            before.append(weights)
            weights = weights * kept
            trade = step(weights, aim, Outlook(*now), pace, self.mandate) - weights
            if fees.band:
                trade = trade * (abs(trade) >= fees.band)
            weights = weights + trade.clip(-capacity, capacity)
            after.append(weights)
            # Costs and the gap before the fill are too small a part of the account to matter here.
            grown = weights * growth
            weights = grown / (1 + (grown - weights).sum(-1, keepdims=True)).clip(min=RUIN)

        held, weights = arrays.stack(before), arrays.stack(after)
        traded = abs(weights - held)
        costs = traded * tape.fill * (fees.rate + tape.impact * (traded + TINY) ** 0.5)
        if fees.per_order:
            costs = costs + fees.per_order * traded / (traded + ANY_ORDER)
        if self.mandate.shorts:
            costs = costs - fees.borrow * weights.clip(max=0)
        gains = held * (tape.fill - 1) + weights * (tape.growth - tape.fill)
        return Run((gains - costs).sum(-1), weights)
