"""Make one session's decision for the account in a journal, and read it back."""

import io
import json
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from primolab.live.decision import DECIMALS, Decision, by_ticker
from primolab.live.refusals import some
from primolab.live.seats import Past, choose, choose_seeds, take_seats
from primolab.live.snapshot import Briefing, LatestData
from primolab.paper.account import mandate_of
from primolab.paper.books import Book, read_closes, shares_worth
from primolab.paper.journal import Journal
from primolab.paper.marks import Marks
from primolab.paper.settlement import Broker
from primolab.store.saved import SavedRun
from primolab.study.extensions import Extensions
from primolab.study.lineup import Contestant
from qtcore.data.loading import read_feeds
from qtcore.execution.terms import Terms


@dataclass(frozen=True)
class Manager:
    """The strategy that trades an account under one of its mandates."""

    journal: Journal
    mandate: dict[str, Any]
    extensions: Extensions

    @cached_property
    def run(self) -> SavedRun:
        return SavedRun(self.journal.folder / self.mandate["copy"], self.extensions.strategies)

    @cached_property
    def contestant(self) -> Contestant:
        return choose(self.run, self.mandate["strategy"])

    @property
    def terms(self) -> Terms:
        return self.run.rules.for_index() if self.contestant.index else self.run.rules.terms

    @property
    def reads_news(self) -> bool:
        return self.contestant.learner.reads_news and self.run.study.data.features is not None

    def scores(self, given: dict[str, Any]) -> bool:
        return self.reads_news and "news" in given

    def read(self, given: dict[str, Any], accept: Collection[str]) -> LatestData:
        if self.scores(given):
            given = given | {"scored": self._scored}
        elif not self.reads_news:
            given = {name: one for name, one in given.items() if name not in ("news", "model")}
        return LatestData(self.run.manifest, given, self.extensions.indicators, list(accept))

    def brief(
        self, data: LatestData, session: pd.Timestamp, skip: frozenset[str], reads_news: bool
    ) -> Briefing:
        """What the session's decision may see. A ticker without its last bar is left alone."""
        absent = data.without_a_bar(session, self.contestant.index)
        news_bars = self.run.news_memory(self.contestant) if reads_news else 0
        return data.brief(session, skip.union(absent), news_bars, self.contestant.index)

    def decide(
        self, briefing: Briefing, marks: Marks, book: Book, broker: Broker, skip: frozenset[str]
    ) -> tuple[dict[str, Any], pd.DataFrame]:
        """What is to be kept of the decision, and its orders."""
        panel, seeds = briefing.panel, choose_seeds(self.contestant, self.mandate["seed"])
        pasts = None if self.contestant.learner.memoryless else self._pasts(marks)
        seats = take_seats(self.run, self.contestant, seeds, panel, briefing.session, pasts)
        held, prices = book.shares(marks), np.nan_to_num(panel.last_price[-1])
        sizes = np.zeros((2, len(held)))
        for name, seat in seats.items():
            sizes[:, seat.columns] = seat.ask(book.cash[name], held[seat.columns], self.terms.lot)
        wanted, shares = sizes * ~marks.tickers.isin(skip)
        value = sum(book.cash.values()) + held @ prices
        cut = pd.DataFrame({"shares": shares, "held": held, "last_price": prices}, marks.tickers)
        sent = broker.sendable(cut, book, marks)
        orders = marks.stamp(len(panel) - 2).assign(
            wanted=wanted,
            shares=sent["shares"].round(DECIMALS),
            value=sent["shares"] * sent["last_price"],
            position=(sent["held"] + sent["shares"]).round(DECIMALS),
            target_weight=(held + shares) * prices / value if value > 0 else 0.0,
        )
        trained_through = next(iter(seats.values())).trained_through
        kept = {
            "seeds": seeds,
            "trained_through": trained_through and trained_through.isoformat(),
            "seen": {
                "columns": list(next(iter(briefing.seen.values()))),
                "rows": {ticker: list(one.values()) for ticker, one in briefing.seen.items()},
            },
        }
        return kept, orders[orders[["wanted", "shares", "position"]].any(axis=1)]

    def newly_scored(self, briefing: Briefing) -> bytes:
        """The features of a step with news that the journal does not hold yet, as Parquet."""
        features = briefing.tables.feeds[0]
        if self._journalled:
            features = features[features["available_at"] >= self._scored["available_at"].max()]
        return pd.DataFrame(features).reset_index(drop=True).to_parquet()

    @cached_property
    def _journalled(self) -> list[pd.DataFrame]:
        found = self.journal.table(
            "SELECT scored FROM decisions WHERE mandate = ? AND scored NOT NULL ORDER BY session",
            self.mandate["number"],
        )
        return [pd.read_parquet(io.BytesIO(table)) for table in found["scored"]]

    @cached_property
    def _scored(self) -> pd.DataFrame:
        """The features of earlier sessions, which models remember: at first the run's own."""
        data, tables = self.run.study.data, self._journalled
        if not tables and all(path.exists() for path in data.each("features")):
            tables = read_feeds(data, self.run.rules.exchange, self.run.tickers)
        nothing = pd.DataFrame({"ticker": [], "available_at": pd.to_datetime([], utc=True)})
        return pd.concat(tables) if tables else nothing

    def _pasts(self, marks: Marks) -> dict[str, Past]:
        """The account before each earlier bar of this mandate, for a strategy with a memory."""
        decided = "SELECT session FROM decisions WHERE mandate = ? ORDER BY session"
        first = self.journal.row(decided, self.mandate["number"])
        start = marks.sessions.searchsorted(first["session"]) if first else len(marks.sessions) - 1
        sessions = marks.sessions[max(start - 1, 0) : -2]
        closes = read_closes(self.journal)
        shares = shares_worth(closes.worth.reindex(sessions, method="ffill"), marks)
        cash = closes.cash.reindex(sessions, method="ffill")
        return {name: Past(cash[name].to_numpy(), shares) for name in cash}


def absence_notes(briefing: Briefing, book: Book, skip: frozenset[str]) -> list[str]:
    panel = briefing.panel
    absent = set(np.array(panel.tickers)[~panel.listed[-1]]) - skip
    if held := sorted(absent.intersection(book.held.index)):
        return [f"There is no latest bar of {some(held)}: taken to be halted, and held."]
    return []


def read_decision(journal: Journal, session: str) -> Decision:
    row = journal.row("SELECT * FROM decisions WHERE session = ?", session)
    assert row is not None
    orders = journal.table("SELECT * FROM orders WHERE session = ?", session)
    shares, resulting, weights = (
        by_ticker(orders["ticker"].tolist(), orders[name].to_numpy(float))
        for name in ("shares", "position", "target_weight")
    )
    seen = json.loads(row["seen"])
    return Decision(
        session=date.fromisoformat(session),
        strategy=mandate_of(journal, row["mandate"])["strategy"],
        shares=shares,
        resulting=resulting,
        weights=weights,
        seen={
            ticker: dict(zip(seen["columns"], values, strict=True))
            for ticker, values in seen["rows"].items()
        },
        seeds=json.loads(row["seeds"]),
        trained_through=row["trained_through"] and date.fromisoformat(row["trained_through"]),
        notes=json.loads(row["notes"]),
    )
