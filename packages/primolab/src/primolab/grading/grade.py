"""Test feature files against the returns that follow their rows."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from primogpt.grading.accuracy import accuracy_table
from primogpt.grading.sample import Sample, read_sample
from primogpt.grading.scope import Scope, features_in
from primolab.evaluation.evidence import Evidence, describe_edge, describe_leak
from primolab.evaluation.study_signals import bars_per_session
from primolab.evaluation.wording import counted, listing, p_equals
from primolab.grading.page import render_grade
from primolab.grading.results import Grade
from qtcore.data.price_checks import find_price_faults
from qtcore.data.scores import without_placeholders
from qtcore.errors import InputError
from qtcore.evaluation.signal.degeneracy import describe_degenerate
from qtcore.evaluation.signal.late_rows import bear_only_dates, first_bar_edges
from qtcore.evaluation.signal.leaks import GENEROUS, find_leaks
from qtcore.evaluation.signal.tables import REACTION, Features, paired_table, signal_table
from qtcore.evaluation.statistics import LEVEL
from qtcore.reading import Source
from qtcore.reading.sources import source_name
from qtcore.storage.workspace import refuse_loss, resumable
from qtcore.storage.writing import write_table

MAX_FILES = 10
# The tickers' bars times the features. Each takes four bytes, and some work a multiple of that.
MAX_CELLS = 500_000_000


def grade_signal(
    features: Source | Mapping[str, Source],
    prices: Source,
    out: str | Path | None = None,
    *,
    force: bool = False,
    notes: Sequence[str] = (),
    **scope: Unpack[Scope],
) -> Grade:
    """Test whether features predict returns, pooled over all tickers and bars.

    Parameters
    ----------
    features
        A file, a folder or a DataFrame. A mapping of up to ten by name compares them.
    prices
        A file, a folder or a DataFrame of daily or intraday bars.
    out
        A folder to write the tables and report.html to. By default nothing is written.
    force
        Replace an earlier output in `out`.
    notes
        Sentences for the top of the report.
    **scope
        `tickers`, `universe`, `start`, `end`, `fill`, `exchange` and `timezone`, as for
        `primogpt.select_days`. No price after `end` is used.

    Returns
    -------
    Grade
        The tables, and what they show in sentences.

    Examples
    --------
    >>> market = qtcore.simulate_market(tickers=5, days=500)
    >>> answers = primolab.grade_signal(market.features, market.prices).answers
    """
    if out is not None:
        refuse_loss(Path(out), force)
    files = features if isinstance(features, Mapping) else name_files([features])
    if not 0 < len(files) <= MAX_FILES:
        raise InputError(f"Give from 1 to {MAX_FILES} feature files, not {len(files)}.")
    tables = {name: features_in(source, scope) for name, source in files.items()}
    sample = read_sample(prices, list(tables.values()), scope)
    if sample.returns.member.size * sum(len(t.columns) for t in tables.values()) > MAX_CELLS:
        raise InputError("There are too many features for so many bars. Grade fewer at a time.")
    accuracy = {
        name: accuracy_table(table, sample, source_name(files[name]))
        for name, table in tables.items()
    }
    scores = {
        (name, feature): values
        for name, table in tables.items()
        for feature, values in sample.scores(without_placeholders(table)).items()
    }
    per_year = sample.bars.periods_per_year
    signal = signal_table(scores, sample.returns, per_year)
    evidence = Evidence(signal, len(sample.sessions) / per_year)
    paired = paired_table(scores, sample.returns)
    grade = Grade(
        signal=signal,
        accuracy=pd.concat(accuracy, names=["file"]) if len(files) > 1 else accuracy.popitem()[1],
        paired=paired,
        answers=[*_answers(evidence), *_better_readers(paired, len(files))],
        warnings=[*_doubts(tables, scores, sample, evidence, scope), *_about_prices(sample)],
    )
    if out is not None:
        page, quantiles = render_grade(grade, scores, sample, evidence, notes)
        written = {"signal": signal, "quantiles": quantiles, "paired": paired}
        with resumable(Path(out), None, force) as workspace:
            for name, table in (written | {"accuracy": grade.accuracy.reset_index()}).items():
                if len(table):
                    write_table(table, workspace.folder / f"{name}.csv")
            (workspace.folder / "report.html").write_text(page, encoding="utf-8")
    return grade


def name_files(sources: Sequence[Source]) -> dict[str, Source]:
    """Name each source by as much of its path's end as tells it from the others."""
    paths = [Path(source_name(source)).absolute().parts for source in sources]
    for depth in range(1, max(map(len, paths)) + 1):
        names = ["/".join(parts[-depth:]) for parts in paths]
        if len(set(names)) == len(names):
            return dict(zip(names, sources, strict=True))
    raise InputError("A feature file is given twice. Name each once.")


