"""A run's tables as text, for the report and the terminal alike."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import pandas as pd

from primolab.evaluation.comparisons import call_of, main_account
from primolab.evaluation.outcomes import MEAN
from primolab.evaluation.wording import p_text


class Measure(NamedTuple):
    heading: str
    pattern: str
    meaning: str


# The columns of metrics.csv, in the groups in which the report shows them.
MAIN_MEASURES = {
    "cumulative_return": Measure("Return", ",.1%", "The total over the test period, after costs."),
    "sharpe": Measure(
        "Sharpe",
        ".2f",
        "The mean return above the risk-free rate, divided by its standard deviation, annualised.",
    ),
    "volatility": Measure("Volatility", ".1%", "The annualised standard deviation of returns."),
    "max_drawdown": Measure("Drawdown", ".1%", "The deepest fall from a previous peak."),
}
RISK_MEASURES = {
    "annual_return": Measure(
        "Annual return", ",.1%", "The annual rate that compounds to the total return."
    ),
    "daily_volatility": Measure(
        "Daily volatility", ".2%", "The standard deviation of returns over one session."
    ),
    "sortino": Measure(
        "Sortino",
        ".2f",
        "Like the Sharpe ratio, but only returns below the risk-free rate count as risk.",
    ),
    "calmar": Measure("Calmar", ".2f", "The annual return divided by the deepest drawdown."),
    "cvar": Measure("CVaR 5%", ".2%", "The mean return of the worst 5% of bars."),
    "deflated_sharpe": Measure(
        "Deflated Sharpe",
        ".0%",
        "The confidence that the true Sharpe ratio is above 0. After tuning, it is the "
        "confidence that it beats what the best trial would reach by luck.",
    ),
}
TRADING_MEASURES = {
    "turnover": Measure(
        "Turnover", ",.1f", "The value bought and sold in a year, as a multiple of the account."
    ),
    "exposure": Measure(
        "Exposure", ".0%", "The mean of longs plus shorts, as a share of the account."
    ),
    "costs": Measure(
        "Costs",
        ",.0f",
        "The fees paid, in the account's currency. Slippage and impact are in the fill prices.",
    ),
    "trades": Measure("Trades", ",.0f", "The number of fills."),
    "hit_rate": Measure(
        "Hit rate",
        ".0%",
        "The share of bars with a gain, among those in which the account's value changed.",
    ),
    "outperformance_rate": Measure(
        "Outperformance rate",
        ".0%",
        "The share of price moves that the strategy called correctly, by being long before a "
        "rise, or short or flat before a fall.",
    ),
}
RELATIVE_MEASURES = {
    "alpha": Measure("Alpha", "+,.1%", "The annual return that beta does not explain."),
    "beta": Measure(
        "Beta", ".2f", "How many percent the account moves when the benchmark moves by 1%."
    ),
    "information_ratio": Measure(
        "Information ratio",
        "+.2f",
        "The mean return above the benchmark's, divided by its standard deviation, annualised.",
    ),
}
MEASURES = MAIN_MEASURES | RISK_MEASURES | TRADING_MEASURES | RELATIVE_MEASURES
WITH_RANGE = ("cumulative_return", "sharpe")
CALLS = {"better": "better", "worse": "worse", "undecided": "cannot tell", "same": "the same"}
# Annualising a few minutes can give figures with hundreds of digits.
TOO_LARGE = 1e15


class TextTable(NamedTuple):
    """The first `labels` columns hold names, and the rest hold figures."""

    header: list[str]
    rows: list[list[str]]
    labels: int = 1


def metrics_table(metrics: pd.DataFrame, measures: Collection[str] = MAIN_MEASURES) -> TextTable:
    """Each strategy's mean over seeds, with the range of its return and Sharpe ratio."""
    rows = [
        [str(strategy), *(_over_seeds(seeds, name) for name in measures)]
        for strategy, seeds in main_account(metrics).groupby("strategy", sort=False)
    ]
    return TextTable(["Strategy", *(MEASURES[name].heading for name in measures)], rows)


def comparisons_table(comparisons: pd.DataFrame) -> TextTable:
    header = ["Strategy", "Against", "Verdict", "Sharpe difference", "95% interval", "p-value"]
    rows = [
        [
            *(row.strategy, row.against, CALLS[call_of(row)]),
            as_text(row.sharpe_difference, "+.2f"),
            f"{as_text(row.low, '+.2f')} to {as_text(row.high, '+.2f')}",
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
    means = tickers.groupby(["account", "strategy"])[list(WITH_RANGE)].mean()
    tested = comparisons[
        comparisons["strategy"].eq(strategy) & comparisons["against"].eq(benchmark)
    ]
    calls = {row.account: CALLS[call_of(row)] for row in tested.itertuples()}
    columns = [(name, measure) for measure in WITH_RANGE for name in names]
    rows = [
        [
            *(account, calls.get(account, "")),
            *(
                as_text(means.at[(account, name), measure], MEASURES[measure].pattern)
                for name, measure in columns
            ),
        ]
        for account in tickers["account"].unique()
    ]
    header = [f"{MEASURES[measure].heading}, {name}" for name, measure in columns]
    return TextTable(["Ticker", "Verdict", *header], rows, labels=2)


def as_text(value: float, pattern: str) -> str:
    if math.isnan(value) or abs(value) > TOO_LARGE:
        return "-∞" if value < 0 else "∞"
    sign, digits = ("+", pattern[1:]) if pattern.startswith("+") else ("", pattern)
    return format(value, f"{sign}z{digits}")


def with_error(estimate: float, error: float, pattern: str) -> str:
    return f"{as_text(estimate, pattern)} ± {as_text(error, pattern.removeprefix('+'))}"


def _over_seeds(seeds: pd.DataFrame, measure: str) -> str:
    values, pattern = seeds[measure], MEASURES[measure].pattern
    if measure in RELATIVE_MEASURES:
        return with_error(values.mean(), seeds[f"{measure}_error"].mean(), pattern)
    mean, low, high = (as_text(value, pattern) for value in values.agg(["mean", "min", "max"]))
    return f"{mean} ({low} to {high})" if len(values) > 1 and measure in WITH_RANGE else mean


def inputs_table(shares: Mapping[str, pd.Series], most: int = 5) -> TextTable:
    """The inputs that have the largest shares of each strategy's decisions."""
    rows = [
        [strategy, str(name), f"{share:.0%}"]
        for strategy, inputs in shares.items()
        for name, share in inputs[inputs >= 0.01].nlargest(most).items()
    ]
    return TextTable(["Strategy", "Input", "Share"], rows, labels=2)
