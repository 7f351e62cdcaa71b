"""How much money a strategy could take: its positions, held again by larger accounts."""

import math

import numpy as np
import pandas as pd

from qtcore.arrays import Floats
from qtcore.data.panel import Panel
from qtcore.evaluation.metrics import Rate, sharpe_ratio
from qtcore.execution.backtesting import Backtest
from qtcore.execution.ledger import Ledger
from qtcore.execution.terms import Terms

LARGEST_POWER, FEWEST_SIZES = 10, 3
# The recorded positions have been through these rules already.
AS_RECORDED = {"lot": 0, "no_trade_band": 0, "volatility_target": None, "risk_off": None}


def size_matters(panel: Panel, terms: Terms) -> bool:
    """Whether a larger order gets a worse fill, which takes volumes and terms that use them."""
    has_volumes = np.isfinite(panel.usual_volume[panel.first :]).any()
    return bool(has_volumes and (terms.impact or terms.max_volume_share))


def capacity(record: Backtest, panel: Panel, terms: Terms, risk_free: Rate) -> pd.DataFrame:
    """The `sharpe` and `exposure` of the record's own starting `cash` and of larger sums.

    Each account trades when the record did, toward the same weights. It pays its own impact, and
    goes on in the next bars with an order that is too large for one fill. Its `shortfall` is how
    far its positions were from those that it aimed at, as a share of them.
    """
    sizes = _sizes(record.starting_cash)
    ledger = Ledger(panel, terms.model_copy(update=AS_RECORDED), copies=len(sizes))
    accounts = ledger.accounts
    accounts.cash[:] = accounts.equity[:] = sizes
    before = np.append(record.starting_cash, record.equity[:-1])
    equity = np.vstack([sizes, np.empty((ledger.length, len(sizes)))])
    held, missing = np.zeros((2, len(sizes)))
    unfinished = np.zeros(accounts.shares.shape, bool)
    for row in range(ledger.length):
        scale = accounts.equity / (before[row] or np.inf)
        gaps = scale[:, None] * record.shares[row] - accounts.shares
        orders = np.where(unfinished | (record.traded[row] != 0), gaps, 0.0)
        unfinished = np.abs(orders) > ledger.quotes.capacity[row]
        ledger.step(orders)
        missing += _ratio(np.abs(orders - accounts.traded) @ record.close[row], accounts.equity, 0)
        equity[row + 1] = accounts.equity
        held += _ratio(np.abs(accounts.shares) @ record.close[row], accounts.equity, 0)
    returns = _ratio(equity[1:], equity[:-1], 1).T - 1
    sharpes = sharpe_ratio(returns, panel.periods_per_year, risk_free)
    aimed = np.abs(record.weights).sum() or np.inf
    table = {"sharpe": sharpes, "exposure": held / ledger.length, "shortfall": missing / aimed}
    return pd.DataFrame({"cash": sizes} | table)


def _sizes(cash: float) -> Floats:
    first = math.floor(math.log10(cash)) + 1
    powers = np.arange(first, max(LARGEST_POWER + 1, first + FEWEST_SIZES - 1))
    return np.append(cash, 10.0**powers)


def _ratio(values: Floats, equity: Floats, if_ruined: float) -> Floats:
    return np.divide(values, equity, out=np.full(values.shape, float(if_ruined)), where=equity > 0)
