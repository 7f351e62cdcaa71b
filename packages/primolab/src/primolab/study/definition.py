"""A study: the file that says what to train, on what, and what to compare it with."""

import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    PositiveInt,
    SerializeAsAny,
    Tag,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from primolab.study.acceptance import AuditSettings
from primolab.study.migrations import migrate
from primorl.envs.catalogue import market_rules
from primorl.learner import Learner
from primorl.registry import LEARNERS, MOVING_AVERAGE, agent_settings
from qtcore.data.sources import Kind, Names, Sources, distinct
from qtcore.envs.rules import Rules
from qtcore.errors import InputError, invalid_settings, unknown_name
from qtcore.settings import Settings

BACKSLASHES = "a path with backslashes needs 'single quotes'"
THOUSANDS_OR_DECIMALS = re.compile(r"^\s*cash\s*=\s*([1-9]\d{0,2}\.\d{3})\b", re.MULTILINE)
YEARS = range(1900, 2200)
MAX_TRIALS = 10_000
# An account whose net exposure must stay this close to zero is market-neutral.
NEUTRAL_NET = 0.25


def _beside_study(path: Path, info: ValidationInfo) -> Path:
    if not str(path).isprintable():
        raise ValueError(BACKSLASHES)
    return ((info.context or Path()) / path.expanduser()).resolve()


def _day(given: Any) -> date:
    try:
        day = date.fromisoformat(str(given).removesuffix(" 00:00:00"))
    except ValueError:
        raise ValueError(f"write the day {given} in the form 2024-07-31") from None
    if day.year not in YEARS:
        raise ValueError(f"the year of {day} must lie from {YEARS[0]} to {YEARS[-1]}")
    return day


Day = Annotated[date, BeforeValidator(_day)]
StudyPath = Annotated[Path, AfterValidator(_beside_study)]
StudyPaths = Annotated[
    Annotated[StudyPath, Tag("path")]
    | Annotated[list[StudyPath], Field(min_length=1), Tag("list")],
    Discriminator(lambda given: "list" if isinstance(given, list | tuple) else "path"),
]
RiskFree = Annotated[
    Annotated[float, Field(gt=-1, lt=1), Tag("rate")] | Annotated[StudyPath, Tag("file")],
    Discriminator(
        lambda given: (
            "file"
            if isinstance(given, Path)
            or (re.search(r"[^\d\s.,%-]", str(given)) and isinstance(given, str))
            else "rate"
        )
    ),
]
Ablation = Literal["no-news", "shuffled-news", "ohlcv-only"]


class Period(NamedTuple):
    """Both ends are included."""

    start: Day
    end: Day


class Data(Sources):
    prices: StudyPath
    features: StudyPaths | None = None
    universe: StudyPath | None = None
    context: StudyPaths | None = None
    train: Period | None = None
    validation: Period | None = None
    test: Period

    @field_validator("train", "validation", "test", mode="before")
    @classmethod
    def _two_days(cls, period: Any) -> Any:
        if period is not None and not (isinstance(period, list | tuple) and len(period) == 2):
            raise ValueError("write the first and the last day, as in [2024-08-01, 2025-02-27]")
        return period

    @property
    def periods(self) -> dict[str, Period]:
        named = {"train": self.train, "validation": self.validation, "test": self.test}
        return {name: period for name, period in named.items() if period}

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        for name, period in self.periods.items():
            if period.start > period.end:
                raise ValueError(f"{name} starts on {period.start}, after its end on {period.end}")
        for (earlier, first), (later, second) in pairwise(self.periods.items()):
            if first.end >= second.start:
                raise ValueError(
                    f"{earlier} must end before {later} starts, but runs to {first.end}, "
                    f"and {later} from {second.start}"
                )
        return self


def _is_learner(name: str) -> bool:
    return name in LEARNERS.items or bool(MOVING_AVERAGE.fullmatch(name))


