"""A strategy of a run, made ready to decide one session for any holdings."""

from dataclasses import replace
from datetime import date

import numpy as np

from primolab.store.saved import SavedRun
from primolab.study.lineup import Contestant
from qtcore.arrays import Floats
from qtcore.data.panel import Panel
from qtcore.errors import InputError, unknown_name
from qtcore.execution.backtesting import Trader
from qtcore.execution.ledger import Ledger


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
    """One account's trader, for the session that is the last row of `panel`."""

    def __init__(
        self, run: SavedRun, contestant: Contestant, account: str, seeds: list[int], panel: Panel
    ) -> None:
        manifest, last = run.manifest, len(panel) - 1
        folds = manifest.folds_on_duty(contestant, replace(panel, first=0))
        fold = int(folds[-1])
        self.trained_through: date | None = None
        if contestant.learner.trains:
            manifest.refuse_seen(panel.schedule["first_session"].iloc[-1].date())
            self.trained_through = [*manifest.fold_ends, manifest.refit_end][fold]

        first = last
        if not contestant.learner.memoryless:
            test_start = np.datetime64(run.study.data.test.start)
            tested = panel.schedule["first_session"].searchsorted(test_start)
            first = min(max(tested, folds.searchsorted(fold)), last)
        self._arguments = (contestant, account, seeds or [None], fold)
        self._run, self.panel = run, replace(panel, first=int(first))
        self._kept = self._replay() if contestant.learner.memoryless else None

    def orders(self, cash: float, shares: Floats) -> Floats:
        """The orders (N,) that the strategy places for this cash and these holdings."""
        ledger, trader = self._kept or self._replay()
        ledger = ledger.holding(cash, shares)
        return ledger.placeable(trader(ledger))[0]

    def _replay(self) -> tuple[Ledger, Trader]:
        """Back-test up to the session, so that a trader with state is as the back-test has it."""
        panel = self.panel
        ledger = Ledger(panel, self._run.rules)
        trader = self._run.trader(*self._arguments, panel, range(panel.first, len(panel)))
        for _ in range(ledger.length - 1):
            ledger.step(np.ascontiguousarray(trader(ledger), np.float64))
        return ledger, trader
