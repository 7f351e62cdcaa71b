"""Each agent against each baseline and ablation, corrected for the number of comparisons."""

from collections.abc import Collection, Iterator
from typing import Any, Literal

import pandas as pd

from primolab.evaluation.outcomes import MEAN, Outcomes
from primolab.study.lineup import Role
from qtcore.evaluation.statistics import (
    LEVEL,
    SAME_SHARPE,
    Sharpes,
    diebold_mariano,
    holm,
    resample_sharpes,
    sharpe_difference,
)

Call = Literal["better", "worse", "undecided", "same"]

DM_LOSS = "negative return"
COLUMNS = [
    *("strategy", "against", "account", "sharpe_difference", "low", "high", "p_value"),
    *("raw_p_value", "family_size", "days_error", "seeds_error"),
    *("dm_statistic", "dm_p_value", "dm_loss"),
]


def compare(outcomes: Outcomes) -> pd.DataFrame:
    """The table of `comparisons.csv`.

    Holm's correction runs over a family: the agent's comparisons, the ensemble's, or the
    baselines' in a study without an agent. Single tickers' accounts form families of their own.
    """
    families = _families(outcomes)
    rows = [
        {"family": (number, account == MEAN), "account": account}
        | _test(outcomes, sharpes, strategy, against, account)
        for account, sharpes in _resampled(outcomes)
        for number, pairs in enumerate(families)
        for strategy, against in pairs
    ]
    if not rows:
        return pd.DataFrame(columns=COLUMNS)
    table = pd.DataFrame(rows)
    family = table.groupby("family")
    return table.assign(
        p_value=family["raw_p_value"].transform(holm),
        dm_p_value=family["dm_p_value"].transform(holm),
        family_size=family["account"].transform("size"),
    )[COLUMNS]


def call_of(comparison: Any) -> Call:
    """What one row of `comparisons.csv` shows."""
    if comparison.p_value < LEVEL:
        return "better" if comparison.sharpe_difference > 0 else "worse"
    return "same" if comparison.high - comparison.low < SAME_SHARPE else "undecided"


def best_of(rows: list[Any], built_in: Collection[str | None]) -> str:
    """The strategy that did best against the benchmark, with a script's own coming first."""
    own = [row for row in rows if row.strategy not in built_in]
    best = max(own or rows, key=lambda row: (call_of(row) == "better", row.sharpe_difference))
    return best.strategy


def main_account(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of the portfolio, or of the mean over tickers."""
    means = table[table["account"] == MEAN]
    return means if len(means) else table


def _families(outcomes: Outcomes) -> list[list[tuple[str, str]]]:
    baselines, benchmark = outcomes.named(Role.BASELINE), outcomes.benchmark
    agents, ensembles = outcomes.named(Role.AGENT), outcomes.named(Role.ENSEMBLE)
    if not agents and benchmark:
        return [[(name, benchmark) for name in [*ensembles, *baselines] if name != benchmark]]
    opponents = baselines + outcomes.named(Role.ABLATION)
    return [
        [(agent, opponent) for agent in agents for opponent in opponents],
        [(ensemble, baseline) for ensemble in ensembles for baseline in baselines],
    ]


def _resampled(outcomes: Outcomes) -> Iterator[tuple[str, dict[str, Sharpes]]]:
    """Every strategy's Sharpe ratios, an account at a time, and then their mean over accounts."""
    risk_free, accounts = outcomes.risk_free, outcomes.accounts
    means: dict[str, Sharpes] = {}
    for account in accounts:
        sharpes = {}
        for strategy in outcomes.by_strategy:
            returns = outcomes.series(strategy, "returns", account)[0]
            own = resample_sharpes(returns, outcomes.periods_per_year, risk_free)
            observed, resampled, _ = means.get(strategy, (0.0, 0.0, 0))
            means[strategy] = own._replace(
                observed=observed + own.observed / len(accounts),
                resampled=resampled + own.resampled / len(accounts),
            )
            sharpes[strategy] = own
        yield account, sharpes
    if outcomes.main_account == MEAN:
        yield MEAN, means


def _test(
    outcomes: Outcomes, sharpes: dict[str, Sharpes], strategy: str, against: str, account: str
) -> dict[str, Any]:
    difference = sharpe_difference(sharpes[strategy], sharpes[against])
    loss, other_loss = (
        -outcomes.series(name, "returns", account).mean(axis=(0, 1)) for name in (strategy, against)
    )
    mean_loss = diebold_mariano(loss, other_loss)
    return {
        "strategy": strategy,
        "against": against,
        "sharpe_difference": difference.estimate,
        "low": difference.low,
        "high": difference.high,
        "raw_p_value": difference.p_value,
        "days_error": difference.days_error,
        "seeds_error": difference.seeds_error,
        "dm_statistic": mean_loss.statistic,
        "dm_p_value": mean_loss.p_value,
        "dm_loss": DM_LOSS,
    }
