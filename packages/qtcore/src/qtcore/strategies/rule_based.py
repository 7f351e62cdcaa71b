"""Rule-based strategies. Each function makes a fresh one, which serves a single back-test."""

import warnings
from collections.abc import Sequence

import numpy as np

from qtcore.arrays import Flags, Floats
from qtcore.strategies.history import History, Strategy

# A ticker without a bar for this long is taken to be gone, and no cash waits for it.
GONE_AFTER = 5
# A joiner is bought only once, so it waits until there is cash for this much of an equal part.
SMALLEST_ENTRY = 0.1
MONTHS_PER_YEAR = 12
# Older closes weigh less than a rounding error in MACD's slowest average.
MACD_MEMORY = 500
MEAN_VARIANCE_CAP = 0.5
MEAN_VARIANCE_MIN_BARS = 30


def buy_and_hold() -> Strategy:
    """Make the strategy that splits the cash equally and never sells.

    Returns
    -------
    Strategy
        It keeps a ticker's part in cash until that ticker's first bar. In a dated universe, a new
        member waits for the cash of one that has left.
    """
    members_change = False

    def strategy(history: History) -> Floats | None:
        nonlocal members_change
        members_change |= not history.member.all()
        # The cash that an earlier order still needs is not free to share out.
        committed = np.fmax(history.weights, history.pending)
        waiting = (committed == 0) & history.member
        if not (waiting & history.listed).any():
            return None
        recent_bar = np.isfinite(history.candles.close[-GONE_AFTER:]).any(axis=0)
        waiting &= recent_bar | np.isnan(history.close[-1])
        part = max(1 - committed.sum(), 0) / waiting.sum()
        if members_change:  # a joiner takes no more than its part of what leavers freed
            if part < SMALLEST_ENTRY * _equal_part(history):
                return None
            part = min(part, _equal_part(history))
        return np.where(waiting & history.listed, part, np.nan)

    return strategy


def equal_weight() -> Strategy:
    """Make the equal-weight strategy.

    Returns
    -------
    Strategy
        It rebalances the listed members to equal weights at every bar.
    """

    def strategy(history: History) -> Floats:
        return np.where(history.listed, _equal_part(history), np.nan)

    return strategy


def momentum() -> Strategy:
    """Make the one-bar momentum strategy.

    Returns
    -------
    Strategy
        It holds an equal part of each ticker while its close is above the close before.
    """
    return moving_average(2)


def moving_average(bars: int) -> Strategy:
    """Make a moving-average strategy.

    Parameters
    ----------
    bars
        The number of closes in the simple moving average.

    Returns
    -------
    Strategy
        It holds an equal part of each ticker while its close is above that average.
    """

    def strategy(history: History) -> Floats | None:
        if len(history.close) < bars:
            return None
        # The mean of equal prices can round to just below them; that of their differences cannot.
        above = (history.close[-1] - history.close[-bars:]).mean(axis=0) > 0
        return in_or_out(history, buy=above, sell=~above)

    return strategy


def macd(fast: int = 12, slow: int = 26, signal: int = 9) -> Strategy:
    """Make a MACD strategy.

    Parameters
    ----------
    fast, slow
        The spans in bars of the two exponential averages whose difference is the MACD.
    signal
        The span of the exponential average of the MACD.

    Returns
    -------
    Strategy
        It holds an equal part of each ticker while its MACD is above the signal line.
    """
    averages = [_ExponentialAverage(span) for span in (fast, slow, signal)]
    fast_line, slow_line, signal_line = averages

    def strategy(history: History) -> Floats | None:
        if len(history.close) == 0:
            return None
        for close in history.close[-MACD_MEMORY if history.step == 0 else -1 :]:
            line = fast_line.add(close) - slow_line.add(close)
            above = line > signal_line.add(line)
        return in_or_out(history, buy=above, sell=~above)

    return strategy


