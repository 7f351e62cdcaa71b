"""Set finished runs side by side, as so many tries at one test period."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import pandas as pd

from primolab.evaluation.finished import FinishedRun, hashes_under
from primolab.evaluation.tries import Standing, Try, weigh_tries
from primolab.evaluation.verdict import DISTRUST
from primolab.evaluation.wording import listing, p_equals
from primolab.report.blocks import Header, short
from primolab.report.comparison import render_comparison
from primolab.store.manifest import REPORT
from qtcore.errors import InputError
from qtcore.evaluation.statistics import MIN_BARS, luckiest_sharpe
from qtcore.pickling import fingerprint
from qtcore.storage.workspace import refuse_loss, resumable
from qtcore.storage.writing import write_table

MAX_RUNS = 100
HASH_SHOWN = 8
# An intraday stamp up to its offset, which is the exchange's own time.
LOCAL_TIME = slice(len("2024-01-31T09:30:00"))


@dataclass(frozen=True)
class Comparison:
    """Several runs side by side.

    Attributes
    ----------
    runs
        The metrics of each run, best first, and whether it is in the model confidence set.
    comparisons
        The difference in Sharpe ratio of each pair of runs, with its interval and p-value.
    differences
        The settings in which the runs differ.
    winner
        The name of the run that significantly beats all the others and its own benchmark, or None.
    headline
        The conclusion in one sentence.
    details
        The evidence for it.
    warnings
        Reasons for caution, such as different test periods.
    """

    runs: pd.DataFrame
    comparisons: pd.DataFrame
    differences: pd.DataFrame
    winner: str | None
    headline: str
    details: list[str]
    warnings: list[str]


def compare_runs(runs: Sequence[str | Path], out: str | Path, *, force: bool = False) -> Comparison:
    """Compare finished runs, allowing for the number of tries at one test period.

    Each run is represented by the strategy that its verdict is about.

    Parameters
    ----------
    runs
        From 2 to 100 run folders. They are compared on the test bars that all of them have.
    out
        The folder for report.html, runs.csv, comparisons.csv and differences.csv.
    force
        Replace an earlier comparison in `out`.

    Returns
    -------
    Comparison
        The tables, and the winner if there is one.
    """
    out = Path(out)
    finished = _open([Path(run) for run in runs], out)
    refuse_loss(out, force)
    shared = reduce(lambda a, b: a[a.isin(b)], (run.dates for run in finished.values()))
    if len(shared) < 2:
        spans = [f"{name} {run.dates[0]} to {run.dates[-1]}" for name, run in finished.items()]
        raise InputError(
            f"The runs have no test bars in common ({listing(spans)}). "
            "Compare intraday runs only with each other, and bring others to one period with "
            "`primo backtest --start DAY --end DAY`."
        )
    tries = [_as_try(name, run, shared) for name, run in finished.items()]
    standing = weigh_tries(tries, min(run.periods_per_year for run in finished.values()))
    table = standing.runs
    for place, role in enumerate(("strategy", "benchmark"), start=1):
        table.insert(place, role, [finished[name].verdict[role] for name in table["run"]])
    comparison = Comparison(
        runs=table,
        comparisons=standing.pairs,
        differences=_differences(finished),
        winner=standing.winner,
        headline=_headline(standing, finished),
        details=list(_details(standing)),
        warnings=list(_warnings(finished, len(shared))),
    )
    dates = pd.to_datetime(shared.str[LOCAL_TIME])
    header = Header(
        scope=[
            f"Primo comparison of {len(tries)} runs",
            f"{dates[0].date()} to {dates[-1].date()}",
        ],
        headline=comparison.headline,
        details=comparison.details,
        call="better" if standing.winner else None,
        notes=comparison.warnings,
    )
    verdicts = {name: run.verdict["headline"] for name, run in finished.items()}
    page = render_comparison(header, tries, dates, standing, comparison.differences, verdicts)
    with resumable(out, None, force) as draft:
        for name in ("runs", "comparisons", "differences"):
            write_table(getattr(comparison, name), draft.folder / f"{name}.csv")
        (draft.folder / REPORT).write_text(page, encoding="utf-8")
    return comparison


def _open(folders: list[Path], out: Path) -> dict[str, FinishedRun]:
    """The runs by name, with as much of their paths as it takes to tell them apart."""
    if not 2 <= len(folders) <= MAX_RUNS:
        raise InputError(f"Name from 2 to {MAX_RUNS} runs to compare, not {len(folders)}.")
    paths = [folder.resolve() for folder in folders]
    for folder, path in zip(folders, paths, strict=True):
        if paths.count(path) > 1:
            raise InputError(f"{folder} is named twice. Name each run once.")
        if path.is_relative_to(out.resolve()) or out.resolve().is_relative_to(path):
            raise InputError(f"--out would write over or into the run {folder}. Name a new folder.")
    names = [path.name for path in paths]
    if len(set(names)) < len(names):
        root = os.path.commonpath([path.parent for path in paths])
        names = [path.relative_to(root).as_posix() for path in paths]
    return dict(zip(names, map(FinishedRun, folders), strict=True))


def _as_try(name: str, run: FinishedRun, shared: pd.Index) -> Try:
    rows, benchmark = run.dates.get_indexer(shared), run.verdict["benchmark"]
    interest = run.interest(rows)
    # A run that has no other strategy to beat is held against cash.
    against = interest[None, None]
    if benchmark not in (None, run.strategy):
        against = run.returns(benchmark, rows)
    return Try(name, run.returns(run.strategy, rows), against, interest, run.candidates)


def _headline(standing: Standing, runs: dict[str, FinishedRun]) -> str:
    if standing.winner is None:
        return f"None of the {len(runs)} runs is a clear winner."
    distrust = DISTRUST * runs[standing.winner].verdict["headline"].startswith(DISTRUST)
    return f"{distrust}{standing.winner} is the winner of {len(runs)} runs."


def _details(standing: Standing) -> Iterator[str]:
    runs, could_be_best = standing.runs, standing.confidence_set
    best = runs.iloc[0]
    yield (
        f"{best['run']} has the highest Sharpe ratio, {best['sharpe']:z.2f}. Without skill, the "
        f"luckiest of {len(runs)} tries would reach {luckiest_sharpe(runs['sharpe']):.2f}. The "
        "confidence that this run beats that (its deflated Sharpe ratio) is "
        f"{best['deflated_sharpe']:.0%}."
    )
    if len(could_be_best) > 1:
        yield (
            f"Any of {len(could_be_best)} runs could be the best, according to the model "
            "confidence set."
        )
    elif standing.beats_the_rest:
        yield "The model confidence set contains only that run, and every paired test agrees."
    else:
        yield "The model confidence set contains only one run, but not every paired test agrees."
    benchmark = best["benchmark"] if best["benchmark"] != best["strategy"] else None
    yield (
        f"{best['run']} {'beats' if standing.beats_its_benchmark else 'is not shown to beat'} "
        f"{benchmark if isinstance(benchmark, str) else 'cash'}: the difference is "
        f"{best['above_benchmark']:+z.2f} ({p_equals(best['benchmark_p_value'])}, corrected for "
        "the number of tries)."
    )


def _warnings(runs: dict[str, FinishedRun], bars: int) -> Iterator[str]:
    if any(len(run.dates) > bars for run in runs.values()):
        yield (
            f"The test periods differ, so all figures cover only the {bars:,} bars that they share."
        )
    if bars < MIN_BARS:
        yield f"No test is made on fewer than {MIN_BARS} bars."
    if len({run.prices for run in runs.values()}) > 1:
        yield "The runs used different price files."
    if doubted := [
        name for name, run in runs.items() if run.verdict["headline"].startswith(DISTRUST)
    ]:
        yield f"The audit has findings in these runs, so do not trust them: {listing(doubted)}."


def _differences(runs: dict[str, FinishedRun]) -> pd.DataFrame:
    """A row for each `setting` that is not the same in all, and a column for each run."""
    studies = [
        {
            f"{table}.{key}": _with_hashes(value, run)
            for table, keys in run.settings().items()
            for key, value in (keys or {}).items()
        }
        for run in runs.values()
    ]
    rows = [
        [key, *("" if study.get(key) is None else short(study[key]) for study in studies)]
        for key in dict.fromkeys(key for study in studies for key in study)
        if _differs(key, studies)
    ]
    heading = "setting" if "setting" not in runs else "[setting]"
    return pd.DataFrame(rows, columns=[heading, *runs], dtype=str)


def _differs(key: str, studies: list[dict[str, Any]]) -> bool:
    # The algorithm's name says enough about the settings that only one algorithm has.
    if key.startswith("agent.") and key != "agent.algorithm":
        studies = [study for study in studies if key in study]
    return any(study.get(key) != studies[0].get(key) for study in studies)


def _with_hashes(value: Any, run: FinishedRun) -> Any:
    """A file is told by its name and contents, wherever it lay."""
    if isinstance(value, list):
        return [_with_hashes(one, run) for one in value]
    if not (isinstance(value, str) and Path(value).is_absolute()):
        return value
    hashes = sorted(hashes_under(run.hashes, Path(value)))
    digest = hashes[0] if len(hashes) == 1 else fingerprint(hashes)
    return f"{Path(value).name} ({digest[:HASH_SHOWN]})"
