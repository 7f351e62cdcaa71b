"""The back-tests of a run: one for each strategy, seed and account."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from primolab.store.saved import SavedRun
from primolab.study.inputs import Inputs
from primolab.study.lineup import Contestant, Role
from qtcore.arrays import Floats
from qtcore.data.panel import Panel
from qtcore.envs.rules import Rules
from qtcore.execution.backtesting import Backtest, Trader, backtest
from qtcore.execution.ledger import Ledger


@dataclass(frozen=True)
class Entry:
    strategy: str
    seed: int | None
    account: str
    role: Role
    panel: Panel  # the test period
    make_trader: Callable[[], Trader]  # a fresh one for each back-test
    ablation: str | None = None
    index: bool = False

    def trade(self, rules: Rules) -> Backtest:
        return backtest(self.panel, rules.for_index() if self.index else rules, self.make_trader())


def make_entries(run: SavedRun, inputs: Inputs) -> list[Entry]:
    """An entry for each seed of each strategy and account, and one for the agent's ensemble."""
    test = inputs.test
    panels = {account: test.select(tickers) for account, tickers in inputs.accounts.items()}
    trained = [one for one in run.contestants.values() if one.learner.trains]
    rules = [one for one in run.contestants.values() if not one.learner.trains]
    pairs = [(one, account) for account in panels for one in trained]
    pairs += [(one, account) for one in rules for account in panels]
    entries = []
    for one, account in pairs:
        panel = inputs.index if one.index and inputs.index else panels[account]
        relay = partial(_relay, run, one, account, panel)
        entries += [
            Entry(
                one.name,
                seed,
                account,
                one.role,
                panel,
                partial(relay, [seed]),
                one.ablation,
                bool(one.index),
            )
            for seed in one.seeds
        ]
        if name := one.ensemble_name:
            together = partial(relay, one.seeds)
            entries.append(Entry(name, None, account, Role.ENSEMBLE, panel, together))
    return entries


def _relay(
    run: SavedRun, contestant: Contestant, account: str, panel: Panel, seeds: Sequence[int | None]
) -> Trader:
    """The trader that hands one account from each fold's models to the next's."""
    folds = run.manifest.folds_on_duty(contestant, panel)
    on_duty: Trader

    def trader(ledger: Ledger) -> Floats:
        nonlocal on_duty
        row = ledger.accounts.row.item()
        if row == 0 or folds[row] != folds[row - 1]:
            end = np.searchsorted(folds, folds[row], side="right")
            stretch = range(panel.first + row, panel.first + end)
            on_duty = run.trader(contestant, account, seeds, int(folds[row]), panel, stretch)
        return on_duty(ledger)

    return trader
