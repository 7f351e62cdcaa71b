"""The answer to a request for orders."""

from dataclasses import dataclass
from datetime import date
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Decision:
    """One session's orders.

    Attributes
    ----------
    shares
        What to buy, or to sell if negative, for each ticker that trades.
    seen
        Each ticker's last price, indicators, news and context.
    trained_through
        The last session that the models learned from, or None for a rule.
    """

    session: date
    strategy: str
    shares: dict[str, float]
    seen: dict[str, dict[str, float | None]]
    seeds: list[int]
    trained_through: date | None
    notes: list[str]

    @property
    def orders(self) -> pd.DataFrame:
        return pd.DataFrame(self.shares.items(), columns=["ticker", "shares"])

    @property
    def features(self) -> pd.DataFrame:
        return pd.DataFrame.from_dict(self.seen, orient="index").rename_axis("ticker")

    def as_json(self) -> dict[str, Any]:
        return {
            "session": self.session.isoformat(),
            "strategy": self.strategy,
            "orders": [{"ticker": name, "shares": size} for name, size in self.shares.items()],
            "features": self.seen,
            "seeds": self.seeds,
            "trained_through": self.trained_through and self.trained_through.isoformat(),
            "notes": self.notes,
        }
