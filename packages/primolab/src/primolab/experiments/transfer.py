"""Take a saved run's agents to another market, and see whether that beats starting afresh."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from primolab.evaluation.results import Results
from primolab.experiments.outputs import write_run
from primolab.experiments.runs import work_fingerprint
from primolab.store.manifest import AGENTS, FILES, SUMMARY, Manifest
from primolab.store.models import load_model
from primolab.store.saved import SavedRun
from primolab.study.extensions import Extensions
from primolab.study.folds import first_fold
from primolab.study.inputs import Inputs, read_inputs
from primolab.study.lineup import line_up
from primolab.study.migrations import FILES_OF_FORMAT_1
from primolab.training.jobs import Job, make_jobs, unfinished
from primolab.training.local import Runner, run_locally
from primorl.learner import Model, Training
from primorl.learners.networks import WEIGHTS
from primorl.learners.sb3.agent import Agent
from primorl.learners.sb3.learners import SB3Learner
from primorl.learners.sb3.settings import AgentSettings
from primorl.learners.sb3.training import move_agent, train_agent
from qtcore.data.panel import Panel
from qtcore.errors import InputError, unknown_name
from qtcore.storage.files import sha256
from qtcore.storage.workspace import refuse_loss, resumable
from qtcore.storage.writing import write_table

DIRECT, SCRATCH = "direct", "scratch"
# RL4FIN fine-tunes for 200 episodes, where it trains for 1,000.
FINE_TUNING_SHARE = 0.2
FIXED = {"env", "window", "action", "algorithm", "shared", "hidden", "channels", "seeds", "credit"}


@dataclass(frozen=True)
class Transfer:
    """`summary` has each way's `steps`, final `sharpe` and `steps_to_reach` that of scratch."""

    results: Results
    summary: pd.DataFrame


@dataclass(frozen=True, kw_only=True)
class TransferJob(Job):
    """`test` is back-tested at each checkpoint for the curve, and decides nothing."""

    source: Agent | None
    settings: AgentSettings | None  # None leaves the source's weights as they are
    frozen: float
    test: Panel

    def fit(self, training: Training, validation: Panel | None) -> Model:
        if self.settings:
            return train_agent(
                training,
                self.settings,
                self.key.seed,
                validation=validation,
                monitor=self.test,
                start_from=self.source,
                frozen=self.frozen,
            )
        return move_agent(cast(Agent, self.source), training, validation, self.test)


def transfer_run(
    run: str | Path,
    out: str | Path,
    *,
    data: dict[str, Any] | None = None,
    market: dict[str, Any] | None = None,
    source: str | None = None,
    steps: int | None = None,
    frozen: float = 0.5,
    settings: dict[str, Any] | None = None,
    extensions: Extensions | None = None,
    runner: Runner = run_locally,
    force: bool = False,
) -> Transfer:
    """Fine-tune a saved run's agents on another market, and compare that with starting afresh.

    The new run also holds the source's weights as they are (`/direct`), and agents that are trained
    from nothing (`/scratch`).

    Parameters
    ----------
    run
        The folder of a run whose agent is one of Stable-Baselines3's.
    out
        The run folder to write.
    data, market
        The keys of [data] and of [market] that differ in the new market.
    source
        The account whose agents to take, if the run has one for each ticker.
    steps
        The length of the fine-tuning. The default is a fifth of the training, and 0 moves the
        agents as they are.
    frozen
        The share of each network's layers, from its input on, that is not trained.
    settings
        The keys of [agent] that differ for fine-tuning.
    extensions
        A script's own reward, indicators and strategies.
    runner
        Where to train. The default is this machine's cores.
    force
        Replace an earlier run in `out`.

    Returns
    -------
    Transfer
        Its `results` are those of the new run. Its `summary` has each method's training `steps`,
        its final `sharpe`, and the `steps_to_reach` the final Sharpe ratio of `/scratch`.
    """
    run, out, extensions = Path(run), Path(out), extensions or Extensions()
    refuse_loss(out, force, FILES_OF_FORMAT_1)
    if not 0 <= frozen <= 1 or (steps or 0) < 0:
        raise InputError("The frozen share must lie from 0 to 1, and the steps cannot be negative.")
    if fixed := FIXED & {*(market or {}), *(settings or {})}:
        raise InputError(f"The saved weights depend on {', '.join(fixed)}, so it cannot change.")
    saved = Manifest.read(run)
    if not isinstance(learner := saved.study.agent, SB3Learner):
        raise InputError(f"{run} holds no agent of Stable-Baselines3 to transfer.")
    folders = _source_folders(run, saved, learner.algorithm, source)
    sources = {seed: cast(Agent, load_model(learner, path)) for seed, path in folders.items()}
    inputs = _target(saved, data or {}, market or {}, extensions)
    lead = next(iter(sources.values()))
    _refuse_misfit(lead, saved, inputs)
    usual = max(round(lead.settings.steps * FINE_TUNING_SHARE), 1)
    tuned = inputs.study.changed(agent={"steps": steps or usual} | (settings or {})).agent
    tuning = None if steps == 0 else tuned
    ways = {None: tuning, DIRECT: None, SCRATCH: inputs.study.agent}
    ablations = [DIRECT, SCRATCH] if tuning else [SCRATCH]
    lineup = line_up(inputs.study, ablations, extensions.strategies)
    trained, fold = [one for one in lineup if one.learner.trains], first_fold(inputs)
    jobs = [
        TransferJob(
            **vars(job),
            source=None if job.contestant.ablation == SCRATCH else sources[job.key.seed],
            settings=cast(AgentSettings | None, ways[job.contestant.ablation]),
            frozen=frozen,
            test=inputs.test.select(job.panel.tickers),
        )
        for job in make_jobs(inputs, trained, {0: fold}, extensions.reward)
    ]
    fold_end = max(saved.fold_ends[0], fold.last_session(inputs.panel))
    keys = [job.key for job in jobs]
    manifest = Manifest.describe(inputs, ablations=ablations, agents=keys, fold_ends=[fold_end])
    manifest.inputs |= {str(one / WEIGHTS): sha256(one / WEIGHTS) for one in folders.values()}

    work = work_fingerprint(manifest, trained, extensions, steps, frozen, settings)
    with resumable(out, work, force, unlisted=FILES_OF_FORMAT_1) as draft:
        runner(unfinished(draft.folder / AGENTS, jobs))
        notes = [f"The agents were transferred from the run {run.resolve().name}."]
        rerun = extensions.rerun("backtest", out, out)
        results = write_run(
            draft.folder, manifest, inputs, extensions, rerun, notes, out=out, folds=[fold]
        )
        scratch = next(one.name for one in trained if one.ablation == SCRATCH)
        summary = summarise(results.metrics, SavedRun(draft.folder).learning_curves(), scratch)
        write_table(summary, draft.folder / SUMMARY)
        return Transfer(results, summary)


