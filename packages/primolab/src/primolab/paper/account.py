"""Start a paper account, or move it to another run."""

import shutil
import uuid
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from primolab.live import session as calendar
from primolab.live.holdings import MAX_CASH
from primolab.live.seats import choose, choose_seeds
from primolab.paper.drift import Moments, moments_of
from primolab.paper.journal import Journal, create_journal, open_journal
from primolab.store.manifest import AGENTS, FILE_NAME
from primolab.store.saved import SavedRun
from primolab.study.extensions import Extensions
from primolab.study.inputs import read_inputs
from qtcore.errors import InputError, unknown_name
from qtcore.progress import console
from qtcore.storage.files import written_whole

LEDGER, ALPACA = BROKERS = ("ledger", "alpaca")


def start_account(
    run: str | Path,
    out: str | Path,
    *,
    cash: float | None = None,
    strategy: str | None = None,
    seed: int | None = None,
    broker: str = LEDGER,
    max_order_value: float | None = None,
    extensions: Extensions | None = None,
) -> None:
    """Open a paper account that trades a strategy of a saved run.

    Parameters
    ----------
    run
        The folder of a run on daily or weekly bars. The account keeps its own copy of the models.
    out
        The account's folder, which must be new or empty.
    cash
        The starting cash. The default is the run's own. A run with an account for each ticker
        shares it equally.
    strategy
        Any strategy of the run. The default is its agent.
    seed
        One of the strategy's seeds. By default all of them decide together.
    broker
        "ledger" for the built-in broker, or "alpaca" for Alpaca's paper service.
    max_order_value
        A step stops if it would place an order that is worth more than this.
    extensions
        The script's own indicators and strategies, if the run had any.
    """
    out, extensions = Path(out), extensions or Extensions()
    if any(out.iterdir()) if out.is_dir() else out.exists():
        raise InputError(f"{out} already exists, and a journal is never replaced. Name a new one.")
    saved = SavedRun(run, extensions.strategies)
    cash = saved.rules.cash * len(saved.accounts) if cash is None else cash
    if not 0 < cash <= MAX_CASH:
        raise InputError(f"The cash must be above 0 and at most {MAX_CASH:,.0f}, not {cash}.")
    terms = {"account_id": uuid.uuid4().hex[:12], "cash": cash}
    terms |= {"broker": check_broker(broker), "max_order_value": check_cap(max_order_value)}
    with written_whole(out) as draft:
        draft.mkdir()
        create_journal(draft)
        with open_journal(draft) as journal:
            _take_run(journal, saved, strategy, seed, terms, extensions)


def move_account(
    account: str | Path,
    run: str | Path,
    *,
    strategy: str | None = None,
    seed: int | None = None,
    extensions: Extensions | None = None,
) -> None:
    """Let another run make a paper account's decisions, from its next step on.

    Parameters
    ----------
    account
        The account's folder.
    run
        The folder of a run with the same exchange, fills, bars and set of accounts.
    strategy, seed, extensions
        As for `start_account`.
    """
    extensions = extensions or Extensions()
    with open_journal(account) as journal:
        mandate, new = mandate_of(journal), SavedRun(run, extensions.strategies)
        old = SavedRun(journal.folder / mandate["copy"], extensions.strategies)
        ours, theirs = (
            one.rules.model_dump(include={"exchange", "fill"})
            | {"interval": one.rules.interval or "1d", "set of accounts": sorted(one.accounts)}
            for one in (old, new)
        )
        if changed := [name for name in ours if ours[name] != theirs[name]]:
            raise InputError(
                f"{run} has another {' and '.join(changed)} than the account's run. "
                "Start a new account for it."
            )
        kept = ("account_id", "cash", "broker", "max_order_value")
        _take_run(journal, new, strategy, seed, {name: mandate[name] for name in kept}, extensions)


def mandate_of(journal: Journal, number: int | None = None) -> dict[str, Any]:
    """The run, strategy and broker of the account: by default, those that hold now."""
    found = journal.row(
        "SELECT * FROM mandates WHERE number = IFNULL(?, number) ORDER BY number DESC", number
    )
    assert found is not None
    return found


def choose_broker(journal: Journal, broker: str) -> None:
    """Let an account that has not yet decided anything change its broker."""
    mandate = mandate_of(journal)
    if check_broker(broker) == mandate["broker"]:
        return
    if journal.last("decisions"):
        raise InputError(
            f"{journal.folder} trades with --broker {mandate['broker']}, and a record keeps to one "
            "broker. Start a new account."
        )
    changes = {"number": None, "recorded_at": calendar.now().isoformat(), "broker": broker}
    journal.add("mandates", mandate | changes)


def check_broker(broker: str) -> str:
    if broker not in BROKERS:
        raise unknown_name("broker", broker, BROKERS)
    return broker


def check_cap(cap: float | None) -> float | None:
    if cap is not None and not cap > 0:
        raise InputError(f"--max-order-value must be above 0, not {cap}.")
    return cap


def _take_run(
    journal: Journal,
    run: SavedRun,
    strategy: str | None,
    seed: int | None,
    terms: dict[str, Any],
    extensions: Extensions,
) -> None:
    if run.manifest.intraday:
        raise InputError(
            f"{run.folder} was trained on intraday bars. Accounts are for daily and weekly runs."
        )
    contestant = choose(run, strategy)
    choose_seeds(contestant, seed)
    tested = contestant.name if seed is not None else contestant.ensemble_name or contestant.name
    number = len(journal.table("SELECT number FROM mandates")) + 1
    mandate: dict[str, Any] = terms | {
        "recorded_at": calendar.now().isoformat(),
        "source": str(run.folder.resolve()),
        "copy": f"runs/{number}",
        "strategy": contestant.name,
        "seed": seed,
        "backtest": _returns(run, tested, seed),
        "training": _training(run, extensions),
    }
    with written_whole(journal.folder / mandate["copy"]) as copy:
        copy.mkdir()
        shutil.copyfile(run.folder / FILE_NAME, copy / FILE_NAME)
        for key in run.manifest.agents + run.manifest.refit:
            if key.strategy == contestant.name:
                shutil.copytree(run.model_folder(key), copy / AGENTS / key.folder_name)
    journal.add("mandates", mandate)


def _returns(run: SavedRun, strategy: str, seed: int | None) -> list[float]:
    """A strategy's return in each bar of its back-test, with all its accounts as one."""
    names = {"strategy": str, "account": str}
    equity = pd.read_csv(run.folder / "equity.csv", dtype=names)
    equity = equity[equity["strategy"] == strategy]
    equity = equity if seed is None else equity[equity["seed"] == seed]
    values = np.append(run.rules.cash, equity.groupby("date")["value"].mean())
    return (values[1:] / np.where(values > 0, values, np.nan)[:-1] - 1).tolist()


def _training(run: SavedRun, extensions: Extensions) -> Moments:
    """What the inputs were like in training, or in the test period of a run without any."""
    try:
        inputs = read_inputs(run.study, extensions.indicators, periods=[])
        return moments_of(inputs.panel.between(*(run.study.data.train or run.study.data.test)))
    except (InputError, OSError) as error:
        console.print(f"Note. Without the run's own files, drift cannot be measured. {error}")
        return {}
