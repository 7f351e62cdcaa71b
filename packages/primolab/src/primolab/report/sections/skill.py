"""Alpha and beta, against the benchmark and against factors."""

import numpy as np
import pandas as pd

from primolab.evaluation.breakdowns import ALPHA
from primolab.evaluation.outcomes import Outcomes
from primolab.evaluation.tables import RELATIVE_MEASURES, TextTable, metrics_table, with_error
from primolab.report.blocks import Block, Section, Table, Text, caption, meanings_of
from primolab.report.view import RunView
from qtcore.evaluation.regression import regress
from qtcore.execution.backtesting import CASH

ERRORS = (
    "The number after ± is the standard error. A figure within two standard errors of zero may "
    "be due to chance."
)


def section(run: RunView) -> Section:
    outcomes, metrics = run.outcomes, run.results.metrics
    benchmark = outcomes.benchmark or "the equal-weighted mean of the tickers"
    others = metrics[metrics["strategy"].isin(set(run.contestants) - {outcomes.benchmark})]
    blocks: list[Block] = [
        caption(f"These figures are measured against {benchmark}.", ERRORS, run.averaged)
    ]
    if len(others):
        blocks.append(
            Table(metrics_table(others, RELATIVE_MEASURES), meanings_of(RELATIVE_MEASURES))
        )
    if outcomes.benchmark == CASH:
        blocks.append(_against_market(outcomes, run.subject))
    if run.results.factors is not None:
        blocks += _against_factors(run, run.results.factors)
    elif outcomes.study.compare.factors:
        blocks.append(Text("The factors cover too little of the test period.", "note warning"))
    return Section("Skill or exposure", blocks)


def _against_market(outcomes: Outcomes, strategy: str) -> Text:
    """Cash never moves, so only the market can show whether an account is really neutral."""
    market = outcomes.excess(outcomes.market)[:, None]
    fits = [
        regress(excess, market, outcomes.periods_per_year)
        for excess in np.concatenate(outcomes.excess(outcomes.series(strategy, "returns")))
    ]
    alpha, beta = np.mean(fits, axis=0).T
    return Text(
        f"Against the equal-weighted mean of the tickers, {strategy} has a beta of "
        f"{with_error(beta[0], beta[1], '.2f')}, and an alpha of "
        f"{with_error(alpha[0], alpha[1], '+,.1%')} a year."
    )


def _against_factors(run: RunView, factors: pd.DataFrame) -> list[Block]:
    means = factors.groupby(["factor", "strategy"])[["estimate", "standard_error"]].mean()
    estimates, errors = means["estimate"], means["standard_error"]
    rows = [
        [
            "Alpha, a year" if factor == ALPHA else f"Beta to {factor}",
            *(
                with_error(
                    estimates[factor, name],
                    errors[factor, name],
                    "+,.1%" if factor == ALPHA else ".2f",
                )
                for name in run.leading
            ),
        ]
        for factor in factors["factor"].unique()
    ]
    periods = "weeks" if run.outcomes.study.market.interval == "1w" else "sessions"
    said = caption(
        "The returns are regressed on all the factors at once, over the "
        f"{factors['periods'].iloc[0]:,} {periods} that they cover. This alpha is the return that "
        "none of them explains."
    )
    return [said, Table(TextTable(["", *run.leading], rows))]