class Compare(Settings):
    baselines: Names = Field(default=["buy-and-hold", "equal-weight", "momentum", "ma-20", "macd"])
    index: str | None = Field(default=None, min_length=1)  # a ticker in the prices, bought and held
    benchmark: str | None = Field(default=None, min_length=1)  # the verdict's opponent
    factors: StudyPaths | None = None  # daily returns to regress on
    risk_free: RiskFree = 0.0  # a year as a fraction, or a file of rates
    ablations: list[Ablation] | None = None  # by default both, if there are features
    # The validation Sharpe ratio of every setting that was tried. `primo tune` writes it.
    tuning_sharpes: list[float] = Field(default=[])
    finrl_steps: PositiveInt | None = None  # of the finrl-* baselines; by default the paper's

    @field_validator("baselines")
    @classmethod
    def _known_baselines(cls, names: list[str]) -> list[str]:
        names = distinct([name.strip().lower() for name in names])
        for name in names:
            if not _is_learner(name):
                raise unknown_name("baseline", name, [*LEARNERS.items, "ma-N (N from 2)"])
        return names

    @field_validator("index")
    @classmethod
    def _as_ticker(cls, index: str | None) -> str | None:
        return index and index.strip().upper()

    @property
    def factor_files(self) -> list[Path]:
        return [self.factors] if isinstance(self.factors, Path) else self.factors or []


class WalkForward(Settings):
    every: PositiveInt  # bars between retrainings
    window: Literal["growing", "rolling"] = "growing"


class Span(Settings):
    """The values from `low` to `high`, whole if the setting is."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _rising(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be under high, and above 0 on a log scale")
        return self


Options = Annotated[
    Annotated[list[Any], Field(min_length=1), Tag("list")] | Annotated[Span, Tag("span")],
    Discriminator(lambda given: "span" if isinstance(given, dict | Span) else "list"),
]


class Tune(Settings):
    method: Literal["grid", "tpe"] = "grid"
    trials: int = Field(20, ge=1, le=MAX_TRIALS)  # of TPE; a grid tries every combination
    space: dict[str, Options] = Field(min_length=1)

    @field_validator("space")
    @classmethod
    def _settings_only(cls, space: dict[str, Any]) -> dict[str, Any]:
        if fixed := space.keys() & {"seeds", "algorithm", "preset"}:
            raise ValueError(f"{', '.join(sorted(fixed))} cannot be tuned")
        return space

    @model_validator(mode="after")
    def _countable(self) -> Self:
        if self.method != "grid":
            return self
        size = 1
        for name, options in self.space.items():
            if isinstance(options, Span):
                raise ValueError(f'a grid needs a list of values for {name}, or method = "tpe"')
            size *= len(options)
        if size > MAX_TRIALS:
            raise ValueError(f'a grid has at most {MAX_TRIALS:,} points; use method = "tpe"')
        return self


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
        if asked and _is_learner(benchmark) and benchmark.upper() != self.compare.index:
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


def load_study(source: Study | str | Path) -> Study:
    """Read a study.

    Parameters
    ----------
    source
        A TOML file, whose paths are relative to it, or a run's run.json. A study is returned as it
        is.

    Returns
    -------
    Study
        The checked study. Its data files are not read yet.
    """
    if isinstance(source, Study):
        return source
    path = Path(source)
    try:
        text = path.read_text(encoding="utf-8-sig")
        tables = (
            migrate(json.loads(text))["study"] if path.suffix == ".json" else tomllib.loads(text)
        )
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        hint = f" Text needs quotes, a day is written 2024-07-31, and {BACKSLASHES}."
        raise InputError(f"{path} is not a study in TOML and UTF-8: {error}.{hint}") from None
    if found := THOUSANDS_OR_DECIMALS.search(text):
        raise InputError(
            f"{path}: market.cash: the point in {found[1]} may mark thousands or decimals. "
            "Write it like 25_000 or 25.5."
        )
    return parse_study(tables, path)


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
