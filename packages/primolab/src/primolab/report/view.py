"""All that a section of a run's report may draw on."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from primolab.evaluation.outcomes import MAX_HOLDINGS, MEAN, Outcome, Outcomes
from primolab.evaluation.results import Results
from primolab.evaluation.training import TrainingRecord
from primolab.report.plots import INK, LEAD, PALETTE, Timeline, Trace, band, line
from primolab.study.lineup import Role
from qtcore.arrays import Floats

# Tickers times points, which keeps the charts of single tickers to a few megabytes.
MAX_CELLS = 40_000


class Origin(NamedTuple):
    name: str
    written: datetime
    hashes: Mapping[str, str]
    rerun: str


@dataclass(frozen=True)
class RunView:
    """With an account for each ticker, a figure is the mean over the accounts."""

    outcomes: Outcomes
    results: Results
    training: TrainingRecord
    origin: Origin

    @property
    def subject(self) -> str:
        return self.results.verdict.strategy

    @property
    def leading(self) -> list[str]:
        """The subject and the benchmark."""
        return list(dict.fromkeys(filter(None, [self.subject, self.outcomes.benchmark])))

    @property
    def contestants(self) -> list[str]:
        return self.outcomes.named(Role.AGENT, Role.ENSEMBLE, Role.BASELINE)

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(self.outcomes.dates)

    @cached_property
    def colours(self) -> dict[str, str]:
        leading = dict(zip(self.leading, [LEAD, INK], strict=False))
        others = [name for name in self.outcomes.by_strategy if name not in leading]
        return dict(zip(others, cycle(PALETTE))) | leading

    @property
    def per_ticker(self) -> bool:
        return self.outcomes.main_account == MEAN

    @property
    def averaged(self) -> str:
        """A sentence on what the figures are means of, if they are."""
        seeded = self.results.metrics["seed"].nunique() > 1
        over = ["the seeds"] * seeded + ["the tickers' accounts"] * self.per_ticker
        return f"Figures are means over {' and '.join(over)}." if over else ""

    def growth(self, strategy: str) -> Floats:
        """Each seed's equity over the starting cash, shaped (seeds, T)."""
        outcomes = self.outcomes
        return outcomes.series(strategy, "equity").mean(axis=0) / outcomes.study.market.cash

    def lines(self, x: list[Any] | str, seeds: Floats, name: str) -> list[Trace]:
        """The mean of `seeds` (S, points), in a band if it is the subject or an ablation."""
        colour, leads = self.colours[name], name in self.leading
        banded = len(seeds) > 1 and name in [self.subject, *self.outcomes.named(Role.ABLATION)]
        mean = line(x, seeds.mean(axis=0), name, colour, width=2 if leads else 1)
        return [*(band(x, seeds, name, colour) if banded else []), mean]

    @cached_property
    def typical(self) -> list[Outcome]:
        """The accounts of the subject's middle seed by Sharpe ratio, so not its best."""
        # The index trades none of the study's tickers, so it has nothing to show on their prices.
        names = [self.subject, *self.outcomes.by_strategy]
        name = next(one for one in names if one != self.outcomes.study.compare.index)
        sharpes = self.outcomes.main_metrics(name)["sharpe"].to_numpy()
        middle = int(np.argsort(sharpes)[(len(sharpes) - 1) // 2])
        return [seeds[middle] for seeds in self.outcomes.by_strategy[name].values()]

    @cached_property
    def holdings(self) -> pd.DataFrame:
        """The typical seed's weights in the tickers with the largest positions, by bar."""
        held = pd.DataFrame(
            {name: own for one in self.typical for name, own in one.holdings.items()}
        )
        most = min(MAX_HOLDINGS, max(MAX_CELLS // len(self.timeline.rows), 2))
        largest = set(held.abs().mean().nlargest(most).index)
        return held[[ticker for ticker in self.outcomes.test.tickers if ticker in largest]]

    @property
    def whose_holdings(self) -> str:
        first, shown = self.typical[0], self.holdings.shape[1]
        seed = "" if first.seed is None else f", seed {first.seed} (the median by Sharpe ratio)"
        some = f", in the {shown} tickers with its largest positions"
        return (
            f"This shows {first.strategy}{seed}{some * (shown < len(self.outcomes.test.tickers))}."
        )
