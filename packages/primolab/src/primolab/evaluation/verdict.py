"""The answer in plain words: better, worse, or too little data to tell."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from primolab.evaluation.audit import Finding
from primolab.evaluation.comparisons import Call, best_of, call_of
from primolab.evaluation.news import NewsAnswers
from primolab.evaluation.outcomes import Outcomes
from primolab.evaluation.wording import counted, listing, p_equals
from primolab.study.lineup import Role
from qtcore.evaluation.statistics import (
    LEVEL,
    MIN_BARS,
    SAME_SHARPE,
    deflated_sharpe,
    evidence_needed,
    luckiest_sharpe,
)

DISTRUST = "Do not trust this result until the audit passes. At face value: "
ENOUGH_SEEDS = 3
A_LIFETIME = 100  # years
NEWS = "the news"
# What each ablation takes away, and what is left.
ABLATIONS = {
    "no-news": (NEWS, "the same agent without news"),
    "shuffled-news": (NEWS, "the same agent with its news shuffled"),
    "ohlcv-only": ("the indicators", "the same agent on prices alone"),
    "direct": ("fine-tuning", "the source agent without fine-tuning"),
    "scratch": ("transfer", "an agent trained from scratch"),
}


@dataclass(frozen=True)
class Verdict:
    """The conclusion of a run. `str` gives it as text.

    Attributes
    ----------
    strategy
        The strategy that it is about: the agent, or else the one that did best.
    benchmark
        The baseline that the strategy is compared with, or None.
    call
        "better", "worse", "same" or "undecided", by Sharpe ratio. It is None without a benchmark.
    headline
        The conclusion in one sentence.
    details
        The evidence for it, and the answers about the other baselines and the ablations.
    warnings
        Reasons for caution, such as too few seeds.
    """

    strategy: str
    benchmark: str | None
    call: Call | None
    headline: str
    details: list[str]
    warnings: list[str]

    def __str__(self) -> str:
        return "\n".join([self.headline, *self.details, *self.warnings])


def judge(
    outcomes: Outcomes,
    comparisons: pd.DataFrame,
    findings: Sequence[Finding],
    news: NewsAnswers,
    earlier: Mapping[str, float],
) -> Verdict:
    """`earlier` has the Sharpe ratio of each other run that was tried on this test period."""
    rows = list(comparisons[comparisons["account"] == outcomes.main_account].itertuples())
    strategy, benchmark = _subject(outcomes, rows), outcomes.benchmark
    own = {row.against: row for row in rows if row.strategy == strategy}
    details = [_figures(outcomes, strategy, benchmark)]
    earlier = _other_results(outcomes, strategy, earlier)
    if benchmark in own:
        row = own[benchmark]
        found = call_of(row)
        if found == "better" and row.p_value * (len(earlier) + 1) >= LEVEL:
            found = "undecided"
        call: Call | None = found
        headline = _headline(row, found)
        details += [_evidence(row, len(earlier) + 1), *_data_needed(outcomes, row)]
    else:
        call, headline = None, f"There is no baseline to compare {strategy} with."
    details += _tries(outcomes, strategy, earlier)
    if outcomes.named(Role.AGENT):
        others = [own[name] for name in outcomes.named(Role.BASELINE) if name != benchmark]
        details += _tally(f"How did {strategy} do against the other baselines?", others, "against")
        answers = dict(_ablations(outcomes, [own[name] for name in outcomes.named(Role.ABLATION)]))
        used = answers.pop(NEWS, "That is not known without the no-news ablation.")
        if news.details:
            details += ["Did the news help? That splits into three questions.", *news.details]
            details.append(f"Did the agent use it? {used}")
        details += [f"Did {removed} help? {answer}" for removed, answer in answers.items()]
        details += _tuning(outcomes, strategy)
    else:
        others = [row for row in rows if row.strategy != strategy]
        details += _tally(f"How did the others do against {benchmark}?", others, "strategy")
        details += news.details
    if findings:
        headline = DISTRUST + headline
    warnings = [*news.warnings, *_warnings(outcomes, strategy)]
    return Verdict(strategy, benchmark, call, headline, details, warnings)


def _subject(outcomes: Outcomes, rows: list[Any]) -> str:
    """The agent, or else whichever did best against the benchmark, a script's own coming first."""
    if outcomes.named(Role.AGENT) or not rows:
        return outcomes.all[0].strategy
    return best_of(rows, [*outcomes.study.baselines, outcomes.study.compare.index])


