"""Measures of an account. Returns are simple, one for each bar, along the last axis.

A flat account's ratios are 0. A ratio of a gain to no risk at all is infinite.
"""

import numpy as np

from qtcore.arrays import Floats
from qtcore.clock import SESSIONS_PER_YEAR
from qtcore.data.panel import Panel
from qtcore.execution.backtesting import Backtest, Trader, backtest
from qtcore.execution.terms import Terms

# Equal returns can differ by a rounding error, which is no risk to divide by.
FLAT = 1e-12
TAIL = 0.05

# A yearly interest rate, as one number or as one for each bar.
Rate = float | Floats


def measure(record: Backtest, periods_per_year: float, risk_free: Rate = 0.0) -> dict[str, float]:
    """Compute the performance and risk metrics of a back-test.

    Parameters
    ----------
    record
        The result of `backtest`.
    periods_per_year
        The number of bars in a year, such as a panel's `periods_per_year`.
    risk_free
        The yearly risk-free rate as a fraction, either one number or one for each bar.

    Returns
    -------
    dict
        The columns of `metrics.csv` that need no benchmark, from `cumulative_return` and `sharpe`
        to `trades`. Returns are fractions, and `max_drawdown` is negative. The ratios of an account
        that never moves are 0.
    """
    returns = record.returns
    yearly_volatility = volatility(returns, periods_per_year)
    sessions = 365 if periods_per_year % 365 == 0 else SESSIONS_PER_YEAR
    measures = {
        "cumulative_return": cumulative_return(returns),
        "sharpe": sharpe_ratio(returns, periods_per_year, risk_free),
        "volatility": yearly_volatility,
        "max_drawdown": max_drawdown(returns),
        "annual_return": annual_return(returns, periods_per_year),
        "daily_volatility": yearly_volatility / sessions**0.5,
        "sortino": sortino_ratio(returns, periods_per_year, risk_free),
        "calmar": calmar_ratio(returns, periods_per_year),
        "cvar": conditional_value_at_risk(returns),
        "turnover": turnover(record).mean() * periods_per_year,
        "exposure": np.abs(record.weights).sum(axis=1).mean(),
        "costs": record.fees.sum(),
        "hit_rate": hit_rate(returns),
        "outperformance_rate": outperformance_rate(record),
        "trades": np.count_nonzero(record.traded),
    }
    return {name: float(value) for name, value in measures.items()}


def backtested_sharpe(panel: Panel, terms: Terms, trader: Trader) -> float:
    """The Sharpe ratio that `trader` earns in the period of `panel`."""
    returns, rates = backtest(panel, terms, trader).returns, panel.risk_free[panel.first :]
    rates = np.nan_to_num(rates) * (not terms.conventions)
    return float(sharpe_ratio(returns, panel.periods_per_year, rates))


def excess_returns(returns: Floats, periods_per_year: float, risk_free: Rate) -> Floats:
    """Returns less each bar's part of a yearly rate."""
    return returns - ((1 + risk_free) ** (1 / periods_per_year) - 1)


def cumulative_return(returns: Floats) -> Floats:
    return np.prod(1 + returns, axis=-1) - 1


def annual_return(returns: Floats, periods_per_year: float) -> Floats:
    """The yearly rate that compounds to the same result."""
    with np.errstate(over="ignore"):
        return (1 + cumulative_return(returns)) ** (periods_per_year / returns.shape[-1]) - 1


def volatility(returns: Floats, periods_per_year: float) -> Floats:
    """The annualised standard deviation."""
    return returns.std(axis=-1, ddof=1) * periods_per_year**0.5


def sharpe_ratio(returns: Floats, periods_per_year: float, risk_free: Rate = 0.0) -> Floats:
    """The annualised mean excess return over its standard deviation, or 0 if that is 0."""
    excess = excess_returns(returns, periods_per_year, risk_free)
    mean, deviation = excess.mean(axis=-1), excess.std(axis=-1, ddof=1)
    deviation = np.where(returns.std(axis=-1) > FLAT, deviation, 0)
    ratio = np.divide(mean, deviation, out=np.zeros_like(mean), where=deviation > FLAT)
    return ratio * periods_per_year**0.5


def sortino_ratio(returns: Floats, periods_per_year: float, risk_free: Rate = 0.0) -> Floats:
    """Like the Sharpe ratio, but only returns below the risk-free rate count as risk."""
    moves = np.any(returns != 0, axis=-1, keepdims=True)
    excess = np.where(moves, excess_returns(returns, periods_per_year, risk_free), 0.0)
    downside = np.sqrt(np.mean(np.minimum(excess, 0) ** 2, axis=-1))
    return _gain_over_risk(excess.mean(axis=-1), downside) * periods_per_year**0.5


def drawdowns(returns: Floats) -> Floats:
    """How far below its peak the account is at each bar. The starting cash is the first peak."""
    growth = np.cumprod(1 + returns, axis=-1)
    return growth / np.maximum(np.maximum.accumulate(growth, axis=-1), 1) - 1


def max_drawdown(returns: Floats) -> Floats:
    return drawdowns(returns).min(axis=-1)


def calmar_ratio(returns: Floats, periods_per_year: float) -> Floats:
    """The annual return over the deepest drawdown."""
    return _gain_over_risk(annual_return(returns, periods_per_year), -max_drawdown(returns))


def conditional_value_at_risk(returns: Floats, tail: float = TAIL) -> Floats:
    """The mean return of the worst `tail` of the bars."""
    worst = int((returns.shape[-1] - 1) * tail) + 1
    return np.sort(returns, axis=-1)[..., :worst].mean(axis=-1)


def hit_rate(returns: Floats) -> Floats:
    """Of the bars in which the account's value moved, the share in which it rose."""
    return np.sum(returns > 0, axis=-1) / np.maximum(np.sum(returns != 0, axis=-1), 1)


def outperformance_rate(record: Backtest) -> float:
    """Of the price moves from one fill to the next, the share that the account was right about.

    Long is right before a rise, and short or out is right before a fall.
    """
    moves = np.diff(record.prices, axis=0, append=record.close[-1:])
    moved = (moves != 0) & (record.prices > 0)
    right = moved & ((moves > 0) == (record.shares > 0))
    return right.sum() / max(moved.sum(), 1)


def turnover(record: Backtest) -> Floats:
    """The value bought and sold in each bar, over the account's value at the close before."""
    traded = np.abs(record.traded * record.prices).sum(axis=1)
    before = np.concatenate([[record.starting_cash], record.equity[:-1]])
    return np.divide(traded, before, out=np.zeros_like(traded), where=before > 0)


def _gain_over_risk(gain: Floats, risk: Floats) -> Floats:
    riskless = np.where(gain > FLAT, np.inf, 0.0)
    return np.divide(gain, risk, out=riskless, where=risk > FLAT)
