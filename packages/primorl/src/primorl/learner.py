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
        The market's trading terms and its environment.
    reward
        A script's own reward in place of the environment's, or None.
    logs
        A folder for TensorBoard's logs, or None.
    on_progress
        A function to call with the share of the training that is done, or None.
    """

    panel: Panel
    rules: Rules
    reward: Reward | None = None
    logs: Path | None = None
    on_progress: Callable[[float], object] | None = None


class Model(ABC):
    """What a learner has learned. A subclass implements `trader` and `save`.

    Attributes
    ----------
    curve
        The learning curve, if there is one: a column `steps`, and the figures to draw over it.
    input_shares
        Each input's share of the model's decisions, by the input's name, if the model can tell.
    """

    curve: pd.DataFrame | None = None
    input_shares: pd.Series | None = None

    @property
    def news_memory(self) -> int:
        """The bars of news that a decision needs, if they are more than the market's window."""
        return 0

    @abstractmethod
    def trader(self, panel: Panel) -> Trader:
        """Make a fresh trader for a back-test or a decision.

        Parameters
        ----------
        panel
            The period to trade. It holds the whole period, so build the trader with
            `qtcore.follow`, which shows a strategy only the past.

        Returns
        -------
        callable
            A trader for `qtcore.backtest`.
        """

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write everything that is needed to load the model again.

        Parameters
        ----------
        folder
            The folder to write to. In a run it exists already.
        """


class Learner(Settings, ABC):
    """A method of learning to trade. A subclass implements `fit` and `load`.

    Its fields are the keys of a study's [agent], and can be tuned.

    Attributes
    ----------
    algorithm
        Its name in study files.
    seeds
        A number of seeds, or a list of them. A deterministic learner has none.
    trains
        False for a rule, which needs no training period and is not stored in a run.
    memoryless
        True if its traders keep no state. Otherwise a decision first replays the earlier sessions.
    batched
        True if `fit_seeds` is faster than training one seed after another.
    reads_news
        False if it can decide without the features.
    """

    trains: ClassVar[bool] = True
    memoryless: ClassVar[bool] = False
    batched: ClassVar[bool] = False
    reads_news: ClassVar[bool] = True

    algorithm: Any
    seeds: Seeds = Field([0, 1, 2, 3, 4], min_length=1)

    @abstractmethod
    def fit(self, training: Training, validation: Panel | None, seed: int) -> Model:
        """Train one model.

        Parameters
        ----------
        training
            The training period and the market's rules.
        validation
            A later period on which to choose among models, or None.
        seed
            The same seed must give the same model.

        Returns
        -------
        Model
            The trained model.
        """

    def check(self, panel: Panel) -> None:
        """Raise an `InputError` if `fit` could not train. A run asks before it trains anything.

        Parameters
        ----------
        panel
            The training period.
        """

    def fit_seeds(
        self, training: Training, validation: Panel | None, seeds: Sequence[int]
    ) -> list[Model]:
        """Train a model for each seed. A run calls this in place of `fit` if `batched` is true.

        Parameters
        ----------
        training, validation
            As for `fit`.
        seeds
            The seeds.

        Returns
        -------
        list of Model
            The models, in the order of the seeds.
        """
        return [self.fit(training, validation, seed) for seed in seeds]

    @abstractmethod
    def load(self, folder: Path) -> Model:
        """Open a saved model.

        Parameters
        ----------
        folder
            The folder that the model's `save` wrote to.

        Returns
        -------
        Model
            A model that trades as the saved one did.
        """

    def ensemble(self, models: Sequence[Model], panel: Panel) -> Trader:
        """Combine the models of several seeds into one trader.

        Parameters
        ----------
        models
            The models.
        panel
            The period to trade.

        Returns
        -------
        callable
            A trader. By default it places the mean of the models' orders.
        """
        return mean_trader([model.trader(panel) for model in models])

    @property
    def any_tickers(self) -> bool:
        """Whether its models can trade other tickers than they were trained on."""
        return not self.trains

    @classmethod
    def defaults(cls, env: str, keys: dict[str, Any]) -> dict[str, Any]:
        """Give the default settings that depend on the environment or on other settings.

        Parameters
        ----------
        env
            The environment's name.
        keys
            The settings that the user gave.

        Returns
        -------
        dict
            Settings that the user's own override.
        """
        return {}

    def sized_for(self, env: str, tickers: int) -> Self:
        """Adapt the default settings to the size of an account.

        Parameters
        ----------
        env
            The environment's name.
        tickers
            The number of tickers that the account trades.

        Returns
        -------
        Learner
            The adapted learner, which by default is this one.
        """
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
