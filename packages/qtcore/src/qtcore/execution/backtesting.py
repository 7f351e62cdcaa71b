"""Walk one account through a period, and keep a record of it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from qtcore.arrays import Floats
from qtcore.data.panel import Panel
from qtcore.envs.rules import Rules
from qtcore.errors import InputError
from qtcore.execution.ledger import Ledger

# Gives the orders (1, N) for the ledger's next row.
Trader = Callable[[Ledger], Floats]


@dataclass(frozen=True)
class Record:
    """An account's T bars: its `equity` and `cash` at each close, and (T, N) tables."""

    dates: pd.DatetimeIndex
    tickers: list[str]
    starting_cash: float
    equity: Floats
    cash: Floats
    shares: Floats  # held at the close
    close: Floats
    traded: Floats  # negative for a sale
    prices: Floats  # of the fills, with slippage
    fees: Floats

    @property
    def returns(self) -> Floats:
        """From close to close, the first from the starting cash, and 0 once ruined."""
        before = np.concatenate([[self.starting_cash], self.equity[:-1]])
        return np.divide(self.equity, before, out=np.ones(len(before)), where=before > 0) - 1

    @property
    def weights(self) -> Floats:
        holdings, value = self.shares * self.close, self.equity[:, None]
        return np.divide(holdings, value, out=np.zeros_like(holdings), where=value > 0)

    def trades(self) -> pd.DataFrame:
        """One row for each fill. A borrow fee on a day without one is a row of 0 shares."""
        bars, tickers = cells = np.nonzero((self.traded != 0) | (self.fees != 0))
        return pd.DataFrame(
            {
                "date": self.dates[bars],
                "ticker": pd.Index(self.tickers)[tickers],
                "shares": self.traded[cells].astype(np.int64),
                "price": self.prices[cells],
                "cost": self.fees[cells],
            }
        )


def backtest(panel: Panel, rules: Rules, trader: Trader) -> Record:
    """Let `trader` trade the period of `panel` from the starting cash."""
    ledger = Ledger(panel, rules)
    accounts, quotes = ledger.accounts, ledger.quotes
    equity, cash = np.empty((2, ledger.length))
    shares, traded, fees = np.empty((3, ledger.length, len(panel.tickers)))
    for row in range(ledger.length):
        orders = np.ascontiguousarray(trader(ledger), dtype=np.float64)
        if orders.shape != accounts.shares.shape or not np.isfinite(orders).all():
            raise InputError(
                f"On {panel.dates[row]:%Y-%m-%d} a strategy did not give one finite order for "
                f"each of its {len(panel.tickers)} ticker(s)."
            )
        ledger.step(orders)
        equity[row], cash[row] = accounts.equity[0], accounts.cash[0]
        shares[row], traded[row], fees[row] = accounts.shares, accounts.traded, accounts.fees
    slippage = np.sign(traded) * quotes.has_bar * ledger.terms.slippage
    return Record(
        dates=panel.dates,
        tickers=panel.tickers,
        starting_cash=rules.cash,
        equity=equity,
        cash=cash,
        shares=shares,
        close=quotes.close,
        traded=traded,
        prices=quotes.fill[:-1] * (1 + slippage),
        fees=fees,
    )
