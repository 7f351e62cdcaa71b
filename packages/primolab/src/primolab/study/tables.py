"""The tables of a study file, each checked on its own."""

import re
from datetime import date
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    PositiveInt,
    Tag,
    ValidationInfo,
    field_validator,
    model_validator,
)

from primorl.registry import LEARNERS, MOVING_AVERAGE
from qtcore.data.sources import Names, Sources, distinct
from qtcore.errors import unknown_name
from qtcore.settings import Settings

BACKSLASHES = "a path with backslashes needs 'single quotes'"
YEARS = range(1900, 2200)
MAX_TRIALS = 10_000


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


def is_learner(name: str) -> bool:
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
            if not is_learner(name):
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
