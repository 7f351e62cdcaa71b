"""An account whose fills and positions are Alpaca's."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from primolab.live import session as calendar
from primolab.live.decision import DECIMALS
from primolab.live.refusals import some
from primolab.paper.alpaca.client import Holding, PaperService
from primolab.paper.alpaca.dispatch import SMALLEST_FRACTION, TICKETS, Dispatch
from primolab.paper.books import ACCEPT, MODELLED, Book, cash_after, current_book, write_book
from primolab.paper.journal import Journal
from primolab.paper.marks import CLOSES, SMALLEST_SPLIT, Marks, splits_in
from primolab.paper.settlement import Broker
from qtcore.arrays import Floats
from qtcore.clock import Clock
from qtcore.errors import InputError
from qtcore.vendors.clients.alpaca import alpaca_symbol

SAME_SHARES = 1e-6


class AlpacaBroker(Broker):
    """Its books count shares as Alpaca does: a split changes them, and a dividend does not."""

    def __init__(
        self, journal: Journal, mandate: dict[str, Any], clock: Clock, dry_run: bool, accept: bool
    ) -> None:
        if clock.zone != "America/New_York":
            raise InputError(f"Alpaca trades US stocks, and this run is on {clock.exchange}.")
        self._journal, self._clock, self._dry_run, self._accept = journal, clock, dry_run, accept
        self._service = PaperService()
        self._dispatch = Dispatch(journal, self._service, mandate["account_id"], clock)

    def prepare(self, session: pd.Timestamp) -> None:
        if calendar.now() >= self._clock.closes([session])[0] and not self._dry_run:
            raise InputError(
                f"The session of {session.date()} has closed, and its orders would fill on another "
                "day. Leave out --session, or replay it in an account without a broker."
            )
        self._dispatch.close_out(cancel=not self._dry_run)

    def closed(self, before: Book, modelled: Book, marks: Marks, row: int) -> Book:
        panel = marks.panel
        first = f"{panel.schedule['first_session'].iloc[row]:%Y-%m-%d}"
        query = f"{TICKETS} WHERE session BETWEEN ? AND ? AND filled != 0 ORDER BY id"
        fills = self._journal.table(query, first, marks.sessions[row])
        fills = fills.assign(paid=fills["filled"] * fills["price"]).groupby("ticker")
        traded, paid = (marks.align(fills[name].sum()) for name in ("filled", "paid"))
        splits = splits_in(panel.adjustment[row])
        unit = panel.adjustment[row] / splits
        price = np.divide(paid, traded, out=np.zeros(len(paid)), where=traded != 0)
        # A fill far outside its bar was made in other shares, before a split.
        bar, margin = panel.candles.take(row), SMALLEST_SPLIT**0.5
        far = (traded != 0) & ((price > bar.high * margin) | (price < bar.low / margin))
        since = splits_in(np.where(far, price / bar.open, 1))
        model = modelled.positions[MODELLED]
        positions = marks.stamp(row, unit).assign(
            shares=(_counted(before, marks) + traded * since).round(DECIMALS),
            traded=traded * since,
            fill_price=price / since,
            modelled=model["modelled"] / splits,
            modelled_price=model["modelled_price"] * splits,
            modelled_fee=model["modelled_fee"],
        )
        cash = cash_after(before.cash, positions)
        return replace(modelled, cash=cash, positions=positions.assign(fee=0.0), interest={})

    def reconcile(self, marks: Marks) -> list[str]:
        book, found = current_book(self._journal), self._service.holdings()
        if not self._journal.last("decisions") and (equity := self._service.equity()) < book.value:
            raise InputError(
                f"The account at Alpaca is worth {equity:,.2f}, less than this one's "
                f"{book.value:,.2f}. Start one with less --cash."
            )
        own = [found.pop(alpaca_symbol(name), Holding(0, np.nan)) for name in marks.tickers]
        theirs, quotes = np.array(own, float).T
        ours, others = marks.align(book.held["shares"]), {s: h.shares for s, h in found.items()}
        pairs = dict(zip(marks.tickers, zip(ours, theirs, strict=True), strict=True))
        pairs |= {s: (book.others.get(s, 0), others.get(s, 0)) for s in book.others | others}
        differences = [
            f"{name} {journal:g} in the journal and {broker:g} at Alpaca"
            for name, (journal, broker) in sorted(pairs.items())
            if abs(journal - broker) > SAME_SHARES
        ]
        if not differences:
            return []
        if not self._accept:
            raise InputError(
                f"The positions differ: {some(differences)}. Nothing was decided or sent. Put them "
                "right at Alpaca, or pass --accept-positions to take Alpaca's into the journal."
            )
        write_book(self._journal, replace(_accepted(book, theirs, quotes, marks), others=others))
        return [f"Alpaca's positions were accepted: {some(differences)}."]

    def sendable(self, orders: pd.DataFrame, book: Book, marks: Marks) -> pd.DataFrame:
        held = marks.align(book.held["shares"])
        # The two counts differ only by a split that Alpaca has made and the prices do not show.
        in_one = (held / orders["held"]).where(held != 0, 1)
        price, target = orders["last_price"] / in_one, (orders["held"] + orders["shares"]) * in_one
        kept = np.where(target * held > 0, held, 0)
        whole = kept + np.trunc((target - kept).round(6))
        divided = self._service.fractionable() if (abs(target - whole) > SAME_SHARES).any() else []
        fractions = marks.tickers.map(alpaca_symbol).isin(divided) & (target > 0)
        fractions &= (target - held).abs() * price >= SMALLEST_FRACTION
        shares = (target.where(fractions, whole) - held).round(DECIMALS)
        return pd.DataFrame({"shares": shares, "held": held, "last_price": price})

    def send(self, session: str, credit: float) -> list[str]:
        if self._dry_run or (self._journal.last("decisions") or {})["session"] != session:
            return []
        book = current_book(self._journal)
        return self._dispatch.send(session, sum(book.cash.values()) + credit * book.value)


def _counted(book: Book, marks: Marks) -> Floats:
    """The holdings (N,) after the splits that the prices show."""
    return marks.align(book.held["shares"] * splits_in(marks.factors(book.held).to_numpy()))


def _accepted(book: Book, theirs: Floats, quotes: Floats, marks: Marks) -> Book:
    """The book with Alpaca's shares. A difference is a split, or else a trade at the last close."""
    ours, stamps = _counted(book, marks), marks.stamp(len(marks.panel) - 2)
    # Alpaca splits a position overnight, before any bar shows it. Then its quote does.
    ratios = np.divide(theirs, ours, out=np.ones(len(ours)), where=ours * theirs > 0)
    fall = (stamps["price"] / quotes).to_numpy()
    near = np.abs(np.log(fall / ratios)) < np.abs(np.log(ratios)) / 2
    splits = np.where(near, splits_in(ratios), 1)
    stamps[CLOSES] = stamps[CLOSES].div(splits, axis=0)
    traded = (theirs - ours * splits).round(DECIMALS)
    positions = stamps.assign(shares=theirs, traded=traded, fill_price=stamps["price"])
    return Book(book.session, ACCEPT, cash_after(book.cash, positions), positions)
