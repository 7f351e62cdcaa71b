"""Walk one account through a period, and keep a record of it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from qtcore.arrays import Floats
from qtcore.data.panel import Panel
from qtcore.errors import InputError
from qtcore.execution.ledger import Ledger
from qtcore.execution.terms import Terms

# Stands for the account's cash among the trades. Tickers are in upper case.
CASH = "cash"

# Gives the orders (1, N) for the ledger's next row.
Trader = Callable[[Ledger], Floats]


@dataclass(frozen=True)
class Backtest:
    """The record of one account over T bars and N tickers.

    Shares and prices are adjusted ones, as those of the panel are.

    Attributes
    ----------
    dates
        (T,). The date of each bar.
    tickers
        The names of the N columns.
    starting_cash
        The account's value before the first bar.
    equity
        (T,). The account's value at each close.
    cash
        (T,). The cash at each close.
    interest
        (T,). The interest on the cash, which is negative if it was paid.
    shares
        (T, N). The shares held at each close, which are negative if short.
    close
        (T, N). The closes at which the holdings are valued.
    traded
        (T, N). The shares bought, which are negative for a sale.
    prices
        (T, N). The prices of the fills, with slippage and market impact.
    fees
        (T, N). The commissions and borrow fees.
    """

    dates: pd.DatetimeIndex
    tickers: list[str]
    starting_cash: float
    equity: Floats
    cash: Floats
    interest: Floats
    shares: Floats
    close: Floats
    traded: Floats
    prices: Floats
    fees: Floats

    @property
    def returns(self) -> Floats:
        """(T,). Simple returns from close to close. They are 0 once the account is ruined."""
        before = np.concatenate([[self.starting_cash], self.equity[:-1]])
        return np.divide(self.equity, before, out=np.ones(len(before)), where=before > 0) - 1

    @property
    def weights(self) -> Floats:
        """(T, N). Each holding's share of the equity at each close."""
        holdings, value = self.shares * self.close, self.equity[:, None]
        return np.divide(holdings, value, out=np.zeros_like(holdings), where=value > 0)

    def trades(self) -> pd.DataFrame:
        """List the fills, from which the account can be replayed.

        Returns
        -------
        DataFrame
            The columns are `date`, `ticker`, `shares`, `price` and `cost`. A borrow fee on a day
            without a fill is a row of 0 shares. So is interest, under the ticker "cash", whose cost
            is negative when it is earned.
        """
        traded, prices, fees, tickers = self.traded, self.prices, self.fees, self.tickers
        if self.interest.any():
            traded, prices = (np.pad(table, [(0, 0), (0, 1)]) for table in (traded, prices))
            fees, tickers = np.column_stack([fees, -self.interest]), [*tickers, CASH]
        cells = (traded != 0) | (fees != 0)
        bars, columns = np.nonzero(cells)
        shares = traded[cells]
        whole = (shares == np.trunc(shares)).all() and np.abs(shares).max(initial=0) < 2**53
        return pd.DataFrame(
            {
                "date": self.dates[bars],
                "ticker": pd.Categorical.from_codes(columns, tickers),
                "shares": shares.astype(np.int64) if whole else shares,
                "price": prices[cells],
                "cost": fees[cells],
            },
            copy=False,
        )


def backtest(panel: Panel, terms: Terms, trader: Trader) -> Backtest:
    """Trade one account through a period, starting from cash.

    Parameters
    ----------
    panel
        The period, as `Panel.between` returns it.
    terms
        The broker's terms, or a market's rules, which include them.
    trader
        The result of `follow`, or of a model's `trader`. Use a fresh one for each back-test.

    Returns
    -------
    Backtest
        The account's value, holdings and fills at each bar.

    Examples
    --------
    >>> panel = qtcore.build_panel(qtcore.simulate_market(3, 500).prices).between("2001-01-02")
    >>> trader = qtcore.follow(qtcore.strategies.momentum())
    >>> record = qtcore.backtest(panel, qtcore.Terms(cost_bps=2), trader)
    >>> metrics = qtcore.measure(record, panel.periods_per_year)
    """
    ledger = Ledger(panel, terms)
    accounts = ledger.accounts
    equity, cash, interest = np.empty((3, ledger.length))
    shares, traded, prices, fees = np.empty((4, ledger.length, len(panel.tickers)))
    for row in range(ledger.length):
        orders = np.ascontiguousarray(trader(ledger), dtype=np.float64)
        if orders.shape != accounts.shares.shape or not np.isfinite(orders).all():
            raise InputError(
                f"On {panel.dates[row]:%Y-%m-%d} a strategy did not give one finite order for "
                f"each of its {len(panel.tickers)} ticker(s)."
            )
        ledger.step(orders)
        equity[row], cash[row] = accounts.equity[0], accounts.cash[0]
        shares[row], traded[row] = accounts.shares, accounts.traded
        prices[row], fees[row], interest[row] = accounts.prices, accounts.fees, accounts.interest[0]
    return Backtest(
        dates=panel.dates,
        tickers=panel.tickers,
        starting_cash=terms.cash,
        equity=equity,
        cash=cash,
        interest=interest,
        shares=shares,
        close=ledger.quotes.close,
        traded=traded,
        prices=prices,
        fees=fees,
    )
