"""The account as the journal has it at each close."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from primolab.paper.journal import Journal
from primolab.paper.marks import CLOSES, Marks
from primolab.study.inputs import PORTFOLIO
from qtcore.arrays import Floats

FILLS = ["traded", "fill_price", "fee"]
MODELLED = ["modelled", "modelled_price", "modelled_fee"]
STAMP = ["priced_on", *CLOSES]
START, CLOSE, MOVE, ACCEPT = "start", "close", "move", "accept"


@dataclass(frozen=True)
class Book:
    """`positions` is by ticker, with the columns of the journal's table."""

    session: str
    event: str
    cash: dict[str, float]
    positions: pd.DataFrame
    interest: dict[str, float] = field(default_factory=dict)
    others: dict[str, float] = field(default_factory=dict)

    @property
    def held(self) -> pd.DataFrame:
        """The shares that are held, with their stamps."""
        return self.positions.loc[self.positions["shares"] != 0, ["shares", *STAMP]]

    @property
    def value(self) -> float:
        return sum(self.cash.values()) + float(self.held["shares"] @ self.held["price"])

    def shares(self, marks: Marks) -> Floats:
        """The holdings (N,) in the shares of a panel."""
        return marks.align(self.held["shares"] * marks.factors(self.held))


def cash_after(cash: Mapping[str, float], fills: pd.DataFrame) -> dict[str, float]:
    """Each account's cash once it has paid for trades that were made outside the ledger."""
    paid = fills["traded"] * fills["fill_price"]
    return {
        name: amount - float(paid.sum() if name == PORTFOLIO else paid.get(name, 0))
        for name, amount in cash.items()
    }


def current_book(journal: Journal) -> Book:
    """The last book of an account that has decided something."""
    row = journal.last("books")
    assert row is not None
    positions = journal.table("SELECT * FROM positions WHERE book = ?", row["number"])
    numbers = dict.fromkeys(["shares", *FILLS, *MODELLED, *CLOSES], float)
    cash, interest, others = (json.loads(row[name]) for name in ("cash", "interest", "others"))
    positions = positions.drop(columns="book").set_index("ticker").astype(numbers)
    return Book(row["session"], row["event"], cash, positions, interest, others)


def write_book(journal: Journal, book: Book) -> None:
    number = journal.add("books", {k: v for k, v in vars(book).items() if k != "positions"})
    amounts = ["shares", *FILLS, *MODELLED]
    table = book.positions.reindex(columns=[*amounts, *STAMP]).fillna(dict.fromkeys(amounts, 0))
    table = table[table[["shares", "traded", "fee", "modelled"]].any(axis=1)]
    journal.extend("positions", table.rename_axis("ticker").reset_index().assign(book=number))


class Closes(NamedTuple):
    """By session: each account's `cash`, and the `worth` of each ticker's holding."""

    cash: pd.DataFrame
    worth: pd.DataFrame


def read_closes(journal: Journal) -> Closes:
    """The account at the end of each session, starting with the one before its first."""
    at_close = f"event IN ('{START}', '{CLOSE}')"
    books = journal.table(f"SELECT session, cash FROM books WHERE {at_close} ORDER BY number")
    cash = pd.DataFrame(list(map(json.loads, books["cash"])), books["session"])
    held = journal.table(
        "SELECT session, ticker, shares * price AS worth FROM positions JOIN books "
        f"ON book = number WHERE {at_close}"
    )
    worth = held.pivot(index="session", columns="ticker", values="worth")
    return Closes(cash, worth.reindex(cash.index).astype(float).fillna(0))


def shares_worth(worth: pd.DataFrame, marks: Marks) -> Floats:
    """The panel's shares (K, N) that have this worth at the closes of some of its sessions."""
    closes = pd.DataFrame(marks.panel.candles.close, marks.sessions, marks.tickers).ffill()
    shares = worth.reindex(columns=marks.tickers) / closes.reindex(worth.index)
    return np.nan_to_num(shares.to_numpy(float))
