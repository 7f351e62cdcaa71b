"""Write a paper account's record as a run folder."""

import json
import shlex
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from primolab.evaluation.backtests import make_entries
from primolab.evaluation.outcomes import BUY_AND_HOLD
from primolab.evaluation.results import Results
from primolab.experiments.outputs import write_results
from primolab.paper.account import ALPACA, mandate_of
from primolab.paper.deciding import Manager
from primolab.paper.drift import drift_table
from primolab.paper.journal import Journal, open_journal
from primolab.paper.report import findings
from primolab.paper.report.record import fills_table, recorded_entries, sessions_table
from primolab.store.manifest import Manifest
from primolab.store.saved import SavedRun
from primolab.study.definition import Study
from primolab.study.extensions import Extensions
from primolab.study.inputs import Inputs, index_tables
from qtcore.data.loading import Tables, read_tables
from qtcore.data.panel import Panel
from qtcore.errors import InputError
from qtcore.storage.workspace import refuse_loss, resumable
from qtcore.storage.writing import write_table


def report_account(
    account: str | Path,
    out: str | Path,
    *,
    prices: str | Path | None = None,
    extensions: Extensions | None = None,
    force: bool = False,
) -> Results:
    """Write a paper account's record as a run folder, with the benchmark beside it.

    Parameters
    ----------
    account
        The account's folder.
    out
        The run folder to write. The record is its strategy `paper`.
    prices
        The prices that the benchmark trades on. The default is those of the last step.
    extensions
        The script's own strategies, if the account trades one.
    force
        Replace an earlier report in `out`.

    Returns
    -------
    Results
        The run's tables. Its `notes` compare the record with the back-test, and name the inputs
        that have drifted since training.
    """
    out = Path(out)
    refuse_loss(out, force)
    with open_journal(account, scratch=True) as journal:
        if len(journal.table("SELECT DISTINCT session FROM books")) < 2:
            raise InputError(
                f"{account} has no finished session yet. Step it on a later day first."
            )
        sessions, last = sessions_table(journal), journal.last("decisions") or {}
        manager = Manager(journal, mandate_of(journal, last["mandate"]), extensions or Extensions())
        files = json.loads(last["files"]) | ({"prices": [Path(prices).resolve()]} if prices else {})
        inputs = _read(_study(manager, files, sessions), sessions)
        tables, notes = _own_findings(journal, manager.mandate, sessions, inputs)
        # A single bar has no standard deviation, which the tables leave empty.
        quiet = warnings.catch_warnings(
            action="ignore" if len(sessions) == 1 else "default", category=RuntimeWarning
        )
        with resumable(out, None, force) as draft, quiet:
            Manifest.describe(inputs).write(draft.folder)
            entries = recorded_entries(journal, inputs) + make_entries(
                SavedRun(draft.folder), inputs
            )
            for name, table in tables.items():
                write_table(table, draft.folder / f"{name}.csv")
            rerun = shlex.join(
                ["primo", "paper", "report", str(account), "--out", str(out), "--force"]
            )
            return write_results(draft.folder, inputs, entries, out=out, rerun=rerun, notes=notes)


def _own_findings(
    journal: Journal, mandate: dict[str, Any], sessions: pd.DataFrame, inputs: Inputs
) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """The tables and notes that a back-test's folder does not have."""
    backtests = {
        row.number: np.array(json.loads(row.backtest), float)
        for row in journal.table("SELECT number, backtest FROM mandates").itertuples()
    }
    seen = journal.table("SELECT inputs FROM decisions WHERE mandate = ?", mandate["number"])
    drift = drift_table(json.loads(mandate["training"]), list(map(json.loads, seen["inputs"])))
    expectations, fills = findings.expectation_table(sessions, backtests), fills_table(journal)
    notes = [
        *findings.describe_record(sessions, expectations, inputs.panel.periods_per_year),
        findings.describe_drift(drift, len(seen)),
        *(findings.describe_fills(fills) if mandate["broker"] == ALPACA else []),
        *findings.describe_changes(journal),
    ]
    return {
        "sessions": sessions,
        "expectation": expectations,
        "drift": drift,
        "fills": fills,
    }, notes


def _study(manager: Manager, files: dict[str, list[Any]], sessions: pd.DataFrame) -> Study:
    """The run's study, with the benchmark alone and the account's sessions and cash."""
    run, journal = manager.run, manager.journal
    data: dict[str, Any] = {"features": None, "train": None, "validation": None}
    for kind in files.keys() - {"features"}:
        if not files[kind] or not all(Path(path).exists() for path in files[kind]):
            remedy = "Give --prices." if kind == "prices" else "Step again with a file."
            raise InputError(f"The last step's {kind} are not in a file now. {remedy}")
        data[kind] = files[kind] if kind == "context" else files[kind][0]
    run.manifest.refuse_moved({"prices", "universe", "context"} - files.keys())
    first = journal.table("SELECT MIN(session) AS day FROM decisions")["day"][0]
    if run.rules.interval == "1w":
        first = pd.Timestamp(first).to_period("W").start_time.date()
    data["test"] = [first, sessions["date"].iloc[-1]]
    compare: dict[str, Any] = _benchmark(run.study)
    compare |= {"ablations": [], "tuning_sharpes": [], "factors": None}
    if index := manager.contestant.index:
        data |= dict.fromkeys(["universe", "min_price", "min_traded_value"]) | {"tickers": [index]}
        compare |= {"index": None, "benchmark": None, "baselines": [BUY_AND_HOLD]}
    rules_only = run.study.model_copy(update=dict.fromkeys(["agent", "walk_forward", "tune"]))
    cash = manager.mandate["cash"] / len(run.accounts)
    return rules_only.changed(data=data, market={"cash": cash}, compare=compare)


def _benchmark(study: Study) -> dict[str, Any]:
    """The run's benchmark if it is a rule or the index. Any other gives way to buy and hold."""
    name = study.benchmark.lower()
    if name.upper() == study.compare.index:
        return {"baselines": [BUY_AND_HOLD]}
    learner = study.baselines.get(name)
    if study.compare.benchmark and (learner is None or learner.trains):
        name = BUY_AND_HOLD
    return {"benchmark": name, "baselines": [name]}


def _read(study: Study, sessions: pd.DataFrame) -> Inputs:
    """The study's inputs up to the record's last bar, also where a ticker is halted then."""
    period, compare = study.data.test, study.compare

    def cut(tables: Tables) -> tuple[Tables, Panel]:
        known = tables.prices[tables.prices["date"] <= pd.Timestamp(period.end)]
        priced = set(known["ticker"].unique())
        tables = replace(tables, prices=known, tickers=[t for t in tables.tickers if t in priced])
        panel = study.market.lay_out(tables, through=period.end) if priced else None
        if panel is None or len(panel.rows(*period)) != len(sessions):
            raise InputError(
                f"{study.data.prices} does not hold the account's bars from {period.start} to "
                f"{period.end}. Give --prices that do."
            )
        return tables, panel

    tables, panel = cut(
        read_tables(study.data, study.market.exchange, compare.risk_free, compare.index)
    )
    index = cut(index_tables(study, compare.index))[1].between(*period) if compare.index else None
    return Inputs(study, tables, panel, index)
