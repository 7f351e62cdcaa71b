"""A strategy of a run, made ready to decide one session for any holdings."""

from dataclasses import replace
from datetime import date
from functools import lru_cache, partial

import numpy as np
import pandas as pd

from primolab.store.saved import SavedRun
from primolab.study.lineup import Contestant
from qtcore.arrays import Floats
from qtcore.data.panel import Panel
from qtcore.errors import InputError, unknown_name
from qtcore.execution.backtesting import Trader
from qtcore.execution.ledger import Ledger

LOTS_KEPT = 4


def choose(run: SavedRun, strategy: str | None) -> Contestant:
    """The named strategy. By default it is the agent, or the only strategy that the run has."""
    contestants = list(run.contestants.values())
    if strategy is None:
        if run.study.agent or len(contestants) == 1:
            return contestants[0]
        raise InputError(
            f"{run.folder.name} holds baselines alone. Name one with --strategy: "
            f"{', '.join(run.contestants)}."
        )
    names = {name: one for one in contestants for name in (one.name, one.ensemble_name) if name}
    for name in (strategy, strategy.strip().lower(), strategy.strip().upper()):
        if name in names:
            return names[name]
    raise unknown_name("strategy", strategy, names)


def choose_seeds(contestant: Contestant, seed: int | None) -> list[int]:
    seeds = contestant.learner.seeds
    if seed is None:
        return seeds
    if not seeds:
        raise InputError(f"{contestant.name} has no seeds. Leave the seed out.")
    if seed not in seeds:
        raise unknown_name("seed", str(seed), map(str, seeds))
    return [seed]


class Seat:
    """The trader of one account's `tickers`, for the session that is the last row of `whole`."""

    def __init__(
        self,
        run: SavedRun,
        contestant: Contestant,
        account: str,
        seeds: list[int],
        whole: Panel,
        tickers: list[str],
    ) -> None:
        manifest, panel, learner = run.manifest, whole.select(tickers), contestant.learner
        self.columns = pd.Index(whole.tickers).get_indexer(tickers)
        self.prices = panel.last_price[-1]
        folds = manifest.folds_on_duty(contestant, replace(panel, first=0))
        fold, first = int(folds[-1]), len(panel) - 1
        ends: list[date | None] = [*manifest.fold_ends, manifest.refit_end]
        self.trained_through = ends[fold] if learner.trains else None
        if not learner.memoryless:
            tested = panel.schedule["first_session"].searchsorted(
                pd.Timestamp(run.study.data.test.start)
            )
            first = int(min(max(tested, folds.searchsorted(fold)), first))
        self.panel = panel = replace(panel, first=first)
        self._terms = run.rules.for_index() if contestant.index else run.rules.terms
        rows = range(first, len(panel))
        self._make_trader = partial(
            run.trader, contestant, account, seeds or [None], fold, panel, rows
        )
        self._kept = self._make_trader() if learner.memoryless else None
        self._ledger = lru_cache(LOTS_KEPT)(
            lambda lot: Ledger(panel, self._terms.model_copy(update={"lot": lot}))
        )

    def orders(self, cash: float, shares: Floats, lot: float) -> Floats:
        """The orders (N,) that the strategy places for this cash and these holdings."""
        trader, ledger = self._kept or self._replayed(), self._ledger(lot)
        ledger = ledger.holding(cash, shares, ledger.length - 1)
        listed = self.panel.listed[-1]
        return ledger.placeable(trader(ledger), None if listed.all() else listed)[0]

    def _replayed(self) -> Trader:
        """A trader that has traded up to the session, so that its state is the back-test's."""
        trader, ledger = self._make_trader(), Ledger(self.panel, self._terms)
        for _ in range(ledger.length - 1):
            ledger.step(np.ascontiguousarray(trader(ledger), np.float64))
        return trader
