"""A saved run, opened to take decisions."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import cache
from pathlib import Path

import pandas as pd

from primolab.inputs import PORTFOLIO
from primolab.jobs import AgentKey
from primolab.manifest import AGENTS, Manifest
from primorl.agent import Agent
from qtcore.errors import InputError, unknown_name
from qtcore.provenance import Provenance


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
        self.study = self.manifest.resolved_study()
        self.rules, self.tickers = self.study.market, self.study.data.tickers or []
        if not self.study.agent:
            raise InputError(f"{folder} holds baselines alone. Run a study that has an [agent].")
        if self.manifest.intraday:
            raise InputError(
                f"{folder} was trained on intraday bars. Decisions are for daily and weekly runs."
            )
        self.algorithm, self.seeds = self.study.agent.algorithm, self.study.agent.seeds
        self.accounts = {PORTFOLIO: self.tickers}
        if self.rules.per_ticker:
            self.accounts = {ticker: [ticker] for ticker in self.tickers}
        self._load = cache(Agent.load)

    def check_seed(self, seed: int | None) -> None:
        if seed is not None and seed not in self.seeds:
            raise unknown_name("seed", str(seed), map(str, self.seeds))

    def team(self, moment: datetime, seed: int | None = None) -> Team:
        """The latest agents that knew nothing of `moment`: all seeds, or the one named."""
        self.check_seed(seed)
        refit = list(filter(None, [self.manifest.refit_end]))
        ends, waits = self.manifest.fold_ends + refit, self.manifest.waits + refit
        days = [pd.Timestamp(end).tz_convert(self.rules.clock.zone).date() for end in ends]
        fold = sum(wait < moment for wait in waits) - 1
        if fold < 0:
            raise InputError(
                f"The agents were trained or validated up to {days[0]}, so they have seen this "
                "session. Choose a later one."
            )
        seeds = self.seeds if seed is None else [seed]
        agents = {
            account: [
                self._load(self.folder / AGENTS / key.folder_name)
                for key in (AgentKey(self.algorithm, account, one, fold) for one in seeds)
            ]
            for account in self.accounts
        }
        return Team(agents, seeds, days[fold])

    def check_origin(self, given: Sequence[Provenance]) -> list[str]:
        """Refuse features from another model or prompt than in training, and note if unknown."""
        trained = self.manifest.features_from
        if bool(trained) != bool(given):
            which = "These features" if trained else "The features used in training"
            return [f"{which} have no record of their model, so it was not checked."]
        for record in given:
            if differences := min((_differences(record, own) for own in trained), key=len):
                raise InputError(
                    f"These features are not the kind that the agents were trained on: "
                    f"{'; '.join(differences)}. Score the news as for training, or train again."
                )
        return []


def _differences(given: Provenance, trained: Provenance) -> list[str]:
    found = []
    # Weights tell a model that has moved from one that was retrained in place.
    hashed = given.weights and trained.weights
    if given.weights != trained.weights if hashed else given.model != trained.model:
        was = "the weights that it had then" if given.model == trained.model else trained.model
        found.append(f"the model is {given.model}, not {was}")
    ours, theirs = (
        record.model_dump(include={"prompt_version", "soft", "day_tokens"}) | record.selection
        for record in (given, trained)
    )
    return found + [
        f"{name.replace('_', ' ')} is {value}, not {theirs[name]}"
        for name, value in ours.items()
        if theirs.get(name, value) != value
    ]
