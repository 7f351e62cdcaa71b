"""Take a saved run's agents to another market, and see whether that beats starting afresh."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from primolab.evaluation.baselines import baseline_entries
from primolab.evaluation.trained import learning_curves, trained_entries
from primolab.experiments.results import Results, write_results
from primolab.store.manifest import AGENTS, CONTENTS, FILES, SUMMARY, Manifest
from primolab.study.folds import make_folds
from primolab.study.inputs import Extensions, Inputs, read_inputs
from primolab.training.jobs import CURVE, FINRL, LOGS, AgentKey, Job, plan_jobs, unfinished
from primolab.training.local import Runner, run_locally
from primorl.learners.sb3.agent import WEIGHTS, Agent
from primorl.learners.sb3.settings import AgentSettings
from primorl.learners.sb3.training import train, validation_sharpe
from qtcore.data.panel import Panel
from qtcore.envs.observations import Scaling
from qtcore.errors import InputError, unknown_name
from qtcore.storage.files import refuse_overwrite, sha256
from qtcore.storage.workspace import resumable
from qtcore.storage.writing import write_table

DIRECT, SCRATCH = "direct", "scratch"
# RL4FIN fine-tunes for 200 episodes, where it trains for 1,000.
FINE_TUNING_SHARE = 0.2
FIXED = {"env", "window", "action", "algorithm", "shared", "hidden", "channels", "seeds"}


@dataclass(frozen=True)
class Transfer:
    """`summary` has each way's `steps`, final `sharpe` and `steps_to_reach` that of scratch."""

    results: Results
    summary: pd.DataFrame


@dataclass(frozen=True, kw_only=True)
class TransferJob(Job):
    """`test` is back-tested at each checkpoint for the curve, and decides nothing."""

    source: Agent | None
    frozen: float | None  # None leaves the source's weights as they are
    test: Panel

    def run(self, folder: Path, on_progress: Callable[[float], object] | None = None) -> None:
        period, validation = self.panel.period(self.fold.train), self.fold.validation
        if self.source and self.frozen is None:
            scaling = Scaling.fit(period)
            agent = replace(self.source, rules=self.rules, scaling=scaling, tickers=period.tickers)
            sharpe = validation_sharpe(agent, self.test)
            curve = pd.DataFrame({"steps": [0], "reward": None, "monitored_sharpe": sharpe})
        else:
            agent, curve = train(
                period,
                self.rules,
                self.settings,
                self.key.seed,
                validation=self.panel.period(validation) if validation else None,
                monitor=self.test,
                reward=self.reward,
                start_from=self.source,
                frozen=self.frozen or 0,
                logs=folder / LOGS,
                on_progress=on_progress,
            )
        agent.save(folder)
        curve.to_csv(folder / CURVE, index=False)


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
    """Move a run's agents to the market that `data` and `market` make of its study.

    The agents are fine-tuned for `steps`, by default a fifth of their training, with the share
    `frozen` of their layers held still; 0 steps moves them as they are. Beside them run the
    untouched weights (`/direct`) and agents trained from nothing (`/scratch`). `source` names the
    account to take if the run has one for each ticker, and `settings` changes keys of [agent] for
    fine-tuning. The output is a run folder.
    """
    run, out, extensions = Path(run), Path(out), extensions or Extensions()
    refuse_overwrite(out, force)
    if not 0 <= frozen <= 1 or (steps or 0) < 0:
        raise InputError("The frozen share must lie from 0 to 1, and the steps cannot be negative.")
    if fixed := FIXED & {*(market or {}), *(settings or {})}:
        raise InputError(f"The saved weights depend on {', '.join(fixed)}, so it cannot change.")
    saved = Manifest.read(run)
    folders = _source_folders(run, saved, source)
    sources = {seed: Agent.load(folder) for seed, folder in folders.items()}
    inputs = _target(saved, data or {}, market or {}, extensions)
    lead = next(iter(sources.values()))
    _refuse_misfit(lead, saved, inputs)
    baselines = baseline_entries(inputs, extensions.strategies)
    usual = max(round(lead.settings.steps * FINE_TUNING_SHARE), 1)
    changes = {"steps": steps or usual} | (settings or {})
    tuning = None if steps == 0 else inputs.study.changed(agent=changes).agent
    jobs = [
        way
        for job in plan_jobs(inputs, extensions.reward)
        for way in _ways(job, inputs, sources[job.key.seed], tuning, frozen)
    ]
    [fold] = make_folds(inputs)
    fold_end = max(saved.fold_ends[0], fold.last_session(inputs.panel))
    manifest = Manifest.describe(inputs, agents=[job.key for job in jobs], fold_ends=[fold_end])
    manifest.inputs |= {str(one / WEIGHTS): sha256(one / WEIGHTS) for one in folders.values()}

    recipe = [manifest.model_dump_json(), steps, frozen, settings, extensions.fingerprint()]
    with resumable(out, joblib.hash(recipe), force, CONTENTS) as draft:
        agents = draft / AGENTS
        runner(unfinished(agents, jobs))
        manifest.write(draft)
        curves = learning_curves(agents, manifest.agents)
        results = write_results(
            draft,
            inputs,
            trained_entries(agents, manifest.agents, inputs, {0: fold}) + baselines,
            curves=curves,
            rerun=extensions.rerun("backtest", out, out),
            notes=[f"The agents were transferred from the run {run.resolve().name}."],
        )
        summary = summarise(results.metrics, curves)
        write_table(summary, draft / SUMMARY)
        return Transfer(results, summary)


