"""The compiled kernel that does all accounting, for a batch of accounts at once."""

from typing import NamedTuple

import numba
import numpy as np

from qtcore.arrays import Flags, Floats, Integers

# Keeps a size such as 9.999999999999998 from losing a share.
ROUNDING = 1e-9

kernel = numba.njit(cache=True, error_model="numpy")
inlined = numba.njit(inline="always", error_model="numpy")


class Quotes(NamedTuple):
    """Prices by row and ticker. A missing bar is marked at the last close, or 0 before any."""

    has_bar: Flags
    ended: Flags
    fill: Floats  # one row longer: the period's last reward ends at its own last close
    close: Floats


class Terms(NamedTuple):
    """The broker's terms, as fractions of the traded value unless named otherwise."""

    fee_rate: float
    fee_per_order: float
    slippage: float
    shorts: bool
    borrow_rate_per_bar: float
    max_exposure: float


class Accounts(NamedTuple):
    """The state of B accounts in N tickers, and what their latest step did."""

    row: Integers  # (B,) the next decision
    cash: Floats  # (B,)
    shares: Floats  # (B, N)
    traded: Floats  # (B, N) negative for a sale
    fees: Floats  # (B, N)
    equity: Floats  # (B,) at the close
    returns: Floats  # (B,) from this fill to the next


@kernel
def settle(accounts: Accounts, orders: Floats, quotes: Quotes, terms: Terms) -> None:
    """Fill `orders` (B, N) as far as the rules allow, and move each account to its next row."""
    row, cash, shares, traded, fees, equity, returns = accounts
    has_bar, ended, fill, close = quotes
    tickers = shares.shape[1]
    wanted = np.empty(tickers)
    sell_factor, buy_factor = 1 - terms.slippage, 1 + terms.slippage

    for account in range(len(row)):
        now, money = row[account], cash[account]
        before = money + _worth(shares, account, fill, now)
        for ticker in range(tickers):
            traded[account, ticker] = fees[account, ticker] = 0.0
            held = shares[account, ticker]
            if ended[now, ticker] and before > 0:
                money += held * fill[now, ticker]
                traded[account, ticker], shares[account, ticker] = -held, 0.0
            order = np.trunc(orders[account, ticker]) if has_bar[now, ticker] else 0.0
            wanted[ticker] = 0.0 if before <= 0 else order if terms.shorts else max(order, -held)
        if terms.shorts:
            _cap_exposure(wanted, shares[account], fill[now], terms.max_exposure * before)

        for ticker in range(tickers):
            proceeds = -wanted[ticker] * fill[now, ticker] * sell_factor
            fee = proceeds * terms.fee_rate + terms.fee_per_order
            if wanted[ticker] < 0 and proceeds > fee:
                money += proceeds - fee
                shares[account, ticker] += wanted[ticker]
                traded[account, ticker], fees[account, ticker] = wanted[ticker], fee

        # Shorts are covered first, from all the cash. New purchases cannot use what shorts owe.
        for stage in range(0 if terms.shorts else 1, 2):
            budget, needed = money, 0.0
            for ticker in range(tickers):
                held = shares[account, ticker]
                size = _to_buy(wanted[ticker], held, stage)
                needed += size * fill[now, ticker] * buy_factor * (1 + terms.fee_rate)
                if size > 0 and traded[account, ticker] == 0:
                    budget -= terms.fee_per_order
                if stage == 1 and held < 0:
                    budget += held * fill[now, ticker]
            if needed == 0 or budget <= 0:
                continue
            affordable = min(1.0, budget / needed)
            for ticker in range(tickers):
                size = _to_buy(wanted[ticker], shares[account, ticker], stage)
                size = np.floor(size * affordable + ROUNDING)
                if size > 0:
                    outlay = size * fill[now, ticker] * buy_factor
                    fee = outlay * terms.fee_rate
                    fee += terms.fee_per_order if traded[account, ticker] == 0 else 0.0
                    money = max(money - outlay - fee, 0.0)
                    shares[account, ticker] += size
                    traded[account, ticker] += size
                    wanted[ticker] -= size
                    fees[account, ticker] += fee

        if terms.borrow_rate_per_bar > 0:
            for ticker in range(tickers):
                owed = max(-shares[account, ticker], 0.0) * fill[now, ticker]
                fee = min(owed * terms.borrow_rate_per_bar, max(money, 0.0))
                money -= fee
                fees[account, ticker] += fee

        at_close = money + _worth(shares, account, close, now)
        if before <= 0 or at_close <= 0:
            money = at_close = 0.0
            for ticker in range(tickers):
                shares[account, ticker] = 0.0
        after = max(money + _worth(shares, account, fill, now + 1), 0.0)
        returns[account] = after / before - 1 if before > 0 else 0.0
        row[account], cash[account], equity[account] = now + 1, money, at_close


@kernel
def orders_for_weights(
    weights: Floats, row: Integers, cash: Floats, shares: Floats, last_price: Floats
) -> Floats:
    """The whole shares that bring each account to `weights` (B, N). NaN leaves a holding be."""
    orders = np.zeros(shares.shape)
    for account in range(len(row)):
        now = row[account]
        value = cash[account] + _worth(shares, account, last_price, now)
        for ticker in range(shares.shape[1]):
            weight, price = weights[account, ticker], last_price[now, ticker]
            if price > 0 and not np.isnan(weight):
                target = np.trunc(weight * value / price + np.copysign(ROUNDING, weight))
                orders[account, ticker] = target - shares[account, ticker]
    return orders


@inlined
def _worth(shares: Floats, account: int, prices: Floats, row: int) -> float:
    total = 0.0
    for ticker in range(shares.shape[1]):
        total += shares[account, ticker] * prices[row, ticker]
    return total


@inlined
def _to_buy(order: float, held: float, stage: int) -> float:
    """The part of an order that covers a short (stage 0), or that buys anew (stage 1)."""
    if stage == 0:
        return max(min(order, -held), 0.0)
    return max(order, 0.0) if held >= 0 else 0.0


@kernel
def _cap_exposure(wanted: Floats, held: Floats, prices: Floats, limit: float) -> None:
    """Shrink the parts of orders that add exposure, in proportion, to stay within `limit`."""
    kept = added = 0.0
    for ticker in range(len(wanted)):
        closing = _closing_part(wanted[ticker], held[ticker])
        kept += abs(held[ticker] + closing) * prices[ticker]
        added += abs(wanted[ticker] - closing) * prices[ticker]
    if added > 0 and kept + added > limit:
        allowed = max(limit - kept, 0.0) / added
        for ticker in range(len(wanted)):
            closing = _closing_part(wanted[ticker], held[ticker])
            wanted[ticker] = closing + np.trunc((wanted[ticker] - closing) * allowed)


@inlined
def _closing_part(order: float, held: float) -> float:
    return min(max(order, min(-held, 0.0)), max(-held, 0.0))
