"""Send a session's orders once each, with sales ahead of the purchases that need their cash.

An order is written to the journal as a ticket before it is sent. Its size follows from the journal
alone, and its id from the account, session and ticker, so an interrupted step goes on where it was.
"""

import time
from collections.abc import Collection

import numpy as np
import pandas as pd

from primolab.live import session as calendar
from primolab.live.decision import DECIMALS
from primolab.live.refusals import some
from primolab.paper.alpaca.client import OrderState, PaperService
from primolab.paper.journal import Journal
from qtcore.clock import Clock
from qtcore.progress import console
from qtcore.vendors.calls import VendorError
from qtcore.vendors.clients.alpaca import alpaca_symbol

# A step waits for an open that is this near. Otherwise a later step sends the rest.
LONGEST_WAIT = pd.Timedelta(minutes=35)
# What has not filled after so many looks is cancelled, so that the orders behind it can go.
LOOKS, SECONDS_BETWEEN_LOOKS = 40, 3
SMALLEST_FRACTION = 1.0  # dollars
TICKETS = "SELECT * FROM tickets LEFT JOIN outcomes USING (id)"


class Dispatch:
    def __init__(self, journal: Journal, service: PaperService, account_id: str, clock: Clock):
        self._journal, self._service = journal, service
        self._account_id, self._clock = account_id, clock

    def send(self, session: str, cash: float) -> list[str]:
        """Send all that can be sent by now. `cash` is what may be spent before any sale."""
        legs = self._legs(session)
        if calendar.now() >= self._clock.closes([session])[0]:
            return self._notes(session, legs, "The session has closed")
        buys, first = legs["shares"] > 0, legs["after"].isna()
        needed = float((legs["shares"] * legs["price"])[buys].sum())
        funded = needed <= cash + SMALLEST_FRACTION
        # Each wave, with the orders that must have ended before it. Alpaca lets no order cross
        # zero, so a position that changes sides has a second leg.
        sales = [(~buys & first, legs[:0]), (~buys & ~first, legs[~buys & first])]
        purchases = (buys & first, legs[:0] if funded else legs[~buys])
        waves = [sales[0], purchases, sales[1]] if funded else [*sales, purchases]
        self._deliver(session)
        for chosen, earlier in [*waves, (buys & ~first, legs[first])]:
            if legs.index[chosen].isin(self._tickets(session).index).all():
                continue
            if not self._await(session, earlier.index):
                break
            tickets, wave = self._tickets(session), legs[chosen]
            if not funded and buys[chosen].all():
                proceeds = -(tickets["filled"].clip(upper=0) * tickets["price"]).sum()
                wave = _shrunk(wave, max(cash + proceeds, 0) / needed)
            closed = tickets.index[tickets["filled"] == legs["shares"][tickets.index]]
            ready = wave["after"].isna() | wave["after"].isin(closed)
            self._write(session, wave.assign(shares=wave["shares"].where(ready, 0)))
            self._deliver(session)
        return self._notes(session, legs, "Step again once the session has opened")

    def close_out(self, cancel: bool) -> None:
        """Learn how every ticket of the earlier sessions ended, and leave none of them open."""
        waiting = self._journal.table(f"{TICKETS} WHERE status IS NULL")["id"].tolist()
        found = self._refresh(waiting)
        self._record({name: OrderState("unsent") for name in waiting if name not in found})
        if still_open := [name for name, state in found.items() if not state.final]:
            if not cancel:
                raise VendorError("Earlier orders are still open at Alpaca. A real step ends them.")
            self._cancel(still_open)

    def _legs(self, session: str) -> pd.DataFrame:
        """By id, each order's `ticker`, `shares` and last `price`, and which it comes `after`."""
        orders = "SELECT * FROM orders WHERE session = ? AND shares != 0"
        legs: dict[str, tuple[str, float, float, str | None]] = {}
        for order in self._journal.table(orders, session).itertuples():
            name = f"primo-{self._account_id}-{session}-{order.ticker}"
            held, price = round(order.position - order.shares, DECIMALS), order.value / order.shares
            if held * order.position < 0:
                legs[name] = (order.ticker, -held, price, None)
                legs[f"{name}+2"] = (order.ticker, order.position, price, name)
            else:
                legs[name] = (order.ticker, order.shares, price, None)
        columns = ["ticker", "shares", "price", "after"]
        return pd.DataFrame(list(legs.values()), list(legs), columns)

    def _tickets(self, session: str) -> pd.DataFrame:
        tickets = self._journal.table(
            f"{TICKETS} WHERE session = ? ORDER BY shares > 0, id", session
        )
        return tickets.set_index("id").astype({"filled": float, "price": float})

    def _write(self, session: str, wave: pd.DataFrame) -> None:
        tickets = wave[["ticker", "shares"]].assign(session=session).rename_axis("id")
        dropped = OrderState("dropped", reason="the orders before it did not fill")
        with self._journal.transaction():
            self._journal.extend("tickets", tickets.reset_index())
            for name in wave.index[wave["shares"] == 0]:
                self._journal.add("outcomes", _row(name, dropped))

    def _deliver(self, session: str) -> None:
        """Send the tickets that Alpaca has not received."""
        waiting = self._tickets(session).query("status.isna()")
        for name in waiting.index.drop(list(self._refresh(waiting.index))):
            ticker, shares = waiting.loc[name, ["ticker", "shares"]]
            state = self._service.submit(name, alpaca_symbol(ticker), float(shares))
            self._record({name: state} if state.final else {})

    def _await(self, session: str, ids: pd.Index) -> bool:
        """Wait until these orders have ended, unless the open is too far off."""
        tickets = self._tickets(session)
        waiting = list(ids.intersection(tickets.index[tickets["status"].isna()]))
        if not (waiting := self._watch(waiting, looks=1)):
            return True
        until_open = self._clock.opens([session])[0] - calendar.now()
        if until_open > LONGEST_WAIT:
            return False
        console.print(f"Waiting for {len(waiting)} order(s) to fill.")
        time.sleep(max(until_open.total_seconds(), 0))
        self._cancel(self._watch(waiting, LOOKS))
        return True

    def _cancel(self, ids: list[str]) -> None:
        found = {name: state for name, state in self._refresh(ids).items() if not state.final}
        for state in found.values():
            self._service.cancel(state)
        if stuck := self._watch(list(found), LOOKS):
            raise VendorError(f"Alpaca has not ended the order {stuck[0]}. Step again later.")

    def _watch(self, ids: list[str], looks: int) -> list[str]:
        """The orders that are still open after so many looks."""
        for look in range(looks):
            if ids:
                time.sleep(SECONDS_BETWEEN_LOOKS * bool(look))
                found = self._refresh(ids)
                ids = [name for name in ids if not (name in found and found[name].final)]
        return ids

    def _refresh(self, ids: Collection[str]) -> dict[str, OrderState]:
        """Ask Alpaca about these tickets, and record those that have ended."""
        found = self._service.find(set(ids))
        self._record({name: state for name, state in found.items() if state.final})
        return found

    def _record(self, ended: dict[str, OrderState]) -> None:
        if ended:
            with self._journal.transaction():
                for name, state in ended.items():
                    self._journal.add("outcomes", _row(name, state))

    def _notes(self, session: str, legs: pd.DataFrame, about_the_rest: str) -> list[str]:
        tickets = self._tickets(session)
        sent = tickets[~tickets["status"].isin(["dropped", "unsent", "rejected"])]
        notes = [f"Alpaca has {len(sent)} order(s) of this session."] * bool(len(legs))
        for ticket in tickets[
            tickets["status"].notna() & (tickets["status"] != "filled")
        ].itertuples():
            why = f" ({ticket.reason})" if ticket.reason else ""
            notes.append(
                f"The order for {ticket.ticker} was {ticket.status}{why}, with "
                f"{abs(ticket.filled):g} of {abs(legs['shares'][ticket.Index]):g} shares filled."
            )
        if unsent := sorted(set(legs["ticker"].drop(tickets.index))):
            notes.append(f"Orders for {some(unsent)} wait for others to fill. {about_the_rest}.")
        return notes


def _shrunk(wave: pd.DataFrame, affordable: float) -> pd.DataFrame:
    """The purchases cut to a share of their size. Those in whole shares stay whole."""
    if affordable >= 1:
        return wave
    cut = wave["shares"] * affordable
    cut = cut.round(DECIMALS).mask(wave["shares"] % 1 == 0, np.trunc(cut))
    return wave.assign(shares=cut.where(cut * wave["price"] >= SMALLEST_FRACTION, 0))


def _row(name: str, state: OrderState) -> dict[str, object]:
    return {"id": name} | {
        key: getattr(state, key) for key in ("status", "filled", "price", "reason")
    }
