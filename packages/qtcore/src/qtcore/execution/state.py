"""What the kernel works on. Shapes are in rows (T), tickers (N) and accounts (B)."""

from typing import NamedTuple

from qtcore.arrays import Flags, Floats, Integers


class Quotes(NamedTuple):
    """The market by row and ticker. A missing bar is marked at the last close, or 0 before any."""

    tradable: Flags
    ended: Flags
    member: Flags
    fill: Floats  # one row longer: the period's last reward ends at its own last close
    close: Floats
    capacity: Floats  # the most shares that one fill can have
    # A lot in adjusted shares, as the decision knew it and as it is at the fill. The two differ on
    # the day of a split or a dividend. Both are empty if fractions are traded.
    ordered_lot: Floats
    lot: Floats
    interest: Floats  # (T,) on cash, for one bar


class Charges(NamedTuple):
    """The costs, as fractions of the value concerned unless named otherwise."""

    impact: Floats  # (T, N) times the square root of the shares, it moves the price
    slippage: float = 0.0
    fee_rate: float = 0.0
    fee_per_order: float = 0.0
    borrow_rate: float = 0.0  # for one bar
    margin_rate: float = 0.0  # for one bar


class Limits(NamedTuple):
    """What an account may hold, in multiples of its value."""

    shorts: bool
    band: float
    max_weight: float
    max_exposure: float
    min_net: float
    max_net: float
    binding: bool  # False where having to pay for purchases is the only limit
    trim: bool
    shorts_fund_longs: bool


class Accounts(NamedTuple):
    """The state of B accounts in N tickers, and what their latest step did."""

    row: Integers  # (B,) the next decision
    cash: Floats  # (B,)
    shares: Floats  # (B, N)
    traded: Floats  # (B, N) negative for a sale
    prices: Floats  # (B, N) of the fills, and the market's where there was none
    fees: Floats  # (B, N)
    interest: Floats  # (B,) negative if paid
    equity: Floats  # (B,) at the close
    returns: Floats  # (B,) from this fill to the next