def _answers(evidence: Evidence) -> Iterator[str]:
    yield f"Is there a signal? {evidence.signal()}"
    if len(evidence.signals):
        yield f"Which costs would it survive? {evidence.costs()}"
    yield f"Do the scores follow the market's reaction? {evidence.reaction()}"


def _better_readers(paired: pd.DataFrame, files: int) -> Iterator[str]:
    if files == 1:
        return
    question = "Does one file predict returns better?"
    tested = paired.dropna(subset="p_value").sort_values("p_value")
    if tested.empty:
        yield (
            f"{question} No test can be made. It needs a feature whose scores differ between two "
            "files."
        )
        return
    horizons = tested["horizon"].nunique()
    best = next(tested.itertuples())
    better, worse = (best.file, best.against) if best.difference > 0 else (best.against, best.file)
    p_value = min(best.p_value * horizons, 1)
    target = "the reaction" if best.horizon == REACTION else counted(int(best.horizon), "bar")
    yield (
        f"{question} {'Yes.' if p_value < LEVEL else 'Not clearly.'} The clearest difference is in "
        f"{best.feature} over {target}, where {better} correlates {abs(best.difference):.3f} more "
        f"strongly than {worse} ({p_equals(p_value)}, corrected for "
        f"{counted(len(tested), 'test')})."
    )


def _doubts(
    tables: Mapping[str, pd.DataFrame],
    scores: Features,
    sample: Sample,
    evidence: Evidence,
    scope: Scope,
) -> Iterator[str]:
    """What is wrong with each file: scores that never vary, or that know too much."""
    clock, returns = sample.bars.clock, sample.returns
    per_session = bars_per_session(sample.bars)
    strong = evidence.signals[evidence.signals["ic"].abs() > GENEROUS]
    for file, table in tables.items():
        own = {feature: values for (name, feature), values in scores.items() if name == file}
        lead = f"{file}: " * (len(tables) > 1)
        if degenerate := describe_degenerate(table):
            yield lead + degenerate
        suspects = {name: own[name] for name in strong.loc[strong["file"] == file, "feature"]}
        if leaks := find_leaks(
            suspects, returns, np.zeros(len(sample.sessions), bool), per_session
        ):
            cases = listing([describe_leak(leak, sample.tickers) for leak in leaks])
            yield f"{lead}No honest signal predicts this well, so check the time stamps: {cases}."
        elif bear_only_dates(
            table["available_at"], {clock.zone, scope.get("timezone") or clock.zone}
        ):
            for edge in first_bar_edges(own, returns, per_session)[:1]:
                yield f"{lead}{describe_edge(edge)}. A row may contain news from after its date."


def _about_prices(sample: Sample) -> Iterator[str]:
    if sample.unpriced:
        yield (
            f"{counted(len(sample.unpriced), 'ticker')} had to be left out for lack of prices: "
            f"{listing(sample.unpriced)}."
        )
    if unread := sample.prices.faults["message"].tolist():
        yield (
            f"{counted(len(unread), 'row')} of the prices could not be used. The first is: "
            f"{unread[0]}"
        )
    faults = find_price_faults(sample.prices.bars, sample.bars.clock)
    counts = pd.DataFrame(sample.returns.in_universe, sample.sessions.date, sample.tickers)
    counts = counts.groupby(level=0).any()
    cases = [
        fault.message
        for fault in faults
        if fault.day in counts.index and counts.at[fault.day, fault.ticker]
    ]
    if cases:
        yield (
            f"The prices have faults, which can distort the returns by quantile: {listing(cases)}."
        )
