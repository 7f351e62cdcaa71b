"""What is kept of each back-test, and the tables that a run writes from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from primolab.evaluation.entries import Entry
from primolab.study.definition import Study
from primolab.study.lineup import Role
from qtcore.arrays import Floats, Integers
from qtcore.evaluation.metrics import measure, turnover
from qtcore.evaluation.statistics import deflated_sharpe
from qtcore.execution.backtesting import CASH, Backtest

MEAN = "mean"
BUY_AND_HOLD = "buy-and-hold"
MAX_POINTS = 500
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
    weights: Floats  # at the bars that `chart_rows` picks
    metrics: dict[str, float]
    habit: Habit | None


class Outcomes:
    """Every entry's back-test. A strategy has the same seeds in each of its accounts."""

    def __init__(self, study: Study, entries: Sequence[Entry], test: pd.DatetimeIndex) -> None:
        self.study, self.dates = study, test
        self.periods_per_year = entries[0].panel.periods_per_year
        period = entries[0].panel
        self.risk_free = np.nan_to_num(period.risk_free[period.first :])  # a year, at each bar
        self.ablation_of = {entry.strategy: entry.ablation or "" for entry in entries}
        self.all: list[Outcome] = []
        self.by_strategy: dict[str, dict[str, list[Outcome]]] = {}
        tickers = dict.fromkeys(ticker for entry in entries for ticker in entry.panel.tickers)
        ticker_type, trades = pd.CategoricalDtype([*tickers, CASH]), []
        for entry in sorted(entries, key=lambda entry: list(Role).index(entry.role)):
            record = entry.trade(study.market)
            outcome = self._summarise(entry, record)
            self.all.append(outcome)
            accounts = self.by_strategy.setdefault(entry.strategy, {})
            accounts.setdefault(entry.account, []).append(outcome)
            trades.append(record.trades().astype({"ticker": ticker_type}))
        self.trades = self._stack(trades)

    @cached_property
    def accounts(self) -> list[str]:
        return list(dict.fromkeys(outcome.account for outcome in self.all))

    @property
    def main_account(self) -> str:
        """The account that the verdict is about."""
        return MEAN if self.study.market.per_ticker else self.accounts[0]

    def named(self, *roles: Role) -> list[str]:
        return list(dict.fromkeys(each.strategy for each in self.all if each.role in roles))

    @property
    def benchmark(self) -> str | None:
        """What "better than holding" is measured against: buy and hold, or the first baseline."""
        baselines = self.named(Role.BASELINE)
        return BUY_AND_HOLD if BUY_AND_HOLD in baselines else next(iter(baselines), None)

    def series(self, strategy: str, name: str, account: str | None = None) -> Floats:
        """One of the series of a strategy's outcomes, shaped (accounts, seeds, T)."""
        accounts = self.by_strategy[strategy]
        chosen = accounts.values() if account in (None, MEAN) else [accounts[account]]
        return np.array([[getattr(outcome, name) for outcome in seeds] for seeds in chosen])

    @cached_property
    def metrics(self) -> pd.DataFrame:
        measures = pd.DataFrame([outcome.metrics for outcome in self.all])
        table = self._labels().astype({"strategy": str, "account": str}).join(measures)
        if not self.study.market.per_ticker:
            return table
        seeds = table.groupby(["strategy", "seed"], dropna=False, sort=False)
        means = seeds[list(measures)].mean().reset_index().assign(account=MEAN)
        return pd.concat([table, means], ignore_index=True)

    def main_metrics(self, strategy: str) -> pd.DataFrame:
        """A strategy's row of the metrics for each seed, in the main account."""
        table = self.metrics
        return table[(table["strategy"] == strategy) & (table["account"] == self.main_account)]

    @cached_property
    def equity(self) -> pd.DataFrame:
        return self._stack(
            [pd.DataFrame({"date": self.dates, "value": outcome.equity}) for outcome in self.all]
        )

    def _labels(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "strategy": pd.Categorical([outcome.strategy for outcome in self.all]),
                "seed": pd.array([outcome.seed for outcome in self.all], "Int64"),
                "account": pd.Categorical([outcome.account for outcome in self.all]),
            }
        )

    def _stack(self, parts: list[pd.DataFrame]) -> pd.DataFrame:
        """Join one table for each outcome, under its labels. `parts` is emptied to make room."""
        lengths = [len(part) for part in parts]
        table = pd.concat(parts, ignore_index=True)
        parts.clear()
        for position, (name, column) in enumerate(self._labels().items(), start=1):
            table.insert(position, name, pd.Series(column.array.repeat(lengths), copy=False))
        return table

    def _summarise(self, entry: Entry, record: Backtest) -> Outcome:
        compare, returns, weights = self.study.compare, record.returns, record.weights
        metrics = measure(record, self.periods_per_year, self.risk_free)
        trials = [] if entry.role == Role.BASELINE else compare.tuning_sharpes
        metrics["deflated_sharpe"] = deflated_sharpe(
            returns, self.periods_per_year, trials, self.risk_free
        )
        return Outcome(
            strategy=entry.strategy,
            seed=entry.seed,
            account=entry.account,
            role=entry.role,
            equity=record.equity.copy(),
            returns=returns,
            turnover=turnover(record),
            weights=weights[chart_rows(len(returns))].astype(np.float32),
            metrics=metrics,
            habit=habit(record) if entry.role == Role.AGENT else None,
        )


def chart_rows(bars: int) -> Integers:
    """The last bar of each of at most MAX_POINTS equal stretches."""
    return np.linspace(0, bars, min(bars, MAX_POINTS) + 1).round().astype(int)[1:] - 1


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
