"""The compiled kernel that does all accounting, for a batch of accounts at once.

Its stages share one file because Numba renews its cache only when a function's own file changes.
Each stage loops over the whole batch, since passing arrays for each account would cost more than
the work.
"""

import math

import numpy as np

from qtcore.arrays import Floats, Integers
from qtcore.compiling import inlined, kernel
from qtcore.execution.state import Accounts, Charges, Limits, Quotes

# Keeps a size such as 9.999999999999998 from losing a lot.
ROUNDING = 1e-9
# No order moves its price by more, so that a sale always brings something in.
MAX_MOVE = 0.9
# A cut to meet a limit costs money, which lowers the limit. What is left after these is dust.
LIMIT_PASSES = 3
SHORTS, BOTH_SIDES, LONGS = -1, 0, 1


@kernel
def settle(
    accounts: Accounts, orders: Floats, quotes: Quotes, limits: Limits, charges: Charges
) -> None:
    """Fill `orders` (B, N) as far as the terms allow, and move each account to its next row."""
    values = _open_books(accounts, quotes)
    wanted = _admit(accounts, orders, values, quotes, limits)
    if limits.binding:
        _keep_limits(accounts, wanted, values, quotes, limits, charges)
    _sell(accounts, wanted, quotes, charges)
    if limits.shorts:
        _buy(accounts, wanted, values, quotes, limits, charges, True)
    _buy(accounts, wanted, values, quotes, limits, charges, False)
    _carry(accounts, quotes, limits, charges)
    _close_books(accounts, values, quotes)


@kernel
def orders_for_weights(
    weights: Floats, row: Integers, cash: Floats, shares: Floats, last_price: Floats, lot: Floats
) -> Floats:
    """The orders that bring each account to `weights` (B, N). NaN leaves a holding be."""
    orders = np.zeros(shares.shape)
    for account in range(len(row)):
        now = row[account]
        value = cash[account] + _worth(shares, account, last_price, now)
        for ticker in range(shares.shape[1]):
            weight, price = weights[account, ticker], last_price[now, ticker]
            if price > 0 and not np.isnan(weight):
                target, held = weight * value / price, shares[account, ticker]
                if len(lot):
                    target = _whole(target, lot[now, ticker])
                if len(lot) and target != 0:
                    # Reinvested dividends leave odd shares, which only a closing order sells.
                    held = np.rint(held / lot[now, ticker]) * lot[now, ticker]
                orders[account, ticker] = target - held
    return orders


@kernel
def as_weights(holdings: Floats, values: Floats) -> Floats:
    """Holdings (B, N) as shares of their accounts' `values`, and 0 in a worthless account."""
    weights = np.zeros(holdings.shape)
    for account, value in enumerate(values):
        for ticker in range(holdings.shape[1] if value > 0 else 0):
            weights[account, ticker] = holdings[account, ticker] / value
    return weights


@kernel
def _open_books(accounts: Accounts, quotes: Quotes) -> Floats:
    """Value each account at the fill, and cash in the holdings whose history has ended."""
    shares, traded, prices, fees = accounts.shares, accounts.traded, accounts.prices, accounts.fees
    fill, ended, values = quotes.fill, quotes.ended, np.empty(len(accounts.row))
    for account, now in enumerate(accounts.row):
        values[account] = accounts.cash[account] + _worth(shares, account, fill, now)
        for ticker in range(shares.shape[1]):
            traded[account, ticker] = fees[account, ticker] = 0.0
            prices[account, ticker] = fill[now, ticker]
            if ended[now, ticker] and values[account] > 0:
                accounts.cash[account] += shares[account, ticker] * fill[now, ticker]
                traded[account, ticker], shares[account, ticker] = -shares[account, ticker], 0.0
    return values


