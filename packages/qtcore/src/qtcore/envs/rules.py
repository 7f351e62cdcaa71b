"""The rules of a market: the settings under [market] in a study."""

from typing import Annotated, Any, ClassVar, Literal

import gymnasium
import pandas as pd
from pydantic import (
    Field,
    field_validator,
    model_validator,
)

from qtcore.arrays import Flags, Floats
from qtcore.clock import Clock, Day, Fill
from qtcore.data.bars import INTERVAL, Candles
from qtcore.data.indicators import Indicators, primo_indicators, with_own
from qtcore.data.panel import Panel, build_panel
from qtcore.envs.rewards import Reward, plain_return
from qtcore.execution.ledger import Ledger
from qtcore.settings import Settings

BasisPoints = Annotated[float, Field(ge=0, lt=10_000)]


class Rules(Settings):
    """The terms that every strategy trades on.

    An environment is a subclass that says what an agent sees, what its actions mean and what it
    is paid for.
    """

    paper: ClassVar[dict[str, Any]] = {}
    action_names: ClassVar[tuple[str, ...]] = ()  # if actions are discrete
    single_ticker: ClassVar[bool] = False
    default_algorithm: ClassVar[str] = "ppo"

    env: str = "ledger"
    preset: Literal["paper"] | None = None
    exchange: str = "XNYS"
    fill: Fill = "next-open"
    interval: str | None = None  # merge the prices into longer bars
    cash: float = Field(100_000, gt=0, le=1e13)
    cost_bps: BasisPoints = 5
    cost_per_order: float = Field(0, ge=0)
    slippage_bps: BasisPoints = 0
    shorts: bool = False
    borrow_bps: float = Field(50, ge=0)  # a year, on the value of what is short
    max_exposure: float = Field(1, gt=0)  # longs plus shorts, over the account's value
    per_ticker: bool = False
    window: int = Field(1, ge=1, le=1_000)  # bars in an observation
    episode_length: int | None = Field(None, ge=2)  # in training; by default the whole period

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        wants_paper = isinstance(given, dict) and given.get("preset") == "paper"
        return cls.paper | given if wants_paper else given

    @field_validator("exchange")
    @classmethod
    def _known_exchange(cls, exchange: str) -> str:
        return Clock(exchange).exchange

    @field_validator("interval")
    @classmethod
    def _known_interval(cls, interval: str | None) -> str | None:
        if interval is not None and not INTERVAL.fullmatch(interval):
            raise ValueError('give "1d", "1w", or minutes or hours such as "15min" and "2h"')
        return interval

    @property
    def clock(self) -> Clock:
        return Clock(self.exchange, self.fill)

    def build_panel(
        self,
        prices: pd.DataFrame,
        features: pd.DataFrame | None = None,
        *,
        tickers: list[str] | None = None,
        adjust: bool = True,
        own_indicators: Indicators | None = None,
        through: Day | None = None,
        clock: Clock | None = None,
    ) -> Panel:
        """The panel of all history, on this market's clock and with its indicators."""
        return build_panel(
            prices,
            features,
            tickers=tickers,
            clock=clock or self.clock,
            indicators=with_own(self.indicators, own_indicators),
            interval=self.interval,
            adjust=adjust,
            through=through,
        )

    def indicators(self, candles: Candles) -> dict[str, Floats]:
        return primo_indicators(candles)

    def action_space(self, tickers: int) -> gymnasium.Space[Any]:
        raise NotImplementedError

    def orders(self, actions: Any, ledger: Ledger, ready: Flags) -> Floats:
        """Orders (B, N) for a batch of actions. `ready` (T, N) says what an agent may trade."""
        raise NotImplementedError

    def make_reward(self, ledger: Ledger, volatility: float) -> Reward:
        """A fresh reward for `ledger`'s accounts. `volatility` is the market's, for one bar."""
        return plain_return
