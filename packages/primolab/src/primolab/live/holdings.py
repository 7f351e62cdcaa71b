"""A user's cash and holdings, checked and shared among a run's accounts."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from qtcore.arrays import Floats
from qtcore.errors import InputError, unknown_name

MAX_CASH, MAX_SHARES = 1e13, 10**12
# Less counts as none. An observation divides by the account's value, which could overflow.
DUST = 1e-9

# One sum, or in a run with an account for each ticker, each account's own.
Cash = float | Mapping[str, float]


def check_holdings(holdings: Mapping[str, float], tickers: list[str], shorts: bool) -> Floats:
    """The shares held, in the order of `tickers`."""
    named = _by_ticker(holdings, tickers)
    held = {ticker: shares for ticker, shares in named.items() if not abs(shares) < DUST}
    for ticker, shares in held.items():
        if not abs(shares) <= MAX_SHARES:
            raise InputError(f"The holding of {ticker}, {shares}, is not a number of shares.")
        if shares < 0 and not shorts:
            raise InputError(f"The holding of {ticker} is short, and this run allows no shorts.")
    return np.array([held.get(ticker, 0) for ticker in tickers], np.float64)


def share_cash(cash: Cash, invested: dict[str, float], borrowed: bool = False) -> dict[str, float]:
    """Each account's cash, given what its holdings are worth.

    One sum is shared so that the accounts are equal in value, as nearly as it allows. Cash may be
    negative if it can be `borrowed`.
    """
    if isinstance(cash, Mapping):
        if len(invested) == 1:
            raise InputError("The run has a single account. Give the cash as one number.")
        own = _by_ticker(cash, list(invested))
        if absent := [account for account in invested if account not in own]:
            raise InputError(f"The cash of {', '.join(absent)} is missing. Name every account.")
        return {account: _checked(amount, borrowed) for account, amount in own.items()}
    if len(invested) == 1:
        return dict.fromkeys(invested, _checked(cash, borrowed))
    poorest_first = np.sort(list(invested.values()))
    level = ((_checked(cash) + poorest_first.cumsum()) / np.arange(1, len(invested) + 1)).min()
    return {account: max(float(level) - worth, 0.0) for account, worth in invested.items()}


def _checked(cash: float, borrowed: bool = False) -> float:
    lowest = -MAX_CASH if borrowed else 0
    if not lowest <= cash <= MAX_CASH:
        raise InputError(f"The cash must be from {lowest:,.0f} to {MAX_CASH:,.0f}, not {cash}.")
    return float(cash) if abs(cash) >= DUST else 0.0


def _by_ticker(amounts: Mapping[str, float], tickers: list[str]) -> dict[str, float]:
    names = [name.strip().upper() for name, _ in amounts.items()]
    known = set(tickers)
    for name, count in Counter(names).items():
        if name not in known:
            raise unknown_name("ticker", name, tickers)
        if count > 1:
            raise InputError(f"{name} is listed twice. Give its total once.")
    return {name: amount for name, (_, amount) in zip(names, amounts.items(), strict=True)}