@kernel
def _admit(
    accounts: Accounts, orders: Floats, values: Floats, quotes: Quotes, limits: Limits
) -> Floats:
    """The orders in whole lots, outside the no-trade band, and within the market's capacity."""
    shares, wanted, lots = accounts.shares, np.zeros(orders.shape), len(quotes.lot) > 0
    for account, now in enumerate(accounts.row):
        for ticker in range(shares.shape[1] if values[account] > 0 else 0):
            order, closing = orders[account, ticker], -shares[account, ticker]
            if lots and order != closing:
                ordered, lot = quotes.ordered_lot[now, ticker], quotes.lot[now, ticker]
                order = np.rint(_whole(order, ordered) / lot) * lot
            if not limits.shorts:
                order = max(order, closing)
            small = abs(order) * quotes.fill[now, ticker] < limits.band * values[account]
            if small and order != closing:
                order = 0.0
            if not quotes.member[now, ticker]:
                order = closing
            most = quotes.capacity[now, ticker] if quotes.tradable[now, ticker] else 0.0
            wanted[account, ticker] = min(max(order, -most), most)
    return wanted


@kernel
def _keep_limits(
    accounts: Accounts,
    wanted: Floats,
    values: Floats,
    quotes: Quotes,
    limits: Limits,
    charges: Charges,
) -> None:
    """Change the orders so that the limits hold after the fills. Positions only ever shrink."""
    tickers = wanted.shape[1]
    exits, lot = np.empty(tickers), np.zeros(tickers)
    for account, now in enumerate(accounts.row):
        if values[account] <= 0:
            continue
        orders, held, prices = wanted[account], accounts.shares[account], quotes.fill[now]
        for ticker in range(tickers):
            most = quotes.capacity[now, ticker] if quotes.tradable[now, ticker] else 0.0
            exits[ticker] = min(max(-held[ticker], -most), most)
            lot[ticker] = quotes.lot[now, ticker] if len(quotes.lot) else 0.0
        book, heavy_side = (orders, held, prices, exits, lot), BOTH_SIDES
        for _ in range(LIMIT_PASSES if limits.trim else 1):
            value = values[account]
            if limits.trim:
                value -= _cost_of(orders, held, prices, charges.impact[now], charges)
            cut = _cap_weights(book, limits.max_weight * value, limits.trim)
            cut |= _cap(book, BOTH_SIDES, limits.max_exposure * value, limits.trim)
            longs, shorts = _sides(orders, held, prices)
            # Only one side is ever cut, or whole lots would whittle both down in turn.
            if longs - shorts > limits.max_net * value and heavy_side != SHORTS:
                if limits.shorts_fund_longs:
                    heavy_side = LONGS
                    cut |= _cap(book, LONGS, limits.max_net * value + shorts, limits.trim)
            elif longs - shorts < limits.min_net * value and heavy_side != LONGS:
                heavy_side = SHORTS
                cut |= _cap(book, SHORTS, longs - limits.min_net * value, limits.trim)
            if not cut:
                break


@kernel
def _sell(accounts: Accounts, wanted: Floats, quotes: Quotes, charges: Charges) -> None:
    """Fill the sales, except those that would not pay their own fee."""
    for account, now in enumerate(accounts.row):
        for ticker in range(wanted.shape[1]):
            size = -wanted[account, ticker]
            if size > 0:
                factor = 1 - _move(size, charges.impact[now, ticker], charges.slippage)
                proceeds = size * quotes.fill[now, ticker] * factor
                fee = proceeds * charges.fee_rate + charges.fee_per_order
                if proceeds > fee:
                    accounts.cash[account] += proceeds - fee
                    accounts.shares[account, ticker] -= size
                    accounts.traded[account, ticker], accounts.fees[account, ticker] = -size, fee
                    accounts.prices[account, ticker] = quotes.fill[now, ticker] * factor


