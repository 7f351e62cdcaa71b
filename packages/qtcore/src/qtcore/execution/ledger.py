"""The one ledger: a batch of accounts that trade through a panel."""

import copy
from typing import Self

import numpy as np

from qtcore.arrays import Flags, Floats, Integers
from qtcore.data.panel import Panel
from qtcore.execution.kernel import as_weights, orders_for_weights, settle
from qtcore.execution.overlay import Overlay
from qtcore.execution.state import Accounts, Quotes
from qtcore.execution.terms import Terms


class Ledger:
    """`copies` accounts, each at its own row of the period that `panel` trades.

    Rows count from the period's start, and shares are adjusted ones, as the panel's prices are.
    Sales come before purchases, and purchases that cannot be paid shrink in proportion. A holding
    whose history has ended becomes cash at its last close, and an account at or below zero is
    written off.
    """

    def __init__(self, panel: Panel, terms: Terms, copies: int = 1) -> None:
        self.panel, self.terms = panel, terms.terms
        self.length = len(panel) - panel.first
        self.limits, self.charges = terms.limits, terms.charges(panel)
        self.quotes, self._known_quotes = _quotes(panel, terms)
        self.last_price = self._known_quotes.close
        self.risk_free = np.nan_to_num(panel.risk_free[panel.first :])
        overlaid = terms.volatility_target or terms.risk_off
        self.overlay = Overlay(panel, terms) if overlaid else None
        shape = (copies, len(panel.tickers))
        self.accounts = Accounts(
            row=np.zeros(copies, np.int64),
            cash=np.full(copies, float(terms.cash)),
            shares=np.zeros(shape),
            traded=np.zeros(shape),
            prices=np.zeros(shape),
            fees=np.zeros(shape),
            interest=np.zeros(copies),
            equity=np.full(copies, float(terms.cash)),
            returns=np.zeros(copies),
        )

    def restart(self, which: Flags, rows: Integers) -> None:
        """Give the chosen accounts their starting cash again, at `rows`."""
        self.accounts.row[which] = rows
        self.accounts.cash[which] = self.accounts.equity[which] = self.terms.cash
        self.accounts.shares[which] = 0

    def holding(self, cash: float, shares: Floats, row: int) -> Self:
        """A copy of this ledger in which each account has `cash` and `shares` (N,) at `row`."""
        twin = copy.copy(self)
        twin.accounts = accounts = Accounts._make(field.copy() for field in self.accounts)
        accounts.cash[:], accounts.shares[:], accounts.row[:] = cash, shares, row
        accounts.equity[:] = cash + self.last_price[accounts.row] @ shares
        return twin

    def without_overlay(self) -> Self:
        """A copy of this ledger, accounts and all, whose orders no overlay changes."""
        twin = copy.copy(self)
        twin.accounts, twin.overlay = Accounts._make(field.copy() for field in self.accounts), None
        return twin

    def step(self, orders: Floats) -> None:
        """Fill orders, shaped (B, N). No account may be past the last row."""
        self._settle(self.accounts, orders, self.quotes)

    def orders_for(self, weights: Floats) -> Floats:
        """Orders that reach `weights` (B, N) at the last known prices. NaN leaves a holding be."""
        accounts, lot = self.accounts, self.quotes.ordered_lot
        return orders_for_weights(
            weights, accounts.row, accounts.cash, accounts.shares, self.last_price, lot
        )

    def placeable(self, orders: Floats, tradable: Flags | None = None) -> Floats:
        """What a broker would take of `orders` (B, N): what would fill at the last known prices.

        If `tradable` (N,) is given, the other tickers are left as they are.
        """
        trial, quotes = Accounts._make(field.copy() for field in self.accounts), self._known_quotes
        if tradable is not None:
            quotes = quotes._replace(tradable=quotes.tradable & tradable)
        self._settle(trial, np.ascontiguousarray(orders, np.float64), quotes)
        return trial.traded

    def lots(self) -> Floats | None:
        """One lot (B, N) as each account's decision knows it, or None if fractions are traded."""
        return self.quotes.ordered_lot[self.accounts.row] if self.terms.lot else None

    def weights(self, rows: Integers | None = None) -> Floats:
        """Each holding's share of its account at the last known prices, shaped (B, N)."""
        accounts = self.accounts
        holdings = accounts.shares * self.last_price.take(accounts.row if rows is None else rows, 0)
        return as_weights(holdings, accounts.cash + np.add.reduce(holdings, 1))

    def weights_after(self, orders: Floats) -> Floats:
        """The weights (B, N) that `orders` aim at, at the last known prices."""
        accounts, prices = self.accounts, self.last_price[self.accounts.row]
        value = accounts.cash + (accounts.shares * prices).sum(axis=1)
        return as_weights((accounts.shares + orders) * prices, value)

    def _settle(self, accounts: Accounts, orders: Floats, quotes: Quotes) -> None:
        if self.overlay:
            orders = self.overlay(orders, accounts, self.last_price)
        settle(accounts, orders, quotes, self.limits, self.charges)


def _quotes(panel: Panel, terms: Terms) -> tuple[Quotes, Quotes]:
    """The period as it turned out, and as it would be if every price stayed at its last close."""
    rows = slice(panel.first, None)
    candles, last_price = panel.candles.take(rows), _filled(panel.last_price[rows], 0)
    has_bar = np.isfinite(candles.close)
    close = _filled(candles.close, last_price)
    fill = _filled(candles.open, close) if panel.clock.fill == "next-open" else close
    capacity = _filled(panel.usual_volume[rows] * (terms.max_volume_share or np.inf), np.inf)
    ordered_lot: Floats = np.empty((0, 0))
    lot = ordered_lot
    known_capacity = capacity
    if terms.lot:
        ordered_lot, lot = (
            _filled(terms.lot / factor[rows], terms.lot)
            for factor in (panel.last_adjustment, panel.adjustment)
        )
        known_capacity, capacity = (np.floor(capacity / one) * one for one in (ordered_lot, lot))
    rates = np.nan_to_num(panel.risk_free[rows]) * (not terms.conventions)
    quotes = Quotes(
        tradable=np.ascontiguousarray(has_bar & ~panel.halted[rows]),
        ended=np.array(panel.ended[rows], order="C"),
        member=np.array(panel.member[rows], order="C"),
        fill=np.vstack([fill, close[-1:]]),
        close=close,
        capacity=capacity,
        ordered_lot=ordered_lot,
        lot=lot,
        interest=(1 + rates) ** (1 / panel.periods_per_year) - 1,
    )
    still = np.vstack([last_price, last_price[-1:]])
    return quotes, quotes._replace(
        tradable=last_price > 0,
        ended=np.zeros(close.shape, bool),
        fill=still,
        close=still[:-1],
        capacity=known_capacity,
        lot=ordered_lot,
    )


def _filled(values: Floats, otherwise: Floats | float) -> Floats:
    """Without NaN, and in one memory layout, so that the kernels compile once."""
    return np.ascontiguousarray(np.where(np.isnan(values), otherwise, values), np.float64)
