"""Simulated markets as arrays, with all that makes a naive test of a signal cry wolf."""

import numpy as np
from scipy.signal import lfilter

from qtcore.data.bars import Candles
from qtcore.evaluation.signal.returns import Returns, shifted

SECTORS = 4


def persistent(random, shape, half_life):
    """Series with a variance of 1."""
    kept = 0.5 ** (1 / half_life)
    shocks = random.standard_normal(shape) * np.sqrt(1 - kept**2)
    shocks[0] = random.standard_normal(shape[1:])
    return lfilter([1], [1, -kept], shocks, axis=0)


def market(seed, days=504, tickers=100, ic=0.0, half_life=20):
    """Returns, and a feature that correlates `ic` with each ticker's own shock in its bar.

    Returns have fat tails, changing volatility, a drift, and market and sector factors. The
    feature is persistent, and shared within sectors too.
    """
    random = np.random.default_rng(seed)
    sector = random.integers(SECTORS, size=tickers)
    own, shared = (persistent(random, (days, width), half_life) for width in (tickers, SECTORS))
    feature = 0.8 * own + 0.6 * shared[:, sector]
    level = np.exp(0.3 * persistent(random, (days, 1), 30))
    volatility, betas = random.uniform(0.01, 0.025, tickers), random.uniform(0.6, 1.4, tickers)

    def moves(share, edge):
        def shocks(width):
            return random.standard_t(4, (days, width)) * np.sqrt(share / 2)

        factors = 0.01 * betas * shocks(1) + 0.004 * shocks(SECTORS)[:, sector]
        returns = (factors + volatility * (shocks(tickers) + edge)) * level + 4e-4 * betas * share
        return 1 + returns.clip(-0.6, 0.6)

    night, day = moves(0.2, 0), moves(0.8, ic * feature)
    close = 50 * np.cumprod(night * day, axis=0)
    open_ = close / day
    candles = Candles(open_, np.maximum(open_, close), np.minimum(open_, close), close, 0 * close)
    return Returns(candles, "next-open", np.ones(close.shape, bool)), feature


def known_past(returns, bars):
    """The return over the last `bars` closes that each decision knows."""
    close, past = returns.candles.close, np.full(returns.candles.close.shape, np.nan)
    past[bars + 1 :] = close[bars:-1] / close[: -bars - 1] - 1
    return past


def known_close(returns):
    close = returns.candles.close
    return np.vstack([np.full_like(close[:1], np.nan), close[:-1]])


def future(returns, bars):
    """`close.shift(-bars) / close - 1` on rows that bear only a date, as a decision sees it."""
    return shifted(returns.candles.close, 1 - bars) / known_close(returns) - 1


def honest_columns(returns, feature, seed):
    """Columns that know nothing of the future, but that tempt a test to say so."""
    random, close = np.random.default_rng(seed), known_close(returns)
    rare = random.random(close.shape) < 0.05
    quarterly = np.arange(len(close)) // 63 * 63
    return {
        "persistent": feature,
        "price": close,
        "last move": known_past(returns, 1),
        "last quarter": known_past(returns, 63),
        "trend": np.arange(len(close))[:, None] + 0 * feature,
        "random walk": random.standard_normal((len(close), 1)).cumsum(axis=0) + 0 * feature,
        "rare": rare * random.integers(-3, 4, close.shape).astype(float),
        "earnings yield": (1 + 0.1 * feature[quarterly]) / close,
        "quarterly price": close[quarterly],
    }