def summarise(metrics: pd.DataFrame, curves: pd.DataFrame) -> pd.DataFrame:
    """For each way, the first step at which its seeds' mean test Sharpe ratio reaches scratch's."""
    final = metrics.groupby(["account", "strategy"])["sharpe"].mean()
    rows = []
    for (account, strategy), points in curves.groupby(["account", "strategy"], sort=False):
        goal = final[account, f"{strategy.partition('/')[0]}/{SCRATCH}"]
        curve = points.groupby("steps")["monitored_sharpe"].mean()
        reached = curve.index[(curve >= goal) | np.isclose(curve, goal)]
        steps = {"steps": curve.index.max(), "steps_to_reach": reached.min()}
        rows.append(
            {"account": account, "strategy": strategy, "sharpe": final[account, strategy]} | steps
        )
    return pd.DataFrame(rows).astype({"steps_to_reach": "Int64"})


def _source_folders(run: Path, saved: Manifest, account: str | None) -> dict[int, Path]:
    study = saved.study
    if study.agent is None:
        raise InputError(f"{run} holds no agent to transfer. Its study needs [agent].")
    keys = [key for key in saved.agents if (key.strategy, key.fold) == (study.agent.algorithm, 0)]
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
    saved.refuse_moved(FILES - data.keys())
    study = saved.study.model_copy(update={"walk_forward": None})
    if "train" in data:
        data = {"validation": None} | data
    if study.market.single_ticker and len(data.get("tickers") or []) > 1:
        market = {"per_ticker": True} | market
    rules_only = [name for name in study.compare.baselines if not name.startswith(FINRL)]
    compare: dict[str, Any] = {"ablations": [], "baselines": rules_only}
    if "prices" in data:
        compare["index"] = None
    study = study.changed(data=data, market=market, compare=compare)
    return read_inputs(study, extensions.indicators)


def _refuse_misfit(source: Agent, saved: Manifest, inputs: Inputs) -> None:
    test = inputs.test
    source.refuse_other_width(test.select(next(iter(inputs.accounts.values()))))
    trained_on = source.scaling.indicators + source.scaling.news
    if differing := set(trained_on) ^ set(test.indicator_names + test.news_names):
        raise InputError(
            f"The two markets must show the same columns, but only one has "
            f"{', '.join(sorted(differing))}. Give features and indicators of the same kind."
        )
    if trained_on != test.indicator_names + test.news_names:
        raise InputError(f"Put the features' columns in this order: {source.scaling.news}.")
    saved.refuse_seen(inputs.first_test_session)


def _ways(
    job: Job, inputs: Inputs, source: Agent, tuning: AgentSettings | None, frozen: float
) -> list[Job]:
    """Fine-tuned, direct and from scratch. The first is the run's agent."""
    common = vars(job) | {"test": inputs.test.select(job.panel.tickers), "source": source}

    def way(name: str | None, **changes: Any) -> Job:
        strategy = f"{job.key.strategy}/{name}" if name else job.key.strategy
        key = AgentKey(strategy, *job.key[1:])
        fields: dict[str, Any] = common | {"key": key, "frozen": None} | changes
        return TransferJob(**fields)

    scratch = way(SCRATCH, source=None)
    if tuning is None:
        return [way(None), scratch]
    return [way(None, settings=tuning, frozen=frozen), way(DIRECT), scratch]
