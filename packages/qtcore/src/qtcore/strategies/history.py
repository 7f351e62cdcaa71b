"""Strategies as plain functions, which are shown the past and nothing else."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from qtcore.arrays import Flags, Floats
from qtcore.compiling import kernel
from qtcore.data.bars import Candles
from qtcore.data.panel import Panel
from qtcore.errors import InputError
from qtcore.execution.backtesting import Trader
from qtcore.execution.ledger import Ledger


@dataclass(frozen=True)
class History:
    """What a strategy knows at one decision about N tickers.

    The tables over time are read-only, and their latest row comes last.

    Attributes
    ----------
    tickers
        The names of the N columns.
    step
        The number of decisions that were already taken in this period.
    candles
        (bars, N) each. The finished bars, which are NaN where a ticker had none.
    close
        (bars, N). The closes, with the last one carried over a missing bar.
    listed
        (N,). Whether each ticker has the latest bar and is a member.
    member
        (N,). Whether each ticker is in the universe and above its floors.
    news
        An array (decisions, N) for each feature, which is 0 where no news arrived.
    context
        An array (decisions, N) for each context column, which is NaN where unknown or stale.
    weights
        (N,). Each holding's share of the account, at the last known prices.
    pending
        (N,). The target weight of each earlier order that is still being filled, and otherwise NaN.
    risk_free
        The yearly risk-free rate, as a fraction.
    periods_per_year
        The number of bars in a year.
    """

    tickers: list[str]
    step: int
    candles: Candles
    close: Floats
    listed: Flags
    member: Flags
    news: dict[str, Floats]
    context: dict[str, Floats]
    weights: Floats
    pending: Floats
    risk_free: float
    periods_per_year: float


Strategy = Callable[[History], ArrayLike | Mapping[str, float] | None]
"""A function from a `History` to target weights, as a sequence or by ticker.

NaN leaves one holding as it is, and None leaves all of them. A ticker that a mapping leaves out is
sold.
"""


def follow(strategy: Strategy) -> Trader:
    """Turn a strategy into a trader for `backtest`.

    An order that is too large for one fill, or that meets a halt or a missing bar, goes on in the
    next bars until the strategy names another weight for its ticker. Under `volatility_target` or
    `risk_off`, the strategy sees the account that it would have had without them.

    Parameters
    ----------
    strategy
        A function from the `History` of one decision to target weights, as a sequence or by ticker.
        NaN leaves one holding as it is, and None leaves all of them.

    Returns
    -------
    callable
        A trader, which orders whatever brings the account to those weights.

    Examples
    --------
    >>> trader = qtcore.follow(lambda history: {"CRM": 0.6, "NFLX": 0.4})
    """
    real, imagined = _Orders(), _Orders()
    plain: Ledger | None = None
    past: _Past | None = None

    def wanted(ledger: Ledger, orders: _Orders) -> Floats:
        nonlocal past
        if past is None or past.panel is not ledger.panel:
            past = _Past(ledger.panel)
        return _in_order(strategy(past(ledger, orders.pending(ledger))), ledger.panel.tickers)

    def trader(ledger: Ledger) -> Floats:
        nonlocal plain
        if ledger.overlay is None:
            return real(ledger, wanted(ledger, real))
        # On the real account a strategy would take the overlay's sales for its own.
        row = int(ledger.accounts.row[0])
        if plain is None or row == 0:
            plain = ledger.without_overlay()
        weights = wanted(plain, imagined)
        orders = imagined(plain, weights)
        kept = plain.weights_after(orders)[0]
        plain.step(orders)
        if not ledger.terms.volatility_target:  # what the overlay has not touched is left to drift
            untouched = ledger.overlay.invested[max(row - 1, 0)]
            kept[untouched & (ledger.accounts.shares[0] * kept > 0)] = np.nan
        return real(ledger, np.where(np.isnan(weights), kept, weights))

    return trader


class _Orders:
    """Gives one account's orders for weights, and for the earlier ones that could not be filled."""

    def __init__(self) -> None:
        self.unfilled: Floats | None = None

    def pending(self, ledger: Ledger) -> Floats:
        """The weights (N,) that are still to be reached, of tickers that are still members."""
        row, member = ledger.accounts.row.item(0), ledger.quotes.member
        if self.unfilled is None or row == 0:
            return np.full(member.shape[1], np.nan)
        return np.where(member[row], self.unfilled, np.nan)

    def __call__(self, ledger: Ledger, weights: Floats) -> Floats:
        row, quotes = ledger.accounts.row.item(0), ledger.quotes
        if self.unfilled is not None:
            weights = np.where(np.isnan(weights), self.pending(ledger), weights)
        orders = ledger.orders_for(weights[None])
        # This reads the bar's outcome, but only for the next decision, which knows it.
        lapses = bool(ledger.terms.conventions)  # in 0.1.0, an order without a bar lapsed
        self.unfilled = _unfilled(
            weights,
            orders[0],
            quotes.capacity[row],
            quotes.tradable[row],
            quotes.ended[row],
            lapses,
        )
        return orders


@kernel
def _unfilled(
    weights: Floats, orders: Floats, capacity: Floats, tradable: Flags, ended: Flags, lapses: bool
) -> Floats | None:
    """The weights whose orders the bar cannot fill, if any, with NaN for the others."""
    left, some = np.full(len(weights), np.nan), False
    for ticker in range(len(weights)):
        most = capacity[ticker] if tradable[ticker] or lapses else 0.0
        if abs(orders[ticker]) > most and not ended[ticker]:
            left[ticker], some = weights[ticker], True
    return left if some else None


class _Past:
    """Read-only views of a panel, of which each decision's history is a slice."""

    def __init__(self, panel: Panel) -> None:
        self.panel, self._lag = panel, panel.clock.bar_lag
        self._candles = [_read_only(field) for field in panel.candles]
        self._close = _read_only(panel.last_price[self._lag :])
        self._news, self._context = (
            dict(zip(names, np.moveaxis(_read_only(values), 2, 0), strict=True))
            for names, values in [
                (panel.news_names, panel.news),
                (panel.context_names, panel.context),
            ]
        )

    def __call__(self, ledger: Ledger, pending: Floats) -> History:
        panel, step = self.panel, ledger.accounts.row.item(0)
        now = panel.first + step
        bars, decisions, member = slice(now + 1 - self._lag), slice(now + 1), panel.member[now]
        return History(
            tickers=panel.tickers,
            step=step,
            candles=Candles(*[field[bars] for field in self._candles]),
            close=self._close[bars],
            listed=panel.listed[now] & member,
            member=member.copy(),
            news={name: values[decisions] for name, values in self._news.items()},
            context={name: values[decisions] for name, values in self._context.items()},
            weights=ledger.weights()[0],
            pending=pending,
            risk_free=ledger.risk_free.item(step),
            periods_per_year=panel.periods_per_year,
        )


def _read_only(values: Floats) -> Floats:
    view = values.view()
    view.flags.writeable = False
    return view


def _in_order(weights: ArrayLike | Mapping[str, float] | None, tickers: list[str]) -> Floats:
    if weights is None:
        return np.full(len(tickers), np.nan)
    if isinstance(weights, Mapping | pd.Series):
        if strangers := set(weights.keys()) - set(tickers):
            raise InputError(f"A strategy gave weights for {strangers}, which it does not trade.")
        weights = [weights.get(ticker, 0.0) for ticker in tickers]
    ordered = np.array(weights, np.float64, ndmin=1)
    if ordered.shape != (len(tickers),):
        raise InputError(f"A strategy gave {ordered.size} weights for {len(tickers)} ticker(s).")
    return ordered
