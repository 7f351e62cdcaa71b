"""Saved agents as a study's contestants."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from primolab.evaluation.entries import Entry, Role
from primolab.study.folds import Fold, ablated
from primolab.study.inputs import Inputs
from primolab.training.jobs import CURVE, FINRL, AgentKey
from qtcore.arrays import Floats
from qtcore.data.panel import Panel
from qtcore.execution.backtesting import Trader
from qtcore.execution.ledger import Ledger


def trained_entries(
    folder: Path, keys: Sequence[AgentKey], inputs: Inputs, folds: dict[int, Fold]
) -> list[Entry]:
    """An entry for each seed, and one for the seeds' mean action.

    One account runs through the whole test period, and each of `folds` hands it on to the next.
    """
    seeds: dict[tuple[str, str], list[int]] = defaultdict(list)
    for key in keys:
        if key.fold == min(folds):
            seeds[key.strategy, key.account].append(key.seed)
    entries = []
    for (strategy, account), group in seeds.items():
        panel = inputs.test.select(inputs.accounts[account])
        relay = partial(_relay, folder, strategy, account, panel, folds)
        role: Role = "ablation" if "/" in strategy else "agent"
        if strategy.startswith(FINRL):
            role = "baseline"
        entries += [
            Entry(strategy, one, account, role, panel, partial(relay, [one])) for one in group
        ]
        if role == "agent" and len(group) > 1:
            name = f"{strategy}-ensemble"
            entries.append(Entry(name, None, account, "ensemble", panel, partial(relay, group)))
    return entries


def learning_curves(folder: Path, keys: Sequence[AgentKey]) -> pd.DataFrame:
    curves = [
        pd.read_csv(folder / key.folder_name / CURVE).assign(**key._asdict())
        for key in keys
        if not key.strategy.startswith(FINRL)
    ]
    columns = [*AgentKey._fields, "steps", "reward"]
    return pd.concat(curves, ignore_index=True) if curves else pd.DataFrame(columns=columns)


def _relay(
    folder: Path,
    strategy: str,
    account: str,
    panel: Panel,
    folds: dict[int, Fold],
    seeds: list[int],
) -> Trader:
    """The trader that passes from one fold's agents to the next's as the test period goes on."""
    handovers = {fold.test.start - panel.first: number for number, fold in folds.items()}
    on_duty: Trader

    def trader(ledger: Ledger) -> Floats:
        nonlocal on_duty
        if (number := handovers.get(ledger.accounts.row.item())) is not None:
            keys = [AgentKey(strategy, account, seed, number) for seed in seeds]
            stretch = Fold(range(0), None, folds[number].test)
            on_duty = _open(folder, keys, ablated(panel, keys[0].ablation, stretch, seeds[0]))
        return on_duty(ledger)

    return trader


def _open(folder: Path, keys: list[AgentKey], panel: Panel) -> Trader:
    # Imported here, so that a study of baselines alone never loads torch.
    from primorl.learners.finrl import finrl_trader
    from primorl.learners.sb3.agent import Agent, ensemble_trader

    lead = keys[0]
    if lead.strategy.startswith(FINRL):
        return finrl_trader(lead.strategy.removeprefix(FINRL), folder / lead.folder_name, panel)
    return ensemble_trader([Agent.load(folder / key.folder_name) for key in keys], panel)
