"""What is kept of each back-test, and the tables that a run writes from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from primolab.evaluation.backtests import Entry
from primolab.study.definition import Study
from primolab.study.lineup import Role
from qtcore.arrays import Floats
from qtcore.data.panel import Panel
from qtcore.evaluation.attribution import attribute
from qtcore.evaluation.capacity import capacity, size_matters
from qtcore.evaluation.metrics import excess_returns, measure, turnover
from qtcore.evaluation.regression import against_benchmark
from qtcore.evaluation.statistics import deflated_sharpe
from qtcore.execution.backtesting import CASH, Backtest

MEAN = "mean"
BUY_AND_HOLD = "buy-and-hold"
MAX_HOLDINGS = 20
# A policy counts as constant, or as holding, within this share of its own exposure.
TOLERANCE = 0.05

Habit = Literal["never trades", "only buys and holds", "keeps constant weights"]


@dataclass(frozen=True)
class Outcome:
    """An entry's back-test, without its (T, N) tables, which a large study has no room for."""

    strategy: str
    seed: int | None
    account: str
    role: Role
    equity: Floats
    returns: Floats
    turnover: Floats
    gross: Floats  # longs plus shorts, over the equity
    net: Floats  # longs less shorts
    cash: Floats
    holdings: dict[str, Floats]  # the weights of the tickers with the largest positions
    attribution: pd.DataFrame
    capacity: pd.DataFrame | None
    metrics: dict[str, float]
    habit: Habit | None


