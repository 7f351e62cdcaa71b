"""The risk overlay, which scales any strategy's whole portfolio before the ledger fills it."""

from dataclasses import replace

import numpy as np

from qtcore.arrays import Flags, Floats
from qtcore.data.panel import Panel
from qtcore.data.trailing import turbulence
from qtcore.errors import InputError, unknown_name
from qtcore.execution.state import Accounts
from qtcore.execution.terms import DUST, Terms

TURBULENCE = "turbulence"
# A portfolio's volatility is estimated on so many past bars, and on no fewer than the second.
VOLATILITY_BARS, FEWEST_BARS = 60, 10


def with_turbulence(panel: Panel) -> Panel:
    """The panel with the turbulence index as one more context column."""
    index = turbulence(panel.last_price, panel.member).astype(np.float32)
    column = np.broadcast_to(index[:, None, None], (*panel.listed.shape, 1))
    context = np.concatenate([panel.context, column], axis=2)
    return replace(panel, context=context, context_names=[*panel.context_names, TURBULENCE])


def risk_on(panel: Panel, terms: Terms) -> Flags:
    """(T, N) for the rows that are traded: where `risk_off` does not call for cash."""
    rows = slice(panel.first, None)
    if not (switch := terms.risk_off):
        return np.ones(panel.listed[rows].shape, bool)
    if (name := switch.column.lower()) not in panel.context_names:
        raise unknown_name("risk_off column", name, {*panel.context_names, TURBULENCE})
    level = panel.context[:, :, panel.context_names.index(name)]
    known = ~np.isnan(level).all(axis=1)
    expired = (np.logical_or.accumulate(known) & ~known & panel.eligible.any(axis=1))[rows]
    if expired.any() and name != TURBULENCE:
        raise InputError(
            f"risk_off has no current {name} on {panel.dates[expired][0]:%Y-%m-%d}. Complete the "
            "context, or set context_days under [data] if its values hold for longer."
        )
    return ~(level[rows] > switch.above)


class Overlay:
    """Aims at `volatility_target` within `max_exposure`, and holds cash while risk is off."""

    def __init__(self, panel: Panel, terms: Terms) -> None:
        self.terms, self.first = terms, panel.first
        self.invested = risk_on(panel, terms) & panel.member[panel.first :]
        if terms.volatility_target:
            self.target = terms.volatility_target / panel.periods_per_year**0.5
            self.returns = np.nan_to_num(panel.last_price[1:] / panel.last_price[:-1] - 1)

    def __call__(self, orders: Floats, accounts: Accounts, last_price: Floats) -> Floats:
        """The orders (B, N) that reach the scaled portfolio."""
        shares, invested = accounts.shares, self.invested[accounts.row]
        if not self.terms.volatility_target:
            return np.where(invested, orders, -shares)
        positions = (shares + orders) * invested
        positions = positions if self.terms.shorts else np.maximum(positions, 0)
        for account, row in enumerate(accounts.row):
            value = accounts.cash[account] + shares[account] @ last_price[row]
            held, now = positions[account] * last_price[row], self.first + row
            past = self.returns[max(now - VOLATILITY_BARS, 0) : now]
            # The rounding error that a sale can leave is no portfolio to scale up.
            holds = np.abs(held).sum() > DUST * value
            if holds and len(past) >= FEWEST_BARS and (risk := (past @ held).std(ddof=1)) > 0:
                most = self.terms.max_exposure / np.abs(held).sum()
                positions[account] *= value * min(self.target / risk, most)
        return positions - shares
