"""The report: one HTML file that opens offline."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from primolab.evaluation.outcomes import MAX_POINTS, MEAN, Outcomes
from primolab.evaluation.results import Results
from primolab.evaluation.tables import (
    RISK_MEASURES,
    TRADING_MEASURES,
    accounts_table,
    comparisons_table,
    inputs_table,
    metrics_table,
)
from primolab.report.behaviour import MAX_FEATURES, Behaviour
from primolab.report.pages import render_page
from primolab.report.performance import ACTION_SHARE, Performance
from primolab.report.plots import Figure
from primolab.study.inputs import Inputs
from primolab.study.lineup import Role

MAX_ACCOUNTS = 50
MAX_LISTED = 30
CURVES = {
    "reward": "Training reward",
    "validation_sharpe": "Validation Sharpe ratio",
    "monitored_sharpe": "Test Sharpe ratio, watched only",
}


def render_report(
    inputs: Inputs,
    outcomes: Outcomes,
    results: Results,
    *,
    curves: pd.DataFrame | None,
    input_shares: Mapping[str, pd.Series],
    rerun: str,
) -> str:
    subject, test = results.verdict.strategy, inputs.test
    # The index trades none of the study's tickers, so it has nothing to show on their prices.
    traders = [subject, *outcomes.by_strategy]
    traders = [name for name in traders if name != inputs.study.compare.index]
    behaviour = Behaviour(outcomes, test, traders[0])
    per_ticker = outcomes.main_account == MEAN
    accounts = per_ticker and accounts_table(
        results.metrics, results.comparisons, subject, outcomes.benchmark
    )
    return render_page(
        "primolab.report",
        "report.html",
        study=inputs.study,
        test=test,
        risk_free=outcomes.risk_free,
        results=results,
        notes=results.notes,
        rerun=rerun,
        main_table=metrics_table(results.metrics),
        risk_table=metrics_table(results.metrics, RISK_MEASURES),
        trading_table=metrics_table(results.metrics, TRADING_MEASURES),
        comparisons=comparisons_table(results.comparisons),
        accounts=accounts,
        inputs_table=inputs_table(input_shares),
        behaviour=behaviour,
        figures=_figures(Performance(outcomes, subject), behaviour, curves),
        curves=[*CURVES, "actions"],
        settings=_settings(inputs),
        limits={"accounts": MAX_ACCOUNTS, "features": MAX_FEATURES, "points": MAX_POINTS},
    )


def _figures(
    performance: Performance, behaviour: Behaviour, curves: pd.DataFrame | None
) -> dict[str, Figure | list[Figure]]:
    """Each figure under the id of its place in the page. A list has one for each ticker."""
    figures: dict[str, Figure | list[Figure]] = {
        "equity": performance.equity(performance.contestants),
        "drawdowns": performance.drawdowns(),
        "trades": [behaviour.trades_on_price(column) for column in behaviour.shown],
        "positions": behaviour.positions(),
        "costs": performance.costs(),
    }
    if behaviour.test.news_names:
        figures["news"] = [behaviour.news_on_price(column) for column in behaviour.shown]
    if performance.outcomes.named(Role.ABLATION):
        figures["ablation-equity"] = performance.equity(
            performance.outcomes.named(Role.AGENT, Role.ABLATION)
        )
        figures["ablation-seeds"] = performance.ablations()
    if curves is not None and len(curves):
        drawn = curves.dropna(axis="columns", how="all").columns
        for column in filter(drawn.__contains__, CURVES):
            figures[column] = performance.learning(curves, column, CURVES[column])
        if drawn.str.startswith(ACTION_SHARE).any():
            figures["actions"] = performance.action_mix(curves)
    return figures


def _settings(inputs: Inputs) -> dict[str, str]:
    """Each table of the resolved study on one line. A report gets passed on, so no folders."""
    tables = inputs.study.model_dump(exclude_none=True)
    return {
        name: ", ".join(f"{key} = {_short(value)}" for key, value in table.items())
        for name, table in tables.items()
    }


def _short(value: Any) -> str:
    if isinstance(value, Path):
        return value.name
    if not isinstance(value, list | tuple):
        return str(value).lower() if isinstance(value, bool) else str(value)
    more = [f"and {len(value) - MAX_LISTED:,} more"] if len(value) > MAX_LISTED else []
    return f"[{', '.join([*map(_short, value[:MAX_LISTED]), *more])}]"
