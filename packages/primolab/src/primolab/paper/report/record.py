"""The journal's books in the form of a back-test, which the tables and charts of a run take."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd

from primolab.evaluation.backtests import Entry
from primolab.paper.books import CLOSE, read_closes, shares_worth
from primolab.paper.journal import Journal
from primolab.paper.marks import Marks
from primolab.study.inputs import PORTFOLIO, Inputs
from primolab.study.lineup import Role
from qtcore.arrays import Floats
from qtcore.envs.rules import Rules
from qtcore.execution.backtesting import Backtest, Trader

PAPER, FORWARD, REPLAYED = "paper", "forward", "replayed"


@dataclass(frozen=True, kw_only=True)
class RecordedEntry(Entry):
    """An entry that has traded already."""

    record: Backtest

    def trade(self, rules: Rules) -> Backtest:
        return self.record


def _no_trader() -> Trader:
    raise NotImplementedError("A paper account's record cannot be traded again.")


def sessions_table(journal: Journal) -> pd.DataFrame:
    """For each bar, the account's `value` and `return`, and the decision that it last followed."""
    closes = read_closes(journal)
    value = closes.cash.sum(axis=1) + closes.worth.sum(axis=1)
    returns = (value / value.shift().where(value.shift() > 0) - 1).fillna(0)
    decisions = journal.table("SELECT session, made_at, replayed, mandate FROM decisions")
    latest = decisions["session"].searchsorted(value.index[1:], side="right") - 1
    followed = decisions.iloc[latest].reset_index(drop=True)
    return pd.DataFrame(
        {
            "date": value.index[1:],
            "value": value.to_numpy()[1:],
            "return": returns.to_numpy()[1:],
            "kind": np.where(followed["replayed"], REPLAYED, FORWARD),
            "missed": followed["session"].duplicated(),
            "made_at": followed["made_at"],
            "mandate": followed["mandate"],
        }
    )


def recorded_entries(journal: Journal, inputs: Inputs) -> list[Entry]:
    """An entry for each account, in the adjusted shares of the test period of `inputs`.

    Like an ensemble's, the record is a single one, with no seeds to vary over.
    """
    test, closes = inputs.test, read_closes(journal)
    marks, cash, worth = Marks(test), closes.cash.iloc[1:], closes.worth.iloc[1:]
    close = np.nan_to_num(pd.DataFrame(test.candles.close).ffill().to_numpy()[test.first :])
    shares = shares_worth(worth, marks)
    traded, paid, fees = _trades(journal, marks, worth.index)
    prices = np.divide(paid, traded, out=close.copy(), where=paid * traded > 0)
    # Only a fill and an accepted difference that cancel on one day leave anything here.
    fees += np.where(paid * traded > 0, 0, paid - traded * prices)
    earned = journal.table("SELECT interest FROM books WHERE event = ? ORDER BY number", CLOSE)
    interest = pd.DataFrame(list(map(json.loads, earned["interest"])), columns=cash.columns)
    entries: list[Entry] = []
    for name, tickers in inputs.accounts.items():
        columns = marks.tickers.get_indexer(tickers)
        invested = worth if name == PORTFOLIO else worth.reindex(columns=tickers)
        tables = {
            "shares": shares,
            "close": close,
            "traded": traded,
            "prices": prices,
            "fees": fees,
        }
        record = Backtest(
            dates=test.dates,
            tickers=tickers,
            starting_cash=inputs.study.market.cash,
            equity=(cash[name] + invested.sum(axis=1)).to_numpy(),
            cash=cash[name].to_numpy(),
            interest=interest[name].astype(float).fillna(0).to_numpy(),
            **{field: table[:, columns] for field, table in tables.items()},
        )
        panel = test.select(tickers)
        entries.append(
            RecordedEntry(PAPER, None, name, Role.ENSEMBLE, panel, _no_trader, record=record)
        )
    return entries


def _trades(journal: Journal, marks: Marks, sessions: pd.Index) -> Floats:
    """The shares traded, the money paid and the fees (3, T, N)."""
    fills = journal.table(
        "SELECT session, event, ticker, traded * price AS worth, traded * fill_price AS paid, fee "
        "FROM positions JOIN books ON book = number WHERE traded != 0 OR fee != 0"
    )
    closes = pd.DataFrame(marks.panel.candles.close).ffill().to_numpy()
    rows, columns = (
        marks.sessions.get_indexer(fills["session"]),
        marks.tickers.get_indexer(fills["ticker"]),
    )
    amounts = fills[["worth", "paid", "fee"]].to_numpy(float, copy=True).T
    amounts[0] /= closes[rows, columns]
    # What is booked between two sessions counts toward the later one.
    rows = rows - marks.panel.first + (fills["event"] != CLOSE).to_numpy()
    kept = (columns >= 0) & (rows < len(sessions)) & np.isfinite(amounts[0])
    tables = np.zeros((3, len(sessions), len(marks.tickers)))
    for table, values in zip(tables, amounts, strict=True):
        np.add.at(table, (rows[kept], columns[kept]), values[kept])
    return tables


def fills_table(journal: Journal) -> pd.DataFrame:
    """Each fill in real shares, beside what the ledger makes of the same order and bar."""
    fills = journal.table(
        "SELECT session AS date, ticker, traded AS shares, fill_price AS price, fee, modelled AS "
        "modelled_shares, modelled_price, modelled_fee FROM positions JOIN books ON book = number "
        "WHERE event = ? AND (traded != 0 OR modelled != 0) ORDER BY number, ticker",
        CLOSE,
    )
    fills["price"] = fills["price"].where(fills["shares"] != 0).astype(float)
    gap = np.sign(fills["shares"]) * (fills["price"] / fills["modelled_price"] - 1)
    return fills.assign(shortfall_bps=gap * 1e4)
