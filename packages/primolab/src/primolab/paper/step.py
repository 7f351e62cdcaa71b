"""One day of a paper account: fetch, fill, decide and send."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from primolab.live import session as calendar
from primolab.live.decision import Decision
from primolab.live.refusals import some
from primolab.live.snapshot import ARTICLES, FILES
from primolab.paper.account import ALPACA, check_cap, choose_broker, mandate_of
from primolab.paper.books import FILLS, START, Book, current_book, write_book
from primolab.paper.deciding import Manager, absence_notes, read_decision
from primolab.paper.drift import moments_of
from primolab.paper.journal import Journal, open_journal
from primolab.paper.marks import Marks
from primolab.paper.settlement import Broker, drop_leavers, settle
from primolab.store.manifest import FILES as DATA_FILES
from primolab.study.extensions import Extensions
from primolab.study.inputs import accounts_of
from primolab.study.lineup import Role
from qtcore.clock import Clock, Day
from qtcore.errors import InputError
from qtcore.reading import Source
from qtcore.vendors.calls import VendorError
from qtcore.vendors.updates import update_downloads


@dataclass(frozen=True)
class PaperStep:
    """What one step of a paper account did.

    Attributes
    ----------
    decision
        The session's decision, or None on a day when a weekly run decides nothing.
    replayed
        Whether the decision was made after its orders would have filled.
    value
        The account's value at the last known close.
    fills
        The `session`, `ticker`, `traded`, `fill_price` and `fee` of each fill that was booked.
    notes
        Remarks on this step. Those on the decision are in `decision.notes`.
    """

    decision: Decision | None
    replayed: bool
    value: float
    fills: pd.DataFrame
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        """Convert the step to the form that the command prints.

        Returns
        -------
        dict
            The keys of `Decision.as_json`, with `replayed`, `value` and `fills`.
        """
        decision = self.decision.as_json() if self.decision else {"orders": [], "notes": []}
        own = {
            "replayed": self.replayed,
            "value": self.value,
            "fills": self.fills.to_dict("records"),
        }
        return decision | own | {"notes": decision["notes"] + self.notes}


@dataclass(frozen=True)
class _Request:
    given: dict[str, Any]
    skip: frozenset[str]
    accept: Collection[str]
    cap: float | None


def step_account(
    account: str | Path,
    prices: Source | None = None,
    features: Source | None = None,
    *,
    session: Day | None = None,
    broker: str | None = None,
    dry_run: bool = False,
    fetch: bool = True,
    max_order_value: float | None = None,
    accept_positions: bool = False,
    skip: Collection[str] = (),
    accept: Collection[str] = (),
    extensions: Extensions | None = None,
    **data: Any,
) -> PaperStep:
    """Fill a paper account's earlier orders, and decide on a session.

    Repeating a step changes nothing.

    Parameters
    ----------
    account
        The account's folder.
    prices, features
        The latest data. With neither, the study's own files are read again.
    session
        The default is the first session that has not closed. With `fill = "close"` it is the last
        that has opened.
    broker
        The default is the account's own. It can be changed until the first decision.
    dry_run
        Record nothing, and send nothing.
    fetch
        First update the prices and news that `primo fetch` downloaded.
    max_order_value
        The limit on an order's value, in place of the account's own.
    accept_positions
        Take the broker's positions into the journal where the two differ.
    skip
        Tickers to leave as they are.
    accept, extensions, **data
        As for `Desk`.

    Returns
    -------
    PaperStep
        The decision, the fills of earlier orders, and the account's value.
    """
    if strangers := data.keys() - FILES - ARTICLES:
        raise TypeError(f"step_account has no option {min(strangers)!r}.")
    given = data | {"prices": prices, "features": features}
    with open_journal(account, scratch=dry_run) as journal:
        if broker:
            choose_broker(journal, broker)
        manager = Manager(journal, mandate_of(journal), extensions or Extensions())
        request = _Request(
            {name: source for name, source in given.items() if source is not None},
            frozenset(name.strip().upper() for name in skip),
            accept,
            check_cap(max_order_value) or manager.mandate["max_order_value"],
        )
        rules, books, notes = manager.run.rules, [], []
        day = _session_now(rules.clock) if session is None else calendar.as_session(session)
        if session is None and day != (due := calendar.deciding_session(day, rules, rules.clock)):
            note = f"This run trades weekly bars, and decides this week on {due.date()} alone."
            return PaperStep(None, False, _value(manager), _fills([]), [note])
        name, venue = f"{day:%Y-%m-%d}", _open_broker(manager, dry_run, accept_positions)
        if recorded := _recorded(journal, name):
            notes.append(f"This decision was made at {recorded['made_at'][:19]} UTC, and stands.")
        else:
            notes += _update(manager, request.given, day) if fetch else []
            books = _decide(manager, venue, request, day)
        notes += venue.send(name, max(manager.terms.limits.max_net - 1, 0))
        notes += ["This was a dry run: nothing was recorded or sent."] * dry_run
        replayed = bool((_recorded(journal, name) or {})["replayed"])
        decision = read_decision(journal, name)
        return PaperStep(decision, replayed, _value(manager), _fills(books), notes)


def _session_now(clock: Clock) -> pd.Timestamp:
    if clock.bar_lag:
        return clock.first_session_to_close([calendar.now()])[0]
    return calendar.next_session(clock)[0]


def _open_broker(manager: Manager, dry_run: bool, accept_positions: bool) -> Broker:
    if manager.mandate["broker"] != ALPACA:
        return Broker()
    from primolab.paper.alpaca.broker import AlpacaBroker

    return AlpacaBroker(
        manager.journal, manager.mandate, manager.run.rules.clock, dry_run, accept_positions
    )


def _recorded(journal: Journal, session: str) -> dict[str, Any] | None:
    """The session's decision if it has been made. An earlier one can no longer be made."""
    query = "SELECT session, made_at, replayed FROM decisions WHERE session >= ? ORDER BY session"
    found = journal.row(query, session)
    if found and found["session"] != session:
        raise InputError(
            f"{journal.folder} has already decided {found['session']}, and cannot go back to "
            f"{session}. Name a later session."
        )
    return found