@kernel
def _buy(
    accounts: Accounts,
    wanted: Floats,
    values: Floats,
    quotes: Quotes,
    limits: Limits,
    charges: Charges,
    covering: bool,
) -> None:
    """Fill the purchases that cover shorts, or the others. They shrink to what can be paid."""
    shares, traded, prices, fill = accounts.shares, accounts.traded, accounts.prices, quotes.fill
    for account, now in enumerate(accounts.row):
        credit = max(limits.max_net - 1, 0.0) * values[account]
        budget, needed = accounts.cash[account] + credit, 0.0
        for ticker in range(shares.shape[1]):
            held, earlier = shares[account, ticker], traded[account, ticker]
            size = _to_buy(wanted[account, ticker], held, covering)
            if size > 0:
                factor = 1 + _move(earlier + size, charges.impact[now, ticker], charges.slippage)
                repricing = earlier * (fill[now, ticker] * factor - prices[account, ticker])
                needed += (size * fill[now, ticker] * factor + repricing) * (1 + charges.fee_rate)
                budget -= charges.fee_per_order if earlier == 0 else 0.0
            if held < 0 and not (covering or limits.shorts_fund_longs):
                budget += held * fill[now, ticker]
        if needed == 0 or budget <= min(limits.band, ROUNDING) * values[account]:
            continue
        affordable = min(1.0, budget / needed)
        for ticker in range(shares.shape[1]):
            size = _to_buy(wanted[account, ticker], shares[account, ticker], covering)
            if affordable < 1:
                size *= affordable
                size = _whole(size, quotes.lot[now, ticker]) if len(quotes.lot) else size
            if size > 0:
                # A purchase that goes on from a cover is one fill, at one price.
                earlier = traded[account, ticker]
                factor = 1 + _move(earlier + size, charges.impact[now, ticker], charges.slippage)
                repricing = earlier * (fill[now, ticker] * factor - prices[account, ticker])
                outlay = size * fill[now, ticker] * factor + repricing
                fee = outlay * charges.fee_rate + (charges.fee_per_order if earlier == 0 else 0.0)
                accounts.cash[account] = max(accounts.cash[account] - outlay - fee, -credit)
                prices[account, ticker] = fill[now, ticker] * factor
                shares[account, ticker] += size
                traded[account, ticker] += size
                wanted[account, ticker] -= size
                accounts.fees[account, ticker] += fee


@kernel
def _carry(accounts: Accounts, quotes: Quotes, limits: Limits, charges: Charges) -> None:
    """Charge one bar's fee on the shorts, and credit or charge one bar's interest on the cash."""
    for account, now in enumerate(accounts.row):
        cash = accounts.cash[account]
        for ticker in range(accounts.shares.shape[1] if limits.shorts else 0):
            owed = max(-accounts.shares[account, ticker], 0.0) * quotes.fill[now, ticker]
            fee = owed * charges.borrow_rate
            # The conventions of 0.1.0 waived what the cash could not pay.
            fee = fee if limits.shorts_fund_longs else min(fee, max(cash, 0.0))
            cash -= fee
            accounts.fees[account, ticker] += fee
        interest = cash * (quotes.interest[now] + (charges.margin_rate if cash < 0 else 0.0))
        accounts.cash[account], accounts.interest[account] = cash + interest, interest


@kernel
def _close_books(accounts: Accounts, values: Floats, quotes: Quotes) -> None:
    """Mark each account at the close and at the next fill. One at or below zero is written off."""
    shares = accounts.shares
    for account, now in enumerate(accounts.row):
        before = values[account]
        equity = accounts.cash[account] + _worth(shares, account, quotes.close, now)
        if before <= 0 or equity <= 0:
            accounts.cash[account] = equity = 0.0
            for ticker in range(shares.shape[1]):
                shares[account, ticker] = 0.0
        after = max(accounts.cash[account] + _worth(shares, account, quotes.fill, now + 1), 0.0)
        accounts.returns[account] = after / before - 1 if before > 0 else 0.0
        accounts.row[account], accounts.equity[account] = now + 1, equity


# One account's orders, holdings, prices, the orders that come closest to closing, and lots.
Book = tuple[Floats, Floats, Floats, Floats, Floats]