def summarise(metrics: pd.DataFrame, curves: pd.DataFrame, scratch: str) -> pd.DataFrame:
    """For each way, the first step at which its seeds' mean test Sharpe ratio reaches scratch's."""
    final = metrics.groupby(["account", "strategy"])["sharpe"].mean()
    rows = []
    for (account, strategy), points in curves.groupby(["account", "strategy"], sort=False):
        goal = final[account, scratch]
        curve = points.groupby("steps")["monitored_sharpe"].mean()
        reached = curve.index[(curve >= goal) | np.isclose(curve, goal)]
        steps = {"steps": curve.index.max(), "steps_to_reach": reached.min()}
        rows.append(
            {"account": account, "strategy": strategy, "sharpe": final[account, strategy]} | steps
        )
    return pd.DataFrame(rows).astype({"steps_to_reach": "Int64"})


def _source_folders(run: Path, saved: Manifest, agent: str, account: str | None) -> dict[int, Path]:
    keys = [key for key in saved.agents if (key.strategy, key.fold) == (agent, 0)]
    accounts = {key.account.upper() for key in keys}
    if account is None and len(accounts) > 1:
        raise InputError(f"Name the source with --source: {', '.join(sorted(accounts))}.")
    chosen = (account or min(accounts)).upper()
    if chosen not in accounts:
        raise unknown_name("source", chosen, accounts)
    return {
        key.seed: run.resolve() / AGENTS / key.folder_name
        for key in keys
        if key.account.upper() == chosen
    }


def _target(
    saved: Manifest, data: dict[str, Any], market: dict[str, Any], extensions: Extensions
) -> Inputs:
    if "universe" in data:
        data = {"tickers": None} | data
    elif {"prices", "tickers"} <= data.keys():  # another market, whose members are these
        data = data | {"universe": None}
    saved.refuse_moved(FILES - data.keys())
    study = saved.study.model_copy(update={"walk_forward": None})
    if "train" in data:
        data = {"validation": None} | data
    if study.market.single_ticker and len(data.get("tickers") or []) > 1:
        market = {"per_ticker": True} | market
    rules_only = [name for name, learner in study.baselines.items() if not learner.trains]
    compare: dict[str, Any] = {"ablations": [], "baselines": rules_only}
    if "prices" in data:
        compare["index"] = None
    if study.benchmark.lower() not in rules_only:
        compare["benchmark"] = None
    study = study.changed(data=data, market=market, compare=compare)
    return read_inputs(study, extensions.indicators)


def _refuse_misfit(source: Agent, saved: Manifest, inputs: Inputs) -> None:
    test = inputs.test
    source.refuse_other_width(test.select(next(iter(inputs.accounts.values()))))
    trained_on = source.scaling.indicators + source.scaling.news + source.scaling.context
    if differing := set(trained_on) ^ set(
        test.indicator_names + test.news_names + test.context_names
    ):
        raise InputError(
            f"The two markets must show the same columns, but only one has "
            f"{', '.join(sorted(differing))}. Give features and indicators of the same kind."
        )
    if trained_on != test.indicator_names + test.news_names + test.context_names:
        raise InputError(f"Put the features' columns in this order: {source.scaling.news}.")
    saved.refuse_seen(inputs.first_test_session)
