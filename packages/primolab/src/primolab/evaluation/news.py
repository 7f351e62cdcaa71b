"""What a study's features could have earned, whatever its agent made of them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from primolab.evaluation.backtests import Entry
from primolab.evaluation.evidence import Evidence, describe_edge
from primolab.evaluation.outcomes import Outcomes
from primolab.evaluation.study_signals import (
    bars_per_session,
    edges_of_dated_rows,
    returns_of,
    scores_of,
)
from primolab.study.inputs import Inputs
from primolab.study.lineup import Role
from qtcore.evaluation.signal.tables import signal_table

# Gives a run's entries, with their trained models, for other inputs.
EntryMaker = Callable[[Inputs], Sequence[Entry]]


class NewsAnswers(NamedTuple):
    details: Sequence[str] = ()
    warnings: Sequence[str] = ()


def weigh_news(inputs: Inputs, make_entries: EntryMaker | None = None) -> NewsAnswers:
    """Test the features on the test period. `make_entries` lets the agent trade on later news."""
    test, market = inputs.test, inputs.study.market
    scores = {("", name): values for name, values in scores_of(inputs.tables.feeds, test).items()}
    if not scores:
        return NewsAnswers()
    table = signal_table(scores, returns_of(test), test.periods_per_year, ranks=False)
    evidence = Evidence(table, len(test.dates) / test.periods_per_year)
    details = [
        f"Is there a signal in the test period? {evidence.signal()}",
        f"Would it survive costs? {evidence.costs(market.cost_bps + market.slippage_bps)}",
    ]
    warnings = [
        f"{describe_edge(edge)}. {_traded_later(inputs, make_entries)}Unless you know that no row "
        "contains news from after its date, believe the delayed result."
        for edge in edges_of_dated_rows(inputs)[:1]
    ]
    return NewsAnswers(details, warnings)


def _traded_later(inputs: Inputs, make_entries: EntryMaker | None) -> str:
    """The trained agent's result if all news reaches it one session later."""
    if make_entries is None or inputs.study.agent is None:
        return ""
    panel = inputs.panel
    news = np.pad(panel.news, [(bars_per_session(panel), 0), (0, 0), (0, 0)])[: len(panel)]
    entries = make_entries(replace(inputs, panel=replace(panel, news=news)))
    agents = [entry for entry in entries if entry.role is Role.AGENT]
    if not agents:
        return ""
    seeds = Outcomes(inputs.study, agents, inputs.test).main_metrics(agents[0].strategy)
    return (
        f"With the news delayed by one session, {agents[0].strategy} returns "
        f"{seeds['cumulative_return'].mean():z.1%} with a Sharpe ratio of "
        f"{seeds['sharpe'].mean():z.2f}. "
    )
