"""The one interface of agents, trained baselines and rules."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import Field, field_validator

from qtcore.arrays import Floats
from qtcore.data.panel import Panel
from qtcore.envs.rewards import Reward
from qtcore.envs.rules import Rules
from qtcore.execution.backtesting import Trader
from qtcore.execution.ledger import Ledger
from qtcore.settings import Settings

MAX_SEEDS = 1_000
Seeds = Annotated[list[Annotated[int, Field(ge=0, lt=2**31)]], Field(max_length=MAX_SEEDS)]


@dataclass(frozen=True)
class Training:
    """What a learner learns from.

    Attributes
    ----------
    panel
        The training period, whose rows start at `panel.first`. It holds nothing later.
    rules
        The market's terms, and its environment.
    reward
        A script's own reward, in place of the environment's.
    logs
        A folder for TensorBoard, if logs are wanted.
    on_progress
        To be told the share of the training that is done, if anybody is waiting.
    """

    panel: Panel
    rules: Rules
    reward: Reward | None = None
    logs: Path | None = None
    on_progress: Callable[[float], object] | None = None


class Model(ABC):
    """What a learner has learned.

    Attributes
    ----------
    curve
        `steps`, and the figures to draw over them, if it has any.
    input_shares
        Each input's share of its decisions by the input's name, if it can tell.
    """

    curve: pd.DataFrame | None = None
    input_shares: pd.Series | None = None

    @property
    def news_memory(self) -> int:
        """The bars of news that a decision needs, if they are more than the market's window."""
        return 0

    @abstractmethod
    def trader(self, panel: Panel) -> Trader:
        """A fresh trader for the period of `panel`. `qtcore.follow` makes one of a strategy."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write all that the learner's `load` needs into `folder`, which exists."""


class Learner(Settings, ABC):
    """A way to learn to trade. Its fields are the keys of [agent], and can all be tuned.

    Attributes
    ----------
    algorithm
        Its name in study files.
    seeds
        A count or a list. A learner without chance in it has none.
    trains
        False for a rule, which needs no training period and is not stored in a run.
    memoryless
        True if its traders keep no state. Otherwise a decision first replays the earlier sessions.
    batched
        True if `fit_seeds` is quicker than one seed after another.
    reads_news
        False if it can decide without the features.
    """

    trains: ClassVar[bool] = True
    memoryless: ClassVar[bool] = False
    batched: ClassVar[bool] = False
    reads_news: ClassVar[bool] = True

    algorithm: Any  # a subclass narrows it to its own names
    seeds: Seeds = Field([0, 1, 2, 3, 4], min_length=1)

    @abstractmethod
    def fit(self, training: Training, validation: Panel | None, seed: int) -> Model:
        """Learn from `training`. `validation` is a later period to choose on, if there is one."""

    def fit_seeds(
        self, training: Training, validation: Panel | None, seeds: Sequence[int]
    ) -> list[Model]:
        """A model for each seed. A run asks for them together if the learner is `batched`."""
        return [self.fit(training, validation, seed) for seed in seeds]

    @abstractmethod
    def load(self, folder: Path) -> Model:
        """Open the model that was saved in `folder`."""

    def ensemble(self, models: Sequence[Model], panel: Panel) -> Trader:
        """The trader of several seeds' models together. By default it places their mean order."""
        return mean_trader([model.trader(panel) for model in models])

    @property
    def any_tickers(self) -> bool:
        """Whether its models can trade other tickers than they were trained on."""
        return not self.trains

    @classmethod
    def defaults(cls, env: str, keys: dict[str, Any]) -> dict[str, Any]:
        """The defaults that depend on the environment, or on the `keys` that the user gave."""
        return {}

    def sized_for(self, env: str, tickers: int) -> Self:
        """This learner, with the defaults that suit an account of so many tickers."""
        return self

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_or_list(cls, seeds: Any) -> Any:
        if type(seeds) is int:
            return list(range(min(seeds, MAX_SEEDS + 1)))
        if isinstance(seeds, list) and len(set(map(str, seeds))) < len(seeds):
            raise ValueError("a seed is listed twice")
        return seeds


def mean_trader(traders: Sequence[Trader]) -> Trader:
    def trader(ledger: Ledger) -> Floats:
        return np.mean([own(ledger) for own in traders], axis=0)

    return trader
