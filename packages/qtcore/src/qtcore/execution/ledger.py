"""The one ledger: a batch of accounts that trade through a panel."""

import copy
from typing import TYPE_CHECKING, Self

import numpy as np

from qtcore.arrays import Flags, Floats, Integers
from qtcore.data.panel import Panel
from qtcore.execution.kernel import Accounts, Quotes, Terms, orders_for_weights, settle

if TYPE_CHECKING:
    from qtcore.envs.rules import Rules

BASIS_POINT = 1e-4


class Ledger:
    """`copies` accounts, each at its own row of the period that `panel` trades.

    Rows count from the period's start. Sales come before purchases, purchases that cash cannot
    cover shrink in proportion, and a ticker without a bar does not trade. A holding whose history
    has ended becomes cash at its last close, and an account at or below zero is written off.
    """

    def __init__(self, panel: Panel, rules: "Rules", copies: int = 1) -> None:
        self.panel, self.starting_cash = panel, rules.cash
        rows = slice(panel.first, None)
        self.length = len(panel) - panel.first
        self.last_price = _priced(panel.last_price[rows])

        candles = panel.candles.take(rows)
        has_bar = np.isfinite(candles.close)
        close = _priced(np.where(has_bar, candles.close, self.last_price))
        fill = np.where(has_bar, candles.open, close) if panel.clock.fill == "next-open" else close
        self.quotes = Quotes(
            has_bar=np.ascontiguousarray(has_bar),
            ended=np.array(panel.ended[rows], order="C"),
            fill=_priced(np.vstack([fill, close[-1:]])),
            close=close,
        )
        self.terms = Terms(
            fee_rate=rules.cost_bps * BASIS_POINT,
            fee_per_order=float(rules.cost_per_order),
            slippage=rules.slippage_bps * BASIS_POINT,
            shorts=rules.shorts,
            borrow_rate_per_bar=rules.shorts
            * rules.borrow_bps
            * BASIS_POINT
            / panel.periods_per_year,
            max_exposure=float(rules.max_exposure),
        )
        shape = (copies, len(panel.tickers))
        self.accounts = Accounts(
            row=np.zeros(copies, np.int64),
            cash=np.full(copies, float(rules.cash)),
            shares=np.zeros(shape),
            traded=np.zeros(shape),
            fees=np.zeros(shape),
            equity=np.full(copies, float(rules.cash)),
            returns=np.zeros(copies),
        )

    def restart(self, which: Flags, rows: Integers) -> None:
        """Give the chosen accounts their starting cash again, at `rows`."""
        self.accounts.row[which] = rows
        self.accounts.cash[which] = self.accounts.equity[which] = self.starting_cash
        self.accounts.shares[which] = 0

    def holding(self, cash: float, shares: Floats) -> Self:
        """A copy of this ledger in which each account has `cash` and `shares` (N,)."""
        twin = copy.copy(self)
        twin.accounts = accounts = Accounts._make(field.copy() for field in self.accounts)
        accounts.cash[:], accounts.shares[:] = cash, shares
        accounts.equity[:] = cash + self.last_price[accounts.row] @ shares
        return twin

    def step(self, orders: Floats) -> None:
        """Fill orders for whole shares, shaped (B, N). No account may be past the last row."""
        settle(self.accounts, orders, self.quotes, self.terms)

    def orders_for(self, weights: Floats) -> Floats:
        """Orders that reach `weights` (B, N) at the last known prices. NaN leaves a holding be."""
        row, cash, shares = self.accounts[:3]
        return orders_for_weights(weights, row, cash, shares, self.last_price)

    def placeable(self, orders: Floats) -> Floats:
        """What a broker would take of `orders` (B, N): what would fill at the last known prices."""
        prices = self.last_price[np.append(self.accounts.row, 0)]
        known = Quotes(prices > 0, ended=np.zeros(prices.shape, bool), fill=prices, close=prices)
        trial = Accounts._make(field.copy() for field in self.accounts)
        trial.row[:] = np.arange(len(trial.row))
        settle(trial, np.ascontiguousarray(orders, np.float64), known, self.terms)
        return trial.traded

    def weights(self, rows: Integers | None = None) -> Floats:
        """Each holding's share of its account at the last known prices, shaped (B, N)."""
        accounts = self.accounts
        holdings = accounts.shares * self.last_price[accounts.row if rows is None else rows]
        value = (accounts.cash + holdings.sum(axis=1))[:, None]
        return np.divide(holdings, value, out=np.zeros_like(holdings), where=value > 0)


def _priced(prices: Floats) -> Floats:
    """One memory layout, so that the kernels compile once, and 0 where there is no price yet."""
    return np.nan_to_num(np.array(prices, np.float64, order="C"), copy=False)