def random_trades(seed: int | Sequence[int], buy: float = 0.2, sell: float = 0.2) -> Strategy:
    """Make a strategy that trades at random.

    Parameters
    ----------
    seed
        The same seed gives the same trades.
    buy, sell
        The probabilities of buying and of selling each ticker at each bar.

    Returns
    -------
    Strategy
        It buys an equal part of a ticker that it does not hold, and sells a whole holding.
    """
    random = np.random.default_rng(seed)

    def strategy(history: History) -> Floats:
        draws = random.random(len(history.tickers))
        return in_or_out(history, buy=draws < buy, sell=draws >= 1 - sell)

    return strategy


def mean_variance() -> Strategy:
    """Make a long-only mean-variance strategy, with a Ledoit-Wolf covariance.

    Returns
    -------
    Strategy
        Each month it moves to the weights that had the best Sharpe ratio over the past year. With
        three or more tickers, no weight exceeds one half.
    """
    due = 0

    def strategy(history: History) -> Floats | None:
        nonlocal due
        year = round(history.periods_per_year)
        closes = history.close[-year - 1 :]
        if history.step < due or len(closes) <= MEAN_VARIANCE_MIN_BARS:
            return None
        due = history.step + round(year / MONTHS_PER_YEAR)
        usable = history.listed & np.isfinite(closes[0]) & (np.ptp(closes, axis=0) > 0)
        returns = closes[1:, usable] / closes[:-1, usable] - 1
        weights = np.zeros(len(usable))
        if usable.any():
            risk_free = (1 + history.risk_free) ** (1 / year) - 1
            weights[usable] = _best_sharpe_weights(returns, risk_free)
        return weights

    return strategy


def in_or_out(history: History, buy: Flags, sell: Flags) -> Floats:
    """Weights that give a ticker its equal part on entry, and leave it alone until the exit."""
    # A ticker that is still being sold counts as out, so that a new signal calls the sale off.
    enters = buy & history.listed & ((history.weights == 0) | (history.pending == 0))
    return np.where(enters, _equal_part(history), np.where(sell, 0.0, np.nan))


def _equal_part(history: History) -> float:
    counted = history.listed | (history.member & (history.weights != 0))
    return 1 / max(int(np.count_nonzero(counted)), 1)


def _best_sharpe_weights(returns: Floats, risk_free: float) -> Floats:
    """Long-only and capped. With no allowed mix above the risk-free rate, the least variance."""
    tickers = returns.shape[1]
    if tickers == 1:
        return np.ones(1)
    from skfolio.moments import LedoitWolf
    from skfolio.optimization import MeanRisk, ObjectiveFunction
    from skfolio.prior import EmpiricalPrior

    # A cap of one half would leave two tickers no choice.
    cap = MEAN_VARIANCE_CAP if tickers > 2 else 1.0
    best_mean = np.sort(returns.mean(axis=0))[-round(1 / cap) :].mean()
    model = MeanRisk(
        objective_function=ObjectiveFunction.MAXIMIZE_RATIO
        if best_mean > risk_free
        else ObjectiveFunction.MINIMIZE_RISK,
        prior_estimator=EmpiricalPrior(covariance_estimator=LedoitWolf()),
        max_weights=cap,
        risk_free_rate=risk_free,
    )
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return np.clip(model.fit(returns).weights_, 0, cap)


class _ExponentialAverage:
    """Of each ticker's values so far, and NaN until `span` of them have been seen."""

    def __init__(self, span: int) -> None:
        self.span = span
        self.seen: Floats = np.zeros(1)
        self.mean: Floats = np.zeros(1)

    def add(self, values: Floats) -> Floats:
        self.seen = self.seen + np.isfinite(values)
        # The first `span` values are averaged plainly, which is how TA-Lib starts too.
        rate = np.where(self.seen > self.span, 2 / (self.span + 1), 1 / np.maximum(self.seen, 1))
        self.mean = np.where(np.isnan(values), self.mean, self.mean + rate * (values - self.mean))
        return np.where(self.seen >= self.span, self.mean, np.nan)