def _update(manager: Manager, given: dict[str, Any], session: pd.Timestamp) -> list[str]:
    """Update the downloads. A delisted ticker fails every day, so that is left to the checks."""
    clock, notes = manager.run.rules.clock, []
    for path in _paths(given.get("prices", manager.run.study.data.prices)):
        try:
            update_downloads(Path(path), clock.shift(session, -clock.bar_lag).date())
        except VendorError as failure:
            notes.append(" ".join(str(failure).splitlines()))
    for path in _paths(given.get("news")) if manager.scores(given) else []:
        update_downloads(Path(path), min(session, calendar.now().tz_localize(None)).date())
    return notes


def _paths(source: Any) -> list[str]:
    sources = source if isinstance(source, list | tuple) else [source]
    return [str(Path(one).expanduser().resolve()) for one in sources if isinstance(one, str | Path)]


def _decide(manager: Manager, broker: Broker, request: _Request, day: pd.Timestamp) -> list[Book]:
    """Settle the earlier sessions and record this one's decision, all in one transaction."""
    journal, given, skip = manager.journal, request.given, request.skip
    data = manager.read(given, request.accept)
    briefing = manager.brief(data, day, skip, manager.reads_news)
    if len(briefing.panel) < 2:
        raise InputError(f"The prices start on {day.date()}. Give earlier ones.")
    marks, notes = Marks(briefing.panel), list(briefing.notes)
    broker.prepare(day)
    with journal.transaction():
        books = _catch_up(manager, broker, request, marks, day)
        if leavers := drop_leavers(journal, briefing.panel.tickers):
            notes.append(f"The run no longer trades {some(leavers)}: booked as sold at the close.")
        owned = [
            ticker
            for book in books
            for ticker in book.positions.query("shares != 0 or traded != 0").index
        ]
        briefing.refuse_unsound(marks.tickers.isin(owned))
        notes += broker.reconcile(marks)
        book = current_book(journal)
        kept, orders = manager.decide(briefing, marks, book, broker, skip)
        _refuse_large(orders, request.cap)
        notes += absence_notes(briefing, book, skip)
        if manager.contestant.role is Role.AGENT:
            notes += manager.run.manifest.refit_notes(briefing.session)
        session, now, clock = f"{day:%Y-%m-%d}", calendar.now(), data.clock
        kept |= {
            "session": session,
            "mandate": manager.mandate["number"],
            "made_at": now.isoformat(),
            "replayed": bool(now >= (clock.opens if clock.bar_lag else clock.closes)([day])[0]),
            "notes": notes,
            "files": {kind: _paths(given[kind]) for kind in sorted(DATA_FILES & given.keys())},
            "inputs": moments_of(briefing.panel),
            "scored": manager.newly_scored(briefing) if manager.scores(given) else None,
        }
        journal.add("decisions", kept)
        journal.extend("orders", orders.reset_index().assign(session=session))
    return books


def _catch_up(
    manager: Manager, broker: Broker, request: _Request, marks: Marks, day: pd.Timestamp
) -> list[Book]:
    """Bring the books up to the last close before `day`, and give the new ones."""
    journal, previous = manager.journal, manager.journal.last("decisions")
    if previous is None:
        accounts = accounts_of(marks.panel.tickers, manager.run.rules.per_ticker)
        cash = dict.fromkeys(accounts, manager.mandate["cash"] / len(accounts))
        write_book(journal, Book(marks.sessions[-2], START, cash, pd.DataFrame()))
        return []
    if previous["mandate"] != manager.mandate["number"]:
        # The orders of a run that the account has left still fill on that run's terms.
        manager = replace(manager, mandate=mandate_of(journal, previous["mandate"]))
        kinds = (FILES - {"features"}) & request.given.keys()
        given = {"prices": manager.run.study.data.prices} | {k: request.given[k] for k in kinds}
        try:
            data = manager.read(given, request.accept)
            marks = Marks(manager.brief(data, day, frozenset(), reads_news=False).panel)
        except InputError as error:
            raise InputError(f"The earlier run's last orders need its prices. {error}") from None
    return settle(journal, broker, marks, manager.terms, manager.run.rules.per_ticker)


def _refuse_large(orders: pd.DataFrame, cap: float | None) -> None:
    values = orders["value"].abs()
    if cap and len(large := values[values > cap]):
        raise InputError(
            f"The order for {large.idxmax()} is worth {large.max():,.2f}, above the cap of "
            f"{cap:,.2f}, so nothing was decided or sent. Check it with --dry-run and a higher "
            "--max-order-value."
        )


def _value(manager: Manager) -> float:
    journal = manager.journal
    return current_book(journal).value if journal.last("books") else manager.mandate["cash"]


def _fills(books: list[Book]) -> pd.DataFrame:
    rows = [
        (book.session, *fill)
        for book in books
        for fill in book.positions[FILLS].query("traded != 0").itertuples()
    ]
    return pd.DataFrame(rows, columns=["session", "ticker", *FILLS])
