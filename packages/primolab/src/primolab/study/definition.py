"""A study: what to train, on what, and what to compare it with."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, get_args

from pydantic import (
    Field,
    SerializeAsAny,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from primolab.study.acceptance import AuditSettings
from primolab.study.tables import Ablation, Compare, Data, Tune, WalkForward, is_learner
from primorl.envs.catalogue import market_rules
from primorl.learner import Learner
from primorl.registry import agent_settings
from qtcore.data.sources import Kind
from qtcore.envs.rules import Rules
from qtcore.errors import InputError, invalid_settings
from qtcore.settings import Settings

# An account whose net exposure must stay this close to zero is market-neutral.
NEUTRAL_NET = 0.25


class Study(Settings):
    """What to train, on which data, and what to compare it with.

    Each field is a table of the study file. `load_study` and `parse_study` make one.

    Attributes
    ----------
    data
        The files, the tickers, and the training, validation and test periods.
    market
        The trading terms, the timing and the environment.
    agent
        The learner and its settings, or None for a study of baselines alone.
    compare
        The baselines, the ablations, the benchmark and the risk-free rate.
    audit
        The findings that the user accepts.
    walk_forward
        How often the agent is retrained during the test period, or None.
    tune
        The settings that `tune_study` searches, or None.
    trains
        Whether the agent or any baseline needs a training period.
    ablations
        The names of the agent's ablations. With features, the default is both of the news.
    """

    data: Data
    market: SerializeAsAny[Rules] = Field({}, validate_default=True)
    agent: SerializeAsAny[Learner] | None = None
    compare: Compare = Field(Compare(), validate_default=True)
    audit: AuditSettings = AuditSettings()
    walk_forward: WalkForward | None = None
    tune: Tune | None = None
    _source: str = "The study"  # what messages call it

    @field_validator("market", mode="before")
    @classmethod
    def _rules_of_env(cls, table: Any) -> Any:
        return market_rules(**table) if isinstance(table, dict) else table

    @field_validator("agent", mode="before")
    @classmethod
    def _settings_of_algorithm(cls, table: Any, info: ValidationInfo) -> Any:
        if "market" not in info.data:
            return None
        return (
            agent_settings(info.data["market"].env, **table) if isinstance(table, dict) else table
        )

    @field_validator("compare")
    @classmethod
    def _forecast_beside_an_agent(cls, compare: Compare, info: ValidationInfo) -> Compare:
        """An agent has to beat the supervised learner to be worth its training."""
        agent, given = info.data.get("agent"), compare.model_fields_set
        if "baselines" in given or not (agent and agent.trains):
            return compare
        names = [*Compare().baselines, "forecast"]
        return Compare.model_construct(given, **dict(compare) | {"baselines": names})

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.trains and not self.data.train:
            raise ValueError("an agent needs train = [first day, last day] under [data]")
        if self.agent and set(self.ablations) - {"ohlcv-only"} and not self.data.features:
            raise ValueError("the news ablations need features under [data]")
        if not self.agent and not self.compare.baselines:
            raise ValueError("there is nothing to run; add [agent], or name a baseline")
        return self

    @property
    def files(self) -> list[Path]:
        """Every file or folder that the study reads."""
        rates = [self.compare.risk_free] if isinstance(self.compare.risk_free, Path) else []
        data = [path for kind in get_args(Kind) for path in self.data.each(kind)]
        return data + rates + self.compare.factor_files

    @property
    def benchmark(self) -> str:
        """The baseline that the verdict sets the agent against."""
        if self.compare.benchmark:
            return self.compare.benchmark
        if self._market_neutral:
            return "cash"
        return "equal-weight" if self.data.universe else "buy-and-hold"

    @property
    def _market_neutral(self) -> bool:
        market = self.market
        if market.net_exposure:
            return market.shorts and max(map(abs, market.net_exposure)) <= NEUTRAL_NET
        # A restrained agent that may short several tickers keeps neutral of its own accord.
        several = not market.per_ticker and len(self.data.tickers or []) != 1
        return market.shorts and several and getattr(self.agent, "restraint", False)

    @property
    def trains(self) -> bool:
        return any(one and one.trains for one in [self.agent, *self.baselines.values()])

    @property
    def baselines(self) -> dict[str, Learner]:
        """Each baseline's learner. One that trains has the agent's seeds."""
        learners, names, benchmark = {}, self.compare.baselines, self.benchmark.lower()
        asked = self.compare.benchmark or (names and self._market_neutral)
        if asked and is_learner(benchmark) and benchmark.upper() != self.compare.index:
            names = list(dict.fromkeys([*names, benchmark]))
        for name in names:
            if self.agent and name == self.agent.algorithm:
                continue
            learner = agent_settings(self.market.env, algorithm=name)
            changes: dict[str, Any] = {}
            if learner.trains and learner.seeds and self.agent and self.agent.seeds:
                changes["seeds"] = self.agent.seeds
            if "finrl_steps" in type(learner).model_fields:
                changes["finrl_steps"] = self.compare.finrl_steps
            learners[name] = learner.model_copy(update=changes)
        return learners

    @property
    def ablations(self) -> list[Ablation]:
        if self.compare.ablations is not None:
            return list(dict.fromkeys(self.compare.ablations))
        return ["no-news", "shuffled-news"] if self.data.features else []

    def changed(self, **tables: dict[str, Any]) -> "Study":
        """Copy the study with some keys replaced.

        Parameters
        ----------
        **tables
            For each table to change, such as `market`, a dictionary of its new keys.

        Returns
        -------
        Study
            The new study, checked as a file would be.

        Examples
        --------
        >>> costly = primolab.load_study("study.toml").changed(market={"cost_bps": 10})
        """
        whole = self.model_dump(exclude_unset=True)
        changes = {name: (whole.get(name) or {}) | keys for name, keys in tables.items()}
        return parse_study(whole | changes, source=self._source)

    @contextmanager
    def blamed(self, key: str = "") -> Iterator[None]:
        """Name the study's file in any `InputError` that a block of code raises.

        Parameters
        ----------
        key
            The key to name after the file, such as "data.train".

        Yields
        ------
        None
            This is a context manager.
        """
        try:
            yield
        except InputError as error:
            raise InputError(": ".join(filter(None, [self._source, key, str(error)]))) from None


def parse_study(
    tables: dict[str, Any], path: Path | None = None, *, source: str = "The study"
) -> Study:
    """Make a study from a dictionary.

    Parameters
    ----------
    tables
        The tables of a study file, such as "data" and "agent", by name.
    path
        The file that they came from, to which their paths are relative. The default for paths is
        the working folder.
    source
        What error messages call the study if there is no `path`.

    Returns
    -------
    Study
        The checked study.
    """
    source = str(path or source)
    try:
        study = Study.model_validate(tables, context=path and path.parent)
    except ValidationError as error:
        raise invalid_settings(source, error) from None
    study._source = source
    return study
