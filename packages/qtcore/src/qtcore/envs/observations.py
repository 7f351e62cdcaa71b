"""The one observation builder, for training, back-tests and live decisions."""

from typing import Any, Self

import gymnasium
import numpy as np
from pydantic import BaseModel

from qtcore.arrays import Floats, Integers
from qtcore.compiling import kernel
from qtcore.data.panel import Panel
from qtcore.errors import InputError
from qtcore.execution.ledger import Ledger

LIMIT = 5.0
ACCOUNT_FIELDS = 2
MIN_VOLATILITY = 1e-4


class Scaling(BaseModel):
    """Each column's mean and standard deviation over a training period, pooled over its tickers."""

    indicators: list[str]
    news: list[str]
    context: list[str] = []
    mean: list[float]
    deviation: list[float]  # 0 for a column that never varied
    volatility: float  # of an equal-weight portfolio, for one bar

    @classmethod
    def fit(cls, panel: Panel) -> Self:
        rows = slice(panel.warmed_up().first, None)
        ready = panel.ready(rows)
        moments = [
            (values.mean(dtype=float), values.std(dtype=float) if np.ptp(values) else 0.0)
            if values.size
            else (0.0, 0.0)
            for block in (panel.indicators, panel.news, panel.context)
            for column in np.moveaxis(block[rows], 2, 0)
            for values in [column[ready & ~np.isnan(column)]]
        ]
        prices = panel.last_price[rows]
        moves = np.where(ready[:-1], prices[1:] / prices[:-1] - 1, 0)
        market = moves.sum(axis=1) / np.maximum(ready[:-1].sum(axis=1), 1)
        return cls(
            indicators=panel.indicator_names,
            news=panel.news_names,
            context=panel.context_names,
            mean=[mean for mean, _ in moments],
            deviation=[deviation for _, deviation in moments],
            volatility=max(market.std() if market.size else 0.0, MIN_VOLATILITY),
        )

    def apply(self, panel: Panel, rows: slice) -> Floats:
        """The z-scores (T, N, F) of `rows`, clipped, and 0 where a value is missing."""
        absent = [name for name in self.indicators if name not in panel.indicator_names]
        absent += [name for name in self.news if name not in panel.news_names]
        absent += [name for name in self.context if name not in panel.context_names]
        if absent:
            raise InputError(
                f"The agent was trained on {', '.join(absent)}, which this market lacks. "
                "Give the same kind of features, context and indicators as in training."
            )
        sources = [(panel.indicators, panel.indicator_names.index(n)) for n in self.indicators]
        sources += [(panel.news, panel.news_names.index(name)) for name in self.news]
        sources += [(panel.context, panel.context_names.index(name)) for name in self.context]
        scaled = np.stack([block[rows, :, column] for block, column in sources], axis=2)
        scaled -= np.array(self.mean, np.float32)
        # What never varied in training taught the agent nothing, so it stays hidden.
        scaled *= np.array([1 / size if size else 0 for size in self.deviation], np.float32)
        scaled[~np.isfinite(scaled)] = 0
        return np.ascontiguousarray(scaled.clip(-LIMIT, LIMIT, out=scaled))


class Observer:
    """Builds observations for the period that `panel` trades.

    An observation is one block for each ticker: its scaled indicators, news and context for each
    of the last `window` decisions, oldest first, then its weight and the account's share of cash.
    """

    def __init__(self, panel: Panel, scaling: Scaling, window: int) -> None:
        self.window = window
        self.ready = np.ascontiguousarray(panel.ready(slice(panel.first, None)))
        start = panel.first - window + 1
        self.features = scaling.apply(panel, slice(max(start, 0), None))
        if start < 0:
            self.features = np.pad(self.features, [(-start, 0), (0, 0), (0, 0)])
        _, tickers, columns = self.features.shape
        self.space = observation_space(tickers, window, columns)

    def __call__(self, ledger: Ledger) -> Floats:
        accounts, prices = ledger.accounts, ledger.last_price
        return _observe(
            self.features, self.window, accounts.row, accounts.cash, accounts.shares, prices
        )


def observation_space(tickers: int, window: int, columns: int) -> gymnasium.spaces.Box[Any]:
    size = tickers * (window * columns + ACCOUNT_FIELDS)
    return gymnasium.spaces.Box(-LIMIT, LIMIT, (size,), np.float32)


@kernel
def _observe(
    features: Floats, window: int, row: Integers, cash: Floats, shares: Floats, last_price: Floats
) -> Floats:
    copies, tickers = shares.shape
    columns = features.shape[2]
    seen = np.empty((copies, tickers, window * columns + ACCOUNT_FIELDS), np.float32)
    for account in range(copies):
        # An episode's final observation repeats the last row, since the next is another period's.
        now = min(row[account], len(last_price) - 1)
        value = cash[account]
        for ticker in range(tickers):
            value += shares[account, ticker] * last_price[now, ticker]
        per_dollar = 1 / value if value > 0 else 0.0
        for ticker in range(tickers):
            for bar in range(window):
                for column in range(columns):
                    # An unsigned index spares the check for wrap-around, so this vectorises.
                    place = np.uint64(bar * columns + column)
                    seen[account, ticker, place] = features[now + bar, ticker, column]
            weight = shares[account, ticker] * last_price[now, ticker] * per_dollar
            seen[account, ticker, -2] = min(max(weight, -LIMIT), LIMIT)
            seen[account, ticker, -1] = min(max(cash[account] * per_dollar, -LIMIT), LIMIT)
    return seen.reshape(copies, -1)