@kernel
def _cap(book: Book, side: int, limit: float, trim: bool) -> bool:
    """Cut one side's exposure to `limit` in proportion, and say whether that took anything.

    What the orders would add goes first, and then with `trim` what is already held.
    """
    orders, held, prices, exits, lot = book
    for deep in (False, True):
        kept = spare = 0.0
        for ticker in range(len(orders)):
            if side * (held[ticker] + orders[ticker]) >= 0:
                least = exits[ticker] if deep else _closing_part(orders[ticker], held[ticker])
                kept += abs(held[ticker] + least) * prices[ticker]
                spare += abs(orders[ticker] - least) * prices[ticker]
        if kept + spare <= limit + deep * ROUNDING * spare:
            return deep
        allowed = max(limit - kept, 0.0) / spare if spare > 0 else 0.0
        for ticker in range(len(orders)):
            if side * (held[ticker] + orders[ticker]) >= 0:
                least = exits[ticker] if deep else _closing_part(orders[ticker], held[ticker])
                order = least + (orders[ticker] - least) * allowed
                orders[ticker] = _round_toward(order, least, lot[ticker])
        if allowed > 0 or not trim:
            break
    return True


@kernel
def _cap_weights(book: Book, limit: float, trim: bool) -> bool:
    """Cut each position to a value of `limit`, and say whether that took anything."""
    orders, held, prices, exits, lot = book
    cut = False
    for ticker in range(len(orders) if limit < np.inf else 0):
        order, position = orders[ticker], held[ticker] + orders[ticker]
        if abs(position) * prices[ticker] > limit * (1 + ROUNDING):
            least = exits[ticker] if trim else _closing_part(order, held[ticker])
            exact = math.copysign(limit / prices[ticker], position) - held[ticker]
            exact = min(max(exact, min(least, order)), max(least, order))
            orders[ticker], cut = _round_toward(exact, least, lot[ticker]), True
    return cut


@kernel
def _sides(orders: Floats, held: Floats, prices: Floats) -> tuple[float, float]:
    """What the longs and the shorts would be worth after the orders."""
    longs = shorts = 0.0
    for ticker in range(len(orders)):
        value = (held[ticker] + orders[ticker]) * prices[ticker]
        longs, shorts = longs + max(value, 0.0), shorts + max(-value, 0.0)
    return longs, shorts


@kernel
def _cost_of(
    orders: Floats, held: Floats, prices: Floats, impact: Floats, charges: Charges
) -> float:
    """What filling the orders, and carrying the shorts for a bar, would take from the account."""
    cost = 0.0
    for ticker in range(len(orders)):
        size = abs(orders[ticker])
        if size > 0:
            move = _move(size, impact[ticker], charges.slippage)
            rate = move + charges.fee_rate * (1 + math.copysign(move, orders[ticker]))
            cost += size * prices[ticker] * rate + charges.fee_per_order
        cost += max(-held[ticker] - orders[ticker], 0.0) * prices[ticker] * charges.borrow_rate
    return cost


@kernel
def _move(size: float, impact: float, slippage: float) -> float:
    """The share by which a fill of `size` shares moves its own price."""
    return slippage + min(impact * np.sqrt(size), MAX_MOVE * (1 - slippage))


@inlined
def _worth(shares: Floats, account: int, prices: Floats, row: int) -> float:
    total = 0.0
    for ticker in range(shares.shape[1]):
        total += shares[account, ticker] * prices[row, ticker]
    return total


@kernel
def _whole(size: float, lot: float) -> float:
    """`size` in whole lots, rounded toward zero."""
    return np.trunc(size / lot + math.copysign(ROUNDING, size)) * lot


@kernel
def _round_toward(order: float, least: float, lot: float) -> float:
    """`order` in whole lots, rounded toward `least` and never past it."""
    if lot == 0:
        return order
    if order > least:
        return max(np.floor(order / lot) * lot, least)
    return min(np.ceil(order / lot) * lot, least)


@kernel
def _to_buy(order: float, held: float, covering: bool) -> float:
    """The part of an order that covers a short, or that buys anew."""
    if covering:
        return max(min(order, -held), 0.0)
    return max(order, 0.0) if held >= 0 else 0.0


@kernel
def _closing_part(order: float, held: float) -> float:
    return min(max(order, min(-held, 0.0)), max(-held, 0.0))
