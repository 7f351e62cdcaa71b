"""Fill earlier orders, and value the account, for each bar that has become known."""

from dataclasses import replace

import numpy as np
import pandas as pd

from primolab.paper.books import (
    CLOSE,
    FILLS,
    MODELLED,
    MOVE,
    Book,
    cash_after,
    current_book,
    write_book,
)
from primolab.paper.journal import Journal
from primolab.paper.marks import Marks
from primolab.study.inputs import accounts_of
from qtcore.arrays import Flags
from qtcore.data.panel import STALE_SESSIONS
from qtcore.execution.ledger import Ledger
from qtcore.execution.terms import Terms


class Broker:
    """The built-in broker, whose fills are the ledger's. A real one overrides these steps."""

    def prepare(self, session: pd.Timestamp) -> None:
        """Before a new session is decided, learn how the orders of earlier ones ended."""

    def closed(self, before: Book, modelled: Book, marks: Marks, row: int) -> Book:
        """The account after the bar of `row`, given what the ledger makes of that bar."""
        return modelled

    def reconcile(self, marks: Marks) -> list[str]:
        """Hold the journal against the broker's positions, and give notes."""
        return []

    def sendable(self, orders: pd.DataFrame, book: Book, marks: Marks) -> pd.DataFrame:
        """Each ticker's `shares`, `held` and `last_price`, as the broker takes and counts them."""
        return orders

    def send(self, session: str, credit: float) -> list[str]:
        """Send what is still to be sent of a session's orders, and give notes.

        `credit` is the share of the account's value that it may borrow.
        """
        return []


def settle(
    journal: Journal, broker: Broker, marks: Marks, terms: Terms, per_ticker: bool
) -> list[Book]:
    """Write a book for each bar after the journal's last and before the panel's last row."""
    book = current_book(journal)
    rows = range(marks.row_of(book.session) + 1, len(marks.panel) - 1)
    if not rows:
        return []
    decided = journal.table("SELECT session FROM decisions WHERE session > ?", book.session)
    sessions = {marks.row_of(session): session for session in decided["session"]}
    # On a day without a decision nothing trades, not even to keep a limit.
    missed = ~np.isin(np.arange(len(marks.panel)), list(sessions))[:, None]
    panel = replace(marks.panel, halted=marks.panel.halted | missed, ended=_delisted(marks))
    panel = panel.period(rows)
    ledgers = {
        name: Ledger(panel.select(tickers), terms)
        for name, tickers in accounts_of(panel.tickers, per_ticker).items()
    }
    books = []
    for row in rows:
        orders = journal.table("SELECT * FROM orders WHERE session = ?", sessions.get(row))
        modelled = _stepped(book, orders.set_index("ticker"), ledgers, marks, row)
        book = broker.closed(book, modelled, marks, row)
        write_book(journal, book)
        books.append(book)
    return books


def _delisted(marks: Marks) -> Flags:
    """Only hindsight tells a delisting from a halt at once, so a silence must last to count."""
    panel = marks.panel
    bars = max(round(STALE_SESSIONS * panel.periods_per_year / panel.clock.sessions_per_year), 1)
    return (np.arange(len(panel))[:, None] - marks.last_bar > bars) & (marks.last_bar >= 0)


def _stepped(
    book: Book, orders: pd.DataFrame, ledgers: dict[str, Ledger], marks: Marks, row: int
) -> Book:
    """The book after one step of each account's ledger, in the real shares of that bar."""
    shares, wanted = book.shares(marks), marks.align(orders["wanted"] * marks.factors(orders))
    # The ledger lets an order off its lots and its band only if it closes a position exactly.
    wanted = np.where(np.isclose(wanted, -shares, rtol=1e-9, atol=0), -shares, wanted)
    after, cash, interest = np.zeros((4, len(shares))), {}, {}
    for name, ledger in ledgers.items():
        columns = marks.tickers.get_indexer(ledger.panel.tickers)
        ledger = ledger.holding(book.cash[name], shares[columns], row - ledger.panel.first)
        ledger.step(wanted[None, columns])
        state = ledger.accounts
        after[:, columns] = np.vstack([state.shares, state.traded, state.prices, state.fees])
        cash[name], interest[name] = float(state.cash[0]), float(state.interest[0])
    real = marks.panel.adjustment[row]
    fills = [after[1] * real, after[2] / real, after[3]]
    positions = marks.stamp(row, real).assign(
        shares=after[0] * real, **dict(zip(FILLS + MODELLED, fills * 2, strict=True))
    )
    return Book(marks.sessions[row], CLOSE, cash, positions, interest, book.others)


def drop_leavers(journal: Journal, tickers: list[str]) -> list[str]:
    """Turn the holdings outside `tickers` into cash at their last close, and name them."""
    book = current_book(journal)
    held = book.held
    leaving = ~held.index.isin(tickers)
    if leaving.any():
        traded = -held["shares"] * leaving
        moved = held.assign(shares=held["shares"] + traded, traded=traded, fill_price=held["price"])
        cash = cash_after(book.cash, moved)
        write_book(journal, Book(book.session, MOVE, cash, moved, others=book.others))
    return list(held.index[leaving])
