"""A strategy of a run, made ready to decide one session for any holdings."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from primolab.live.prices import refuse_cold
from primolab.live.refusals import about, some
from primolab.store.saved import SavedRun
from primolab.study.inputs import accounts_of
from primolab.study.lineup import Contestant
from qtcore.arrays import Floats
from qtcore.data.panel import STALE_SESSIONS, Panel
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


class Past(NamedTuple):
    """An account's `cash` (K,) and `shares` (K, N) before each of the K latest earlier rows."""

    cash: Floats
    shares: Floats


class Seat:
    """The trader of one account's `tickers`, for the session that is the last row of `whole`.

    A trader with a memory starts with the test period, or with the account's `past` if it has one.
    """

    def __init__(
        self,
        run: SavedRun,
        contestant: Contestant,
        account: str,
        seeds: list[int],
        whole: Panel,
        tickers: list[str],
        past: Past | None = None,
    ) -> None:
        manifest, panel, learner = run.manifest, whole.select(tickers), contestant.learner
        self.columns = pd.Index(whole.tickers).get_indexer(tickers)
        self.prices = panel.last_price[-1]
        folds = manifest.folds_on_duty(contestant, replace(panel, first=0))
        fold, first = int(folds[-1]), len(panel) - 1
        ends: list[date | None] = [*manifest.fold_ends, manifest.refit_end]
        self.trained_through = ends[fold] if learner.trains else None
        if not learner.memoryless:
            tested = pd.Timestamp(run.study.data.test.start)
            start = panel.schedule["first_session"].searchsorted(tested)
            start = first - len(past.cash) if past else start
            first = int(min(max(start, folds.searchsorted(fold)), first))
        self._past = past
        # A ticker that fell silent only lately may be halted, so a replay must not sell it.
        gone = panel.ended[max(len(panel) - 1 - STALE_SESSIONS, 0)]
        self.panel = panel = replace(panel, first=first, ended=panel.ended & gone)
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
        return self.ask(cash, shares, lot)[1]

    def ask(self, cash: float, shares: Floats, lot: float) -> tuple[Floats, Floats]:
        """The orders as a back-test hands them to the ledger, and as cut at the last prices."""
        trader, ledger = self._kept or self._replayed(), self._ledger(lot)
        ledger = ledger.holding(cash, shares, ledger.length - 1)
        wanted, listed = trader(ledger), self.panel.listed[-1]
        return wanted[0], ledger.placeable(wanted, None if listed.all() else listed)[0]

    def _replayed(self) -> Trader:
        """A trader that has traded up to the session, so that its state is the back-test's."""
        trader, ledger = self._make_trader(), Ledger(self.panel, self._terms)
        for row in range(ledger.length - 1):
            if self._past:
                cash, shares = (table[row + 1 - ledger.length] for table in self._past)
                trader(ledger.holding(float(cash), shares[self.columns], row))
            else:
                ledger.step(np.ascontiguousarray(trader(ledger), np.float64))
        return trader


def take_seats(
    run: SavedRun,
    contestant: Contestant,
    seeds: list[int],
    panel: Panel,
    session: date,
    pasts: Mapping[str, Past] | None = None,
) -> dict[str, Seat]:
    """A seat for each of the run's accounts, unless its models may not trade `session`."""
    if contestant.learner.trains:
        with about("prices"):
            refuse_cold(panel, run.rules.window)
            absent = sorted(set(run.tickers) - set(panel.tickers))
            if absent and not (contestant.learner.any_tickers or run.rules.per_ticker):
                raise InputError(
                    f"{contestant.name} needs all the tickers that it was trained on, but the "
                    f"prices of {some(absent)} start after the session."
                )
        with about("session"):
            run.manifest.refuse_seen(session)
    with about("features"):
        return {
            name: Seat(run, contestant, name, seeds, panel, tickers, (pasts or {}).get(name))
            for name, tickers in accounts_of(panel.tickers, run.rules.per_ticker).items()
        }
