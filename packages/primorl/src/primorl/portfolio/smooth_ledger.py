"""A stand-in for the ledger that has a gradient, and runs many accounts at once.

It keeps weights where the ledger keeps shares, knows neither lots nor overlays, and prices
liquidity for an account of the starting size. No back-test or order comes from it.
"""

from types import ModuleType
from typing import NamedTuple, Self

import numpy as np

from primorl.portfolio.rule import TINY, Array, Mandate, Outlook, Pace, step
from qtcore.execution.ledger import Ledger

UNLIMITED = 1e3  # accounts
RUIN = 0.1  # the least share of the account that one bar is taken to leave
ANY_ORDER = 1e-4  # of the account: the size of trade that pays half the fee for an order


class Tape(NamedTuple):
    """What happens after each decision, shaped (T, N). Prices are over the last known one."""

    fill: Array
    growth: Array  # to the next decision's last known price
    kept: Array  # 0 where the ledger sells a holding by itself
    capacity: Array  # the largest trade, as a share of the account
    impact: Array  # a trade of the whole account would move the price by this share
    interest: Array  # (T, 1) on cash, for one bar

    @classmethod
    def of(cls, ledger: Ledger) -> Self:
        quotes, priced = ledger.quotes, ledger.last_price > 0
        last = np.where(priced, ledger.last_price, 1)
        following = np.vstack([ledger.last_price[1:], quotes.close[-1:]])
        fill, growth = (
            np.where(priced, later / last, 1) for later in (quotes.fill[:-1], following)
        )
        shares = ledger.terms.cash / last  # that the whole account buys
        tape = cls(
            fill=fill,
            growth=growth,
            kept=quotes.member & ~quotes.ended,
            capacity=np.minimum(quotes.capacity / shares, UNLIMITED) * quotes.tradable,
            impact=ledger.charges.impact * np.sqrt(shares),
            interest=quotes.interest[:, None],
        )
        return cls(*(array.astype(np.float32) for array in tape))


class Fees(NamedTuple):
    """The broker's charges, as shares of the account, and its no-trade band."""

    rate: float = 0
    per_order: float = 0
    borrow: float = 0  # for one bar
    margin: float = 0
    band: float = 0

    @classmethod
    def of(cls, ledger: Ledger) -> Self:
        charges, terms = ledger.charges, ledger.terms
        return cls(
            rate=charges.fee_rate + charges.slippage,
            per_order=charges.fee_per_order / terms.cash,
            borrow=charges.borrow_rate,
            margin=charges.margin_rate,
            band=terms.no_trade_band,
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
        gains = held * (tape.fill - 1) + weights * (tape.growth - tape.fill - tape.interest)
        borrowed = (weights.sum(-1) - 1).clip(min=0)
        return Run((gains - costs).sum(-1) - fees.margin * borrowed, weights)
