"""The answer to a request for orders."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import pandas as pd

from qtcore.arrays import Floats

DECIMALS = 9


def by_ticker(tickers: Sequence[str], amounts: Floats) -> dict[str, float]:
    """The amounts that are not 0, with whole ones as integers."""
    rounded = zip(tickers, amounts.round(DECIMALS).tolist(), strict=True)
    return {name: int(size) if size.is_integer() else size for name, size in rounded if size}


@dataclass(frozen=True)
class Decision:
    """One session's orders, in real shares.

    Attributes
    ----------
    session
        The session in which the orders are to fill.
    strategy
        The name of the strategy that decided.
    shares
        The number of shares to buy of each ticker that trades. It is negative for a sale.
    resulting
        The shares held of each ticker once the orders have filled.
    weights
        Each of those holdings' share of the account, at the last prices.
    seen
        Each ticker's last price, indicators, news and context, with None where one is unknown.
    seeds
        The seeds whose models took part.
    trained_through
        The last session that the models learned from, or None for a rule.
    notes
        Remarks on the data and on rounding.
    orders
        The orders as a table of `ticker` and `shares`.
    features
        The values of `seen`, with one row for each ticker.
    """

    session: date
    strategy: str
    shares: dict[str, float]
    resulting: dict[str, float]
    weights: dict[str, float]
    seen: dict[str, dict[str, float | None]]
    seeds: list[int]
    trained_through: date | None
    notes: list[str]

    @property
    def orders(self) -> pd.DataFrame:
        return pd.DataFrame(self.shares.items(), columns=["ticker", "shares"])

    @property
    def positions(self) -> pd.DataFrame:
        """The `order`, `target_weight` and resulting `position` of each ticker traded or held."""
        columns = {"order": self.shares, "target_weight": self.weights, "position": self.resulting}
        return pd.DataFrame(columns, dtype=float).fillna(0).sort_index().rename_axis("ticker")

    @property
    def features(self) -> pd.DataFrame:
        return pd.DataFrame.from_dict(self.seen, orient="index").rename_axis("ticker")

    def as_json(self) -> dict[str, Any]:
        """Convert the decision to the form that the command and the HTTP service give.

        Returns
        -------
        dict
            Plain values that `json.dumps` accepts.
        """
        return {
            "session": self.session.isoformat(),
            "strategy": self.strategy,
            "orders": [{"ticker": name, "shares": size} for name, size in self.shares.items()],
            "target_weights": self.weights,
            "positions": self.resulting,
            "features": self.seen,
            "seeds": self.seeds,
            "trained_through": self.trained_through and self.trained_through.isoformat(),
            "notes": self.notes,
        }
