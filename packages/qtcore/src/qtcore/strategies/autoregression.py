"""QTMRL's ARIMA baseline."""

import numpy as np

from qtcore.arrays import Floats
from qtcore.strategies.history import History, Strategy
from qtcore.strategies.rule_based import in_or_out

LAGS = 5
THRESHOLD = 0.005
MIN_BARS, MAX_BARS = 60, 2_520


def arima() -> Strategy:
    """Make QTMRL's ARIMA(5, 1, 0) baseline, on the logarithm of each ticker's close.

    Returns
    -------
    Strategy
        It buys when the forecast is a rise of more than 0.5%, and sells when it is such a fall. The
        model is fitted on the past at the start, and again each year.
    """
    coefficients: Floats = np.empty(0)

    def strategy(history: History) -> Floats | None:
        nonlocal coefficients
        if history.step % round(history.periods_per_year) == 0:
            coefficients = np.array([fit(close) for close in history.close[-MAX_BARS:].T]).T
        if len(history.close) <= LAGS:
            return None
        latest_first = np.diff(np.log(history.close[-LAGS - 1 :]), axis=0)[::-1]
        expected = (coefficients * latest_first).sum(axis=0)
        return in_or_out(history, buy=expected > THRESHOLD, sell=expected < -THRESHOLD)

    return strategy


def fit(close: Floats) -> Floats:
    """The weights of the last five moves, latest first; zeros if there is too little to go on."""
    from statsmodels.tsa.arima.estimators.burg import burg

    moves = np.diff(np.log(close[np.isfinite(close)]))
    if len(moves) < MIN_BARS or not moves.any():
        return np.zeros(LAGS)
    return burg(moves, ar_order=LAGS, demean=False)[0].ar_params