def _headline(row: Any, call: Call) -> str:
    return {
        "better": f"{row.strategy} did better than {row.against}.",
        "worse": f"{row.strategy} did worse than {row.against}.",
        "same": f"{row.strategy} did the same as {row.against}.",
        "undecided": f"Too little data to tell whether {row.strategy} is better or worse than "
        f"{row.against}.",
    }[call]


def _figures(outcomes: Outcomes, strategy: str, benchmark: str | None) -> str:
    parts = []
    for name in dict.fromkeys(filter(None, [strategy, benchmark])):
        seeds = outcomes.main_metrics(name)
        parts.append(
            f"{name} returned {seeds['cumulative_return'].mean():z.1%} with a Sharpe ratio of "
            f"{seeds['sharpe'].mean():z.2f}"
            + (f" (means of {len(seeds)} seeds)" if len(seeds) > 1 else "")
        )
    tickers = len(outcomes.accounts)
    scope = f", on average over {tickers} tickers" if tickers > 1 else ""
    return f"In {len(outcomes.dates):,} test bars{scope}, {', and '.join(parts)}."


def _evidence(row: Any, tries: int) -> str:
    if math.isinf(row.high):
        return f"No test is made on fewer than {MIN_BARS} bars."
    corrected = f", corrected for {row.family_size} comparisons" if row.family_size > 1 else ""
    if tries > 1:
        corrected += f", and {p_equals(min(row.p_value * tries, 1))} for {tries} tries"
    return (
        f"The difference in Sharpe ratio is {row.sharpe_difference:+z.2f} (95% interval "
        f"{row.low:+z.2f} to {row.high:+z.2f}; {p_equals(row.p_value)}{corrected})."
    )


def _data_needed(outcomes: Outcomes, row: Any) -> Iterator[str]:
    if call_of(row) != "undecided" or math.isinf(row.high):
        return
    error = math.hypot(row.days_error, row.seeds_error)
    times = max(evidence_needed(row.sharpe_difference, error, row.family_size), 2)
    years = times * len(outcomes.dates) / outcomes.periods_per_year
    if years > A_LIFETIME:
        yield f"To confirm a difference this small would take over {A_LIFETIME} years of test data."
        return
    span = f"{years:.0f} years" if years >= 2 else f"{math.ceil(years * 12)} month(s)"
    seeds = math.ceil(times * outcomes.series(row.strategy, "returns").shape[1])
    yield (
        f"To confirm a difference of this size would take about {span} of test data "
        f"({times:.0f} times as much)"
        + (f", and about {seeds:,} seeds." if row.seeds_error > row.days_error / 2 else ".")
    )


def _tally(opening: str, rows: list[Any], column: str) -> list[str]:
    """The names in `column`, sorted by how their comparisons came out."""
    wording: dict[Call, str] = {
        "better": "Better",
        "worse": "Worse",
        "same": "The same",
        "undecided": "Cannot tell",
    }
    parts = [
        f"{words}: {', '.join(names)}."
        for call, words in wording.items()
        if (names := [getattr(row, column) for row in rows if call_of(row) == call])
    ]
    return [" ".join([opening, *parts])] if parts else []


