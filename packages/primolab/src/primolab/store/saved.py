"""A saved run, opened to take decisions."""

from dataclasses import dataclass
from datetime import date, datetime
from functools import cache
from pathlib import Path

from primolab.store.manifest import AGENTS, Manifest
from primolab.study.inputs import accounts_of
from primolab.training.jobs import AgentKey
from primorl.learners.sb3.agent import Agent
from qtcore.errors import InputError, unknown_name


@dataclass(frozen=True)
class Team:
    """The agents that take one session's decision."""

    agents: dict[str, list[Agent]]  # of each account
    seeds: list[int]
    trained_through: date  # or validated


class SavedRun:
    """A run folder with an agent on daily or weekly bars. Each agent is loaded once, on demand."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.manifest = Manifest.read(self.folder)
        self.study = self.manifest.study
        self.rules, self.tickers = self.study.market, self.study.data.tickers or []
        if not self.study.agent:
            raise InputError(f"{folder} holds baselines alone. Run a study that has an [agent].")
        if self.manifest.intraday:
            raise InputError(
                f"{folder} was trained on intraday bars. Decisions are for daily and weekly runs."
            )
        self.algorithm, self.seeds = self.study.agent.algorithm, self.study.agent.seeds
        self.accounts = accounts_of(self.tickers, self.rules.per_ticker)
        self._load = cache(Agent.load)

    def check_seed(self, seed: int | None) -> None:
        if seed is not None and seed not in self.seeds:
            raise unknown_name("seed", str(seed), map(str, self.seeds))

    def team(self, session: date, moment: datetime, seed: int | None = None) -> Team:
        """The latest agents that knew nothing of the decision: all seeds, or the one named."""
        manifest = self.manifest
        self.check_seed(seed)
        manifest.refuse_seen(session)
        if manifest.refit_end and manifest.refit_end < session:
            fold, trained_through = len(manifest.fold_ends), manifest.refit_end
        else:
            fold = sum(handover < moment for handover in manifest.handovers)
            trained_through = manifest.fold_ends[fold]
        seeds = self.seeds if seed is None else [seed]
        agents = {
            account: [
                self._load(self.folder / AGENTS / key.folder_name)
                for key in (AgentKey(self.algorithm, account, one, fold) for one in seeds)
            ]
            for account in self.accounts
        }
        return Team(agents, seeds, trained_through)
