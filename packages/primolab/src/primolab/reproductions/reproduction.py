"""What every reproduction does: find its data, run studies, and collect their figures."""

import tomllib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from primolab.experiments.runs import run_study
from primolab.study.definition import Study, parse_study
from primolab.training.local import Runner
from qtcore.errors import InputError
from qtcore.storage.files import shipped
from qtcore.vendors import fetch_prices

PUBLISHED = tomllib.loads(shipped("studies/published.toml").read_text("utf-8"))
# Each metric's short name, and the factor that turns it into the papers' unit.
METRICS = {
    "cumulative_return": ("return", 100),
    "sharpe": ("sharpe", 1),
    "volatility": ("volatility", 100),
    "max_drawdown": ("drawdown", 100),
}


@dataclass
class Reproduction:
    out: Path
    data: Path
    downloads: bool
    own_features: Path | None
    full: bool
    runner: Runner
    step: Callable[[str, Callable[[], object]], None]  # does named work, unless it is done
    seeds: int | None = None
    notes: list[str] = field(default_factory=list)
    parts: dict[str, list[pd.DataFrame]] = field(default_factory=lambda: defaultdict(list))

    def study(self, name: str, algorithm: str | None = None) -> Study:
        """A shipped study on the data folder, with the paper's own agent if the run is full."""
        tables = tomllib.loads(shipped(f"studies/{name}.toml").read_text("utf-8"))
        algorithm = algorithm or tables["agent"]["algorithm"]
        tables["agent"]["algorithm"] = algorithm
        if self.full:
            tables["agent"] = {"algorithm": algorithm, "preset": "paper"}
            tables["compare"].pop("finrl_steps", None)
        if self.seeds is not None:
            tables["agent"]["seeds"] = self.seeds
        study = parse_study(tables, self.data / "study.toml")
        self._note_budgets(study)
        return study

    def prices(self, folder: Path, tickers: Sequence[str]) -> list[str]:
        """Download the tickers that `folder` lacks, if allowed, and give those that it then has."""
        if not self.downloads:
            return list(tickers)
        for ticker in tickers:
            try:
                if not (folder / f"{ticker}.csv").exists():
                    fetch_prices([ticker], folder, start="2000-01-01")
            except InputError as error:  # such as a ticker that has since been delisted
                self.notes.append(f"{ticker} is left out: {error}")
        if found := [ticker for ticker in tickers if (folder / f"{ticker}.csv").exists()]:
            return found
        raise InputError(f"No prices could be downloaded, so give --data. {self.notes[-1]}")

    def run(self, name: str, study: Study, table: str, notes: Sequence[str] = ()) -> Path:
        """Run `study` into the folder `name`, and set its figures beside the published `table`."""
        folder = self.out / name
        self.step(
            name, lambda: run_study(study, folder, runner=self.runner, force=True, notes=notes)
        )
        self.notes += [f"{name}: {note}" for note in notes]
        self.collect(name, table)
        return folder

    def collect(self, name: str, table: str = "") -> None:
        metrics, comparisons = (
            pd.read_csv(self.out / name / file, dtype={"account": str})
            for file in ("metrics.csv", "comparisons.csv")
        )
        if metrics["account"].nunique() == 2:  # one ticker, and its mean
            metrics, comparisons = (t[t["account"] != "mean"] for t in (metrics, comparisons))
        seeds = metrics.groupby(["account", "strategy"], sort=False)
        figures = pd.DataFrame({"seeds": seeds.size()})
        published = _published("figures", table, [short for short, _ in METRICS.values()])
        for metric, (short, factor) in METRICS.items():
            figures[f"published_{short}"] = published[short].reindex(figures.index)
            figures[short] = seeds[metric].median() * factor
        figures["lowest_return"] = seeds["cumulative_return"].min() * 100
        figures["highest_return"] = seeds["cumulative_return"].max() * 100
        self.add("figures", figures.reset_index(), run=name)

        agents = comparisons[comparisons["strategy"].isin(["ppo", "a2c", "sac", "ddqn"])]
        columns = ["account", "strategy", "against", "sharpe_difference", "low", "high", "p_value"]
        tests = _published("tests", table, ["published_dm", "published_dm_p"])
        joined = agents[[*columns, "dm_statistic", "dm_p_value"]]
        joined = joined.join(tests, on=["account", "against"])
        joined.loc[joined["strategy"] != "ppo", tests.columns] = None
        self.add("comparisons", joined, run=name)

    def add(self, name: str, rows: pd.DataFrame, **labels: Any) -> None:
        if len(rows):
            self.parts[name].append(rows.assign(**labels)[[*labels, *rows.columns]])

    def tables(self) -> dict[str, pd.DataFrame]:
        return {
            name: pd.concat(parts, ignore_index=True).dropna(axis=1, how="all")
            for name, parts in self.parts.items()
        }

    def _note_budgets(self, study: Study) -> None:
        if study.agent is None:
            return
        whose = "the paper's settings" if self.full else "Primo's settings, not the paper's"
        agent = study.agent.model_dump()
        notes = [f"{agent['algorithm']}: {agent['steps']:,} steps with {whose}."]
        if steps := study.compare.finrl_steps:
            names = ", ".join(name for name in study.compare.baselines if "finrl" in name)
            notes.append(f"{names}: reduced to {steps:,} steps, which is hardly any training.")
        self.notes += [note for note in notes if note not in self.notes]


def _published(kind: str, table: str, columns: list[str]) -> pd.DataFrame:
    """A published table, indexed by account and strategy."""
    rows = [
        {"account": account, "strategy": strategy} | dict(zip(columns, values, strict=False))
        for account, strategies in PUBLISHED[kind].get(table, {}).items()
        for strategy, values in strategies.items()
    ]
    labels = ["account", "strategy"]
    return pd.DataFrame(rows, columns=[*labels, *columns]).set_index(labels).astype(float)
