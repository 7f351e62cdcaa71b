"""How a trained model turns its inputs into trades, in a form that can be stored."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from primorl.edges.inputs import Input, Reader
from primorl.portfolio.rule import Mandate, Outlook, Pace, step
from qtcore.arrays import Floats
from qtcore.data.panel import Panel
from qtcore.execution.backtesting import Trader
from qtcore.execution.ledger import Ledger

SAMPLE = 20_000  # decisions on which the inputs' shares are measured
MATTERS = 0.05  # of the largest input's weight
HALF_LIVES_TO_FADE = 5


class Plan(BaseModel, frozen=True, allow_inf_nan=False):
    """The `inputs` of a model's views, and the `pace` at which it trades on them.

    `restrained` says why it holds the benchmark instead, if it does.
    """

    mandate: Mandate
    inputs: list[Input] = []
    pace: dict[str, list[float]] = {}
    restrained: str | None = None

    @property
    def news_memory(self) -> int:
        """The bars over which the news that matters to it has faded."""
        if self.restrained:
            return 0
        weights = np.abs(np.broadcast_to(self.pace["tilt"], len(self.inputs)))
        half_lives = [
            one.half_life
            for one, weight in zip(self.inputs, weights, strict=True)
            if weight >= MATTERS * weights.max()
            and any(column.kind in ("news", "coverage") for column in one.columns)
        ]
        return HALF_LIVES_TO_FADE * max(half_lives, default=0)

    def at(self, pace: Pace) -> Self:
        numbers = {name: np.ravel(part).tolist() for name, part in pace._asdict().items()}
        return self.model_copy(update={"pace": numbers})

    def paced(self) -> Pace:
        return Pace(**{name: np.array(part, np.float32) for name, part in self.pace.items()})

    def trader(self, panel: Panel, view: Callable[[Floats], Floats] | None = None) -> Trader:
        """Trade on the `view` of the inputs (..., K), or else on the inputs themselves."""
        reader = Reader(panel)
        views, pace = reader.read([]), benchmark_pace(self.mandate, 0)
        if not self.restrained:
            views = reader.read(self.inputs)
            views = view(views) if view else views
            pace = self.paced()
        outlook = Outlook.of(views, reader.risk, slice(panel.first, None))
        aims = outlook.aims(pace)

        def trader(ledger: Ledger) -> Floats:
            row, weights = ledger.accounts.row, ledger.weights()
            now = Outlook(*(array[row] for array in outlook))
            target = step(weights, aims[row], now, pace, self.mandate)
            moved = ~np.isclose(target, weights, rtol=0, atol=1e-7)
            return ledger.placeable(ledger.orders_for(np.where(moved, target, np.nan)))

        return trader

    def input_shares(self, reader: Reader, view: Callable[[Floats], Floats]) -> pd.Series:
        """Each input's share of the decisions in the period of `reader`."""
        if self.restrained:
            return pd.Series({f"none: it holds the benchmark, as {self.restrained}": 1.0})
        seen = reader.read(self.inputs)[reader.traded]
        seen = seen[:: -(-len(seen) // SAMPLE)]
        return input_shares(view, seen, [one.label for one in self.inputs])


def benchmark_pace(mandate: Mandate, views: int) -> Pace:
    """Return to equal weights at every bar, or stay in cash if the account is market-neutral."""
    none = np.zeros(views, np.float32)
    return Pace(tilt=none, timing=none, base=mandate.benchmark, rate=1, band=0)


def input_shares(
    decide: Callable[[Floats], Floats], seen: Floats, labels: Sequence[str]
) -> pd.Series:
    """How far decisions move when each input (the last axis) is put at its mean, as shares of 1."""
    decisions, others = decide(seen), 1 - np.eye(len(labels), dtype=np.float32)
    changes = [np.abs(decide(seen * kept) - decisions).mean(dtype=float) for kept in others]
    shares = pd.Series(changes, labels).groupby(level=0).sum()
    return (shares / (shares.sum() or 1)).sort_values(ascending=False)
