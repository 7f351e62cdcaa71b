"""A run's tables as text, for the report and the terminal alike."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import pandas as pd

from primolab.evaluation.outcomes import MEAN
from primolab.evaluation.verdict import call_of
from primolab.evaluation.wording import p_text

# The heading and format of each column of metrics.csv, in the report's three tables.
MAIN_MEASURES = {
    "cumulative_return": ("Return", ",.1%"),
    "sharpe": ("Sharpe", ".2f"),
    "volatility": ("Volatility", ".1%"),
    "max_drawdown": ("Drawdown", ".1%"),
}
RISK_MEASURES = {
    "annual_return": ("Annual return", ",.1%"),
    "daily_volatility": ("Daily volatility", ".2%"),
    "sortino": ("Sortino", ".2f"),
    "calmar": ("Calmar", ".2f"),
    "cvar": ("CVaR 5%", ".2%"),
    "deflated_sharpe": ("Deflated Sharpe", ".0%"),
}
TRADING_MEASURES = {
    "turnover": ("Turnover a year", ",.1f"),
    "exposure": ("Exposure", ".0%"),
    "costs": ("Costs", ",.0f"),
    "trades": ("Trades", ",.0f"),
    "hit_rate": ("Hit rate", ".0%"),
    "outperformance_rate": ("Outperformance rate", ".0%"),
}
MEASURES = MAIN_MEASURES | RISK_MEASURES | TRADING_MEASURES
WITH_SPREAD = ("cumulative_return", "sharpe")
CALLS = {"better": "better", "worse": "worse", "undecided": "cannot tell", "same": "the same"}
# Annualising a few minutes can give figures with hundreds of digits.
TOO_LARGE = 1e15


class TextTable(NamedTuple):
    """The first `labels` columns hold names, and the rest hold figures."""

    header: list[str]
    rows: list[list[str]]
    labels: int = 1


def main_account(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of the portfolio, or of the mean over tickers."""
    means = table[table["account"] == MEAN]
    return means if len(means) else table


def metrics_table(metrics: pd.DataFrame, measures: Collection[str] = MAIN_MEASURES) -> TextTable:
    """Each strategy's median over seeds, with the range of its return and Sharpe ratio."""
    rows = [
        [str(strategy), *(_over_seeds(seeds[name], name) for name in measures)]
        for strategy, seeds in main_account(metrics).groupby("strategy", sort=False)
    ]
    return TextTable(["Strategy", *(MEASURES[name][0] for name in measures)], rows)


def comparisons_table(comparisons: pd.DataFrame) -> TextTable:
    header = ["Strategy", "Against", "Verdict", "Sharpe difference", "95% interval", "p-value"]
    rows = [
        [
            *(row.strategy, row.against, CALLS[call_of(row)]),
            figure(row.sharpe_difference, "+.2f"),
            f"{figure(row.low, '+.2f')} to {figure(row.high, '+.2f')}",
            *map(p_text, (row.p_value, row.dm_p_value)),
        ]
        for row in main_account(comparisons).itertuples()
    ]
    return TextTable([*header, "DM p-value"], rows, labels=3)


def accounts_table(
    metrics: pd.DataFrame, comparisons: pd.DataFrame, strategy: str, benchmark: str | None
) -> TextTable:
    """One strategy beside the benchmark in each ticker's own account."""
    names = list(dict.fromkeys(filter(None, [strategy, benchmark])))
    tickers = metrics[metrics["account"] != MEAN]
    medians = tickers.groupby(["account", "strategy"])[list(WITH_SPREAD)].median()
    tested = comparisons[
        comparisons["strategy"].eq(strategy) & comparisons["against"].eq(benchmark)
    ]
    calls = {row.account: CALLS[call_of(row)] for row in tested.itertuples()}
    columns = [(name, measure) for measure in WITH_SPREAD for name in names]
    rows = [
        [
            *(account, calls.get(account, "")),
            *(
                figure(medians.at[(account, name), measure], MEASURES[measure][1])
                for name, measure in columns
            ),
        ]
        for account in tickers["account"].unique()
    ]
    header = [f"{MEASURES[measure][0]}, {name}" for name, measure in columns]
    return TextTable(["Ticker", "Verdict", *header], rows, labels=2)


def figure(value: float, pattern: str) -> str:
    if math.isnan(value) or abs(value) > TOO_LARGE:
        return "-∞" if value < 0 else "∞"
    sign, digits = ("+", pattern[1:]) if pattern.startswith("+") else ("", pattern)
    return format(value, f"{sign}z{digits}")


def _over_seeds(values: pd.Series, measure: str) -> str:
    pattern = MEASURES[measure][1]
    median, low, high = (figure(value, pattern) for value in values.agg(["median", "min", "max"]))
    return f"{median} ({low} to {high})" if len(values) > 1 and measure in WITH_SPREAD else median


def inputs_table(shares: Mapping[str, pd.Series], most: int = 5) -> TextTable:
    """The inputs that have the largest shares of each strategy's decisions."""
    rows = [
        [strategy, str(name), f"{share:.0%}"]
        for strategy, inputs in shares.items()
        for name, share in inputs[inputs >= 0.01].nlargest(most).items()
    ]
    return TextTable(["Strategy", "Input", "Share"], rows, labels=2)
