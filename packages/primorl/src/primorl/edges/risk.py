"""A one-factor risk model, as known at each decision."""

from typing import NamedTuple, Self

import numpy as np

from qtcore.arrays import Flags, Floats
from qtcore.compiling import kernel
from qtcore.data.panel import Panel

HALF_LIFE = 60
# A ticker's own variance counts as at least this share of the market's, so one ticker has some.
OWN_FLOOR = 0.1
# A price that has stopped moving must not look free of risk beside the others.
PEER_FLOOR = 0.05
MIN_VARIANCE = 1e-12


class Risk(NamedTuple):
    """Each ticker's return is the market's plus one of its own. Arrays cover all T rows."""

    ready: Flags  # (T, N)
    volatility: Floats  # (T, N), of the whole return
    precision: Floats  # (T, N), one over the own variance, and 0 where a ticker is not ready
    shares: Floats  # (T, N), of the least risky portfolio; they add up to 1
    market_variance: Floats  # (T, 1), of that portfolio

    @classmethod
    def of(cls, panel: Panel) -> Self:
        ready, prices = panel.ready(), panel.last_price
        moves = np.diff(np.log(prices), axis=0, prepend=np.nan).astype(np.float32)
        seen = panel.listed & np.isfinite(moves)
        moves[~seen] = 0
        # The market is what can be traded, or else, during the warm-up, whatever has a price.
        peers = seen & (ready | ~ready.any(axis=1, keepdims=True))
        count = peers.sum(axis=1, keepdims=True)
        market = (moves * peers).sum(axis=1, keepdims=True) / np.maximum(count, 1)
        common = _trailing_mean(market**2, count > 0)
        own = _trailing_mean((moves - market) ** 2, seen)
        typical = (own * peers).sum(axis=1, keepdims=True) / np.maximum(count, 1)
        own = np.maximum(own, PEER_FLOOR * typical) + OWN_FLOOR * common + MIN_VARIANCE
        precision = ready / own
        total = np.maximum(precision.sum(axis=1, keepdims=True), 1)
        arrays = np.sqrt(own + common), precision, precision / total, common + 1 / total
        return cls(ready, *(array.astype(np.float32) for array in arrays))

    def market(self, returns: Floats) -> Floats:
        """The part (T, 1) of `returns` (T, N) that all tickers have in common."""
        return np.einsum("tn,tn->t", returns, self.shares)[:, None]


def outcomes(panel: Panel) -> Floats:
    """The return (T, N) from each decision's fill to the next, for training alone.

    It is 0 where there is none. The last ends at the panel's last close, so that nothing of a
    later period is used.
    """
    candles = panel.candles
    fills = candles.open if panel.clock.fill == "next-open" else candles.close
    returns = np.vstack([fills[1:], candles.close[-1:]]) / fills - 1
    return np.nan_to_num(returns, posinf=0).astype(np.float32)


def _trailing_mean(values: Floats, seen: Flags) -> Floats:
    weight = fading_mean(seen.astype(np.float32), HALF_LIFE)
    return fading_mean((values * seen).astype(np.float32), HALF_LIFE) / np.maximum(weight, 1e-9)


@kernel
def fading_mean(values: Floats, half_life: int) -> Floats:
    """The exponential moving average down each column, starting from 0."""
    rate = np.float32(1 - 0.5 ** (1 / half_life) if half_life else 1)
    means = np.empty(values.shape, np.float32)
    latest = np.zeros(values.shape[1], np.float32)
    for row in range(len(values)):
        for column in range(len(latest)):
            mean = latest[column] + rate * (values[row, column] - latest[column])
            # Numbers that have faded to next to nothing are very slow to compute with.
            means[row, column] = latest[column] = mean if abs(mean) > 1e-12 else 0
    return means