class Outcomes:
    """Every entry's back-test. A strategy has the same seeds in each of its accounts."""

    def __init__(self, study: Study, entries: Sequence[Entry], test: Panel) -> None:
        self.study, self.test, self.dates = study, test, test.dates
        self.periods_per_year = test.periods_per_year
        self.risk_free = np.nan_to_num(test.risk_free[test.first :])  # a year, at each bar
        self.ablation_of = {entry.strategy: entry.ablation or "" for entry in entries}
        entries = sorted(entries, key=lambda entry: list(Role).index(entry.role))
        self.roles = {entry.strategy: entry.role for entry in entries}
        self.all: list[Outcome] = []
        self.by_strategy: dict[str, dict[str, list[Outcome]]] = {}
        tickers = dict.fromkeys(ticker for entry in entries for ticker in entry.panel.tickers)
        ticker_type, trades = pd.CategoricalDtype([*tickers, CASH]), []
        for entry in entries:
            record = entry.trade(study.market)
            outcome = self._summarise(entry, record)
            self.all.append(outcome)
            accounts = self.by_strategy.setdefault(entry.strategy, {})
            accounts.setdefault(entry.account, []).append(outcome)
            trades.append(record.trades().astype({"ticker": ticker_type}))
        self.trades = _stack(self.all, trades)

    @cached_property
    def accounts(self) -> list[str]:
        return list(dict.fromkeys(outcome.account for outcome in self.all))

    @property
    def main_account(self) -> str:
        """The account that the verdict is about."""
        return MEAN if self.study.market.per_ticker else self.accounts[0]

    def named(self, *roles: Role) -> list[str]:
        return [name for name, role in self.roles.items() if role in roles]

    @cached_property
    def benchmark(self) -> str | None:
        """The study's benchmark if it was run, or else buy and hold, or else the first baseline."""
        baselines = self.named(Role.BASELINE)
        by_spelling = {name.lower(): name for name in baselines}
        wanted = [self.study.benchmark.lower(), BUY_AND_HOLD, *by_spelling]
        return next((by_spelling[name] for name in wanted if name in by_spelling), None)

    @cached_property
    def market(self) -> Floats:
        """The members' mean return from close to close, without costs."""
        test = self.test
        closes = pd.DataFrame(test.candles.close).ffill(limit_area="inside")
        moves = (closes / closes.shift() - 1).where(test.member)
        return moves.iloc[test.first :].mean(axis=1).fillna(0).to_numpy()

    def series(self, strategy: str, name: str, account: str | None = None) -> Floats:
        """One of the series of a strategy's outcomes, shaped (accounts, seeds, T)."""
        accounts = self.by_strategy[strategy]
        chosen = accounts.values() if account in (None, MEAN) else [accounts[account]]
        return np.array([[getattr(outcome, name) for outcome in seeds] for seeds in chosen])

    def excess(self, returns: Floats) -> Floats:
        return excess_returns(returns, self.periods_per_year, self.risk_free)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        measures = pd.DataFrame([one.metrics | self._relative(one) for one in self.all])
        table = _labels(self.all).astype({"strategy": str, "account": str}).join(measures)
        if not self.study.market.per_ticker:
            return table
        seeds = table.groupby(["strategy", "seed"], dropna=False, sort=False)
        means = seeds[list(measures)].mean().reset_index().assign(account=MEAN)
        return pd.concat([table, means], ignore_index=True)

    def main_metrics(self, strategy: str) -> pd.DataFrame:
        """A strategy's row of the metrics for each seed, in the main account."""
        table = self.metrics
        return table[(table["strategy"] == strategy) & (table["account"] == self.main_account)]

    def table(self, rows_of: Callable[[Outcome], pd.DataFrame | None]) -> pd.DataFrame | None:
        """The rows of all outcomes that have any, with their strategy, seed and account."""
        found = [(one, rows) for one in self.all if (rows := rows_of(one)) is not None]
        return _stack([one for one, _ in found], [rows for _, rows in found]) if found else None

    def by_date(self, **columns: str) -> pd.DataFrame:
        """A table with a row for each outcome and bar. Keywords name a column and its series."""
        parts = [
            {"date": self.dates} | {name: getattr(one, series) for name, series in columns.items()}
            for one in self.all
        ]
        return _stack(self.all, list(map(pd.DataFrame, parts)))

    def _relative(self, outcome: Outcome) -> dict[str, float]:
        against = self.market
        if self.benchmark:
            against = self.series(self.benchmark, "returns", outcome.account)[0].mean(axis=0)
        own, other = self.excess(outcome.returns), self.excess(against)
        return against_benchmark(own, other, self.periods_per_year)

    def _summarise(self, entry: Entry, record: Backtest) -> Outcome:
        study, returns, weights = self.study, record.returns, record.weights
        metrics = measure(record, self.periods_per_year, self.risk_free)
        trials = [] if entry.role == Role.BASELINE else study.compare.tuning_sharpes
        metrics["deflated_sharpe"] = deflated_sharpe(
            returns, self.periods_per_year, trials, self.risk_free
        )
        sizes, net = np.abs(weights), weights.sum(axis=1)
        largest = np.argsort(-sizes.mean(axis=0), kind="stable")[:MAX_HOLDINGS]
        # Without an agent, any baseline may turn out to be the verdict's subject.
        leads = entry.role is Role.AGENT or not self.named(Role.AGENT)
        sized = (leads or entry.strategy == self.benchmark) and not entry.index
        return Outcome(
            strategy=entry.strategy,
            seed=entry.seed,
            account=entry.account,
            role=entry.role,
            equity=record.equity.copy(),
            returns=returns,
            turnover=turnover(record),
            gross=sizes.sum(axis=1),
            net=net,
            cash=np.where(record.equity > 0, 1 - net, 0),
            holdings={record.tickers[one]: weights[:, one].astype(np.float32) for one in largest},
            attribution=attribute(record),
            capacity=capacity(record, entry.panel, study.market, self.risk_free)
            if sized and size_matters(entry.panel, study.market)
            else None,
            metrics=metrics,
            habit=habit(record) if entry.role == Role.AGENT else None,
        )


def habit(record: Backtest) -> Habit | None:
    """What a policy does, if that takes no notice of the market."""
    if not record.traded.any():
        return "never trades"
    values = np.abs(record.traded * record.prices)
    reducing = record.traded * (record.shares - record.traded) < 0
    if values[reducing].sum() <= TOLERANCE * values[~reducing].sum():
        return "only buys and holds"
    # Some action rules take several bars to build a position.
    weights = record.weights[len(record.dates) // 10 :]
    if weights.std(axis=0).sum() < TOLERANCE * np.abs(weights).mean(axis=0).sum():
        return "keeps constant weights"
    return None


def _labels(outcomes: Sequence[Outcome]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "strategy": pd.Categorical([outcome.strategy for outcome in outcomes]),
            "seed": pd.array([outcome.seed for outcome in outcomes], "Int64"),
            "account": pd.Categorical([outcome.account for outcome in outcomes]),
        }
    )


def _stack(outcomes: Sequence[Outcome], parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Join one table for each outcome, under its labels. `parts` is emptied to make room."""
    lengths = [len(part) for part in parts]
    table = pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)
    parts.clear()
    for position, (name, column) in enumerate(_labels(outcomes).items(), int("date" in table)):
        table.insert(position, name, pd.Series(column.array.repeat(lengths), copy=False))
    return table