def _ablations(outcomes: Outcomes, rows: list[Any]) -> Iterator[tuple[str, str]]:
    """One answer for each thing that was taken away. All its ablations must agree on it."""
    questions: dict[str, dict[str, Any]] = {}
    for row in rows:
        ablation = outcomes.ablation_of[row.against]
        removed, left = ABLATIONS[ablation]
        if ablation == "ohlcv-only" and outcomes.study.data.features:
            removed += " and the news together"
        questions.setdefault(removed, {})[left] = row
    for removed, opponents in questions.items():
        calls = {call_of(row) for row in opponents.values()}
        if calls == {"better"}:
            answer = "Yes."
        elif calls == {"worse"}:
            answer = "No, the agent did worse."
        elif calls == {"same"}:
            answer = "No, the agent did the same."
        else:
            answer = "Not clearly." if calls & {"better", "worse"} else "Too little data to tell."
        against = " and ".join(
            f"{row.sharpe_difference:+z.2f} against {left} ({p_equals(row.p_value)})"
            for left, row in opponents.items()
        )
        yield removed, f"{answer} The difference in Sharpe ratio is {against}."


def _other_results(
    outcomes: Outcomes, strategy: str, earlier: Mapping[str, float]
) -> dict[str, float]:
    """The earlier runs, less those that only repeat a result and so are no further try."""
    seen, tries = [outcomes.main_metrics(strategy)["sharpe"].mean()], {}
    for name, sharpe in earlier.items():
        if not np.isclose(seen, sharpe, rtol=0, atol=SAME_SHARPE).any():
            seen.append(sharpe)
            tries[name] = sharpe
    return tries


def _tries(outcomes: Outcomes, strategy: str, earlier: Mapping[str, float]) -> list[str]:
    if not earlier:
        return []
    sharpes = [outcomes.main_metrics(strategy)["sharpe"].mean(), *earlier.values()]
    deflated = [
        deflated_sharpe(returns, outcomes.periods_per_year, sharpes, outcomes.risk_free)
        for returns in np.concatenate(outcomes.series(strategy, "returns"))
    ]
    return [
        f"This is one of {len(sharpes)} tries at this test period, because the same prices were "
        f"used by {counted(len(earlier), 'earlier run')} in the same folder "
        f"({listing(list(earlier))}). Without skill, the luckiest try would reach a Sharpe ratio "
        f"of {luckiest_sharpe(sharpes):.2f}. The confidence that {strategy} beats that (its "
        f"deflated Sharpe ratio) is {np.mean(deflated):.0%}. `primo compare` sets the runs side "
        "by side."
    ]


def _tuning(outcomes: Outcomes, strategy: str) -> list[str]:
    trials = outcomes.study.compare.tuning_sharpes
    if len(trials) < 2:
        return []
    deflated = outcomes.main_metrics(strategy)["deflated_sharpe"].mean()
    return [
        f"The settings were picked from {len(trials):,} trials, of which the luckiest would reach "
        f"a Sharpe ratio of {luckiest_sharpe(trials):.2f} without skill. The confidence that "
        f"{strategy} beats that (its deflated Sharpe ratio) is {deflated:.0%}."
    ]


def _warnings(outcomes: Outcomes, strategy: str) -> Iterator[str]:
    if not outcomes.named(Role.AGENT):
        return
    accounts = outcomes.by_strategy[strategy]
    runs = [outcome for seeds in accounts.values() for outcome in seeds]
    unit = "seeds" if len(accounts) == 1 else "runs (seeds times tickers)"
    for habit, count in Counter(run.habit for run in runs if run.habit).items():
        yield f"In {count} of {len(runs)} {unit}, {strategy} {habit}, which needs no training."
    if ruined := sum(run.equity[-1] == 0 for run in runs):
        yield f"In {ruined} of {len(runs)} {unit}, {strategy} lost all its money."
    if runs[0].seed is not None and (seeds := len(runs) // len(accounts)) < ENOUGH_SEEDS:
        yield (
            f"With {seeds} seed(s), the variance between seeds is "
            f"{'not' if seeds == 1 else 'barely'} measured, and the p-values may be too small. "
            "Use five or more."
        )
