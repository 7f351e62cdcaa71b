"""One session's orders from a saved run, by the back-test's own traders and ledger."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from primolab.live import session as calendar
from primolab.live.decision import Decision, by_ticker
from primolab.live.holdings import Cash, check_holdings, share_cash
from primolab.live.refusals import StalePrices, about, some
from primolab.live.seats import Seat, choose, choose_seeds, take_seats
from primolab.live.snapshot import Briefing, LatestData
from primolab.store.saved import SavedRun
from primolab.study.extensions import Extensions
from primolab.study.lineup import Contestant, Role
from qtcore.arrays import Floats
from qtcore.clock import Day
from qtcore.errors import InputError
from qtcore.reading import Source

# Rounding is worth a note once it moves a position by this share of its account.
NOTABLE_ROUNDING = 0.01
MAX_LOT = 1e9


class Desk:
    """A saved run and the latest data, which are read once for any number of decisions.

    Parameters
    ----------
    run
        The folder of a run on daily or weekly bars.
    prices, features
        The latest data. With neither, the study's own files are read again.
    extensions
        The script's own indicators and strategies, if the run had any.
    accept
        Findings of the price checks to accept, as under [audit] in a study.
    **data
        `news` and the `model` to score it with take the place of `features`. `companies` and
        `timezone` are as for `primogpt.score`. `universe` and `context` replace the study's own
        files.
    """

    def __init__(
        self,
        run: SavedRun | str | Path,
        prices: Source | None = None,
        features: Source | None = None,
        *,
        extensions: Extensions | None = None,
        accept: Sequence[str] = (),
        **data: Any,
    ) -> None:
        extensions = extensions or Extensions()
        with about("run"):
            self.run = run if isinstance(run, SavedRun) else SavedRun(run, extensions.strategies)
            if self.run.manifest.intraday:
                raise InputError(
                    f"{self.run.folder} was trained on intraday bars. Decisions are for daily and "
                    "weekly runs."
                )
        given = data | {"prices": prices, "features": features}
        self._data = LatestData(self.run.manifest, given, extensions.indicators, accept)
        self._next = calendar.next_session(self._data.clock)
        self._borrows = self.run.rules.limits.max_net > 1

    def decide(
        self,
        cash: Cash,
        holdings: Mapping[str, float] | None = None,
        *,
        session: Day | None = None,
        strategy: str | None = None,
        seed: int | None = None,
        skip: Collection[str] = (),
        lot: float | None = None,
    ) -> Decision:
        """Decide on one session for one account. No order is placed.

        Parameters
        ----------
        cash
            One sum. If the run has an account for each ticker, this may also give each one's cash.
        holdings
            The real shares held of each ticker, which are negative if short.
        session
            The session to decide on. The default is the next one.
        strategy
            Any strategy of the run. The default is its agent.
        seed
            One of the strategy's seeds. By default all of them decide together.
        skip
            Tickers to leave as they are. They may lack recent bars.
        lot
            Orders are multiples of this many shares, and 0 gives fractions. The default is the
            run's own lot if it has one, 0 in a market that never closes, and otherwise 1.

        Returns
        -------
        Decision
            The orders, and what the strategy saw.
        """
        run = self.run
        with about("strategy"):
            contestant = choose(run, strategy)
        with about("seed"):
            seeds = choose_seeds(contestant, seed)
        if lot is None:
            lot = run.rules.lot or float(self._data.clock.sessions_per_year != 365)
        with about("lot"):
            if not 0 <= lot <= MAX_LOT:
                raise InputError(f"The lot must be from 0 to {MAX_LOT:,.0f} shares, not {lot}.")
        if session is None:
            if calendar.now() >= self._next[1]:
                self._next = calendar.next_session(self._data.clock)
            session = self._next[0]
        skipped = frozenset(name.strip().upper() for name in skip)
        briefing = self._brief(session, skipped, contestant, seeds)
        with about("holdings"):
            shares = check_holdings(holdings or {}, briefing.panel.tickers, run.rules.shorts)
        with about("prices"):
            briefing.refuse_unsound(shares != 0)
        seats = self._seats(briefing, contestant, seeds)

        orders, notes = self._orders(seats, cash, shares, lot)
        if contestant.role is Role.AGENT:
            notes += run.manifest.refit_notes(briefing.session)
        tickers, prices = briefing.panel.tickers, np.nan_to_num(briefing.panel.last_price[-1])
        resulting = shares + [orders.get(ticker, 0) for ticker in tickers]
        value = shares @ prices + (sum(cash.values()) if isinstance(cash, Mapping) else cash)
        return Decision(
            session=briefing.session,
            strategy=contestant.name,
            shares=orders,
            resulting=by_ticker(tickers, resulting),
            weights=by_ticker(tickers, resulting * prices / value),
            seen=briefing.seen,
            seeds=seeds,
            trained_through=next(iter(seats.values())).trained_through,
            notes=briefing.notes + notes,
        )

    def _seats(self, briefing: Briefing, one: Contestant, seeds: list[int]) -> dict[str, Seat]:
        if (key := (one.name, *seeds)) not in briefing.seats:
            briefing.seats[key] = take_seats(self.run, one, seeds, briefing.panel, briefing.session)
        return briefing.seats[key]

    def _brief(
        self, session: Day, skip: frozenset[str], one: Contestant, seeds: list[int]
    ) -> Briefing:
        """A refusal of stale prices names an earlier session only if that one can be decided."""
        memory = self.run.news_memory(one)
        try:
            return self._data.brief(session, skip, memory, one.index)
        except StalePrices as stale:
            try:
                last = self._data.brief(stale.last_session, skip, memory, one.index)
                last.refuse_unsound(np.zeros(len(last.panel.tickers), bool))
                self._seats(last, one, seeds)
            except InputError:
                raise stale from None
            advice = f"{str(stale).removesuffix('.')}, or name the session {stale.last_session}."
            raise StalePrices(advice, stale.last_session) from None

    def _orders(
        self, seats: dict[str, Seat], cash: Cash, shares: Floats, lot: float
    ) -> tuple[dict[str, float], list[str]]:
        """All accounts' orders by ticker, and a note if rounding has moved a position far."""
        invested = {name: float(shares[seat.columns] @ seat.prices) for name, seat in seats.items()}
        with about("cash"):
            balances = share_cash(cash, invested, borrowed=self._borrows)
            if sum(balances.values()) + sum(invested.values()) <= 0:
                raise InputError(
                    "The account is worth nothing. The cash includes shorts' proceeds."
                )
        orders: dict[str, float] = {}
        moved = []
        for name, seat in seats.items():
            held, value = shares[seat.columns], balances[name] + invested[name]
            sizes = seat.orders(balances[name], held, lot)
            if lot and lot == int(lot):
                sizes = np.trunc(sizes.round(6)).astype(np.int64)
            # A size is rounded at most twice, for its target and for the cash.
            if value > 0 and 2 * lot * seat.prices.max() > NOTABLE_ROUNDING * value:
                gaps = np.abs(sizes - seat.orders(balances[name], held, 0)) * seat.prices / value
                moved += [
                    f"{seat.panel.tickers[column]} by {gaps[column]:.1%}"
                    for column in np.flatnonzero(gaps > NOTABLE_ROUNDING)
                ]
            orders |= {seat.panel.tickers[one]: sizes[one].item() for one in np.flatnonzero(sizes)}
        unit = "whole shares" if lot == 1 else f"lots of {lot:g}"
        note = f"Rounding to {unit} moves {some(moved)} of the account. --lot 0 gives fractions."
        return orders, [note] if moved else []


def decide(
    run: SavedRun | str | Path,
    prices: Source | None = None,
    features: Source | None = None,
    *,
    cash: Cash,
    holdings: Mapping[str, float] | None = None,
    **options: Any,
) -> Decision:
    """Decide on one session for one account, from a saved run. No order is placed.

    Parameters
    ----------
    run
        The folder of a run on daily or weekly bars.
    prices, features
        The latest data. With neither, the study's own files are read again.
    cash
        One sum. If the run has an account for each ticker, this may also give each one's cash.
    holdings
        The real shares held of each ticker, which are negative if short.
    **options
        Any other option of `Desk` or of `Desk.decide`.

    Returns
    -------
    Decision
        The orders, and what the strategy saw.

    Examples
    --------
    >>> orders = primolab.decide("runs/first", cash=10_000, session="2025-02-28").orders
    """
    own = options.keys() & {"session", "strategy", "seed", "skip", "lot"}
    choices = {name: options.pop(name) for name in own}
    return Desk(run, prices, features, **options).decide(cash, holdings, **choices)
