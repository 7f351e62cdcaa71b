"""The table [market] of a study: the broker's terms, the timing, and an environment."""

from typing import Any, ClassVar, Literal

import pandas as pd
from pydantic import Field, model_validator

from qtcore.arrays import Floats
from qtcore.clock import Day
from qtcore.data.bars import Candles
from qtcore.data.indicators import Indicators, primo_indicators, with_own
from qtcore.data.loading import Tables
from qtcore.data.panel import Panel
from qtcore.data.sources import Sources
from qtcore.data.timing import Timing
from qtcore.envs.actions import ActionRule
from qtcore.envs.rewards import Reward, plain_return
from qtcore.execution.ledger import Ledger
from qtcore.execution.overlay import TURBULENCE, with_turbulence
from qtcore.execution.terms import PAPERS_TERMS, Terms


class Rules(Timing, Terms):
    """A market's keys in one flat table. The ledger reads its `Terms`, the loader its `Timing`.

    An environment is a subclass that picks an agent's indicators, action rule and reward.
    """

    paper: ClassVar[dict[str, Any]] = {}
    single_ticker: ClassVar[bool] = False
    default_algorithm: ClassVar[str] = "ppo"

    env: str = "ledger"
    preset: Literal["paper"] | None = None
    per_ticker: bool = False
    window: int = Field(1, ge=1, le=1_000)  # bars in an observation
    episode_length: int | None = Field(None, ge=2)  # in training; by default the whole period

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        wants_paper = isinstance(given, dict) and given.get("preset") == "paper"
        return PAPERS_TERMS | cls.paper | given if wants_paper else given

    def indicators(self, candles: Candles) -> dict[str, Floats]:
        return primo_indicators(candles)

    @property
    def action_rule(self) -> ActionRule:
        raise NotImplementedError

    def make_reward(self, ledger: Ledger, volatility: float) -> Reward:
        """A fresh reward for `ledger`'s accounts. `volatility` is the market's, for one bar."""
        return plain_return

    def lay_out(
        self, tables: Tables, own_indicators: Indicators | None = None, through: Day | None = None
    ) -> Panel:
        """The panel of `tables`, with all the columns that this market needs."""
        panel = tables.lay_out(self, with_own(self.indicators, own_indicators), through)
        needed = self.risk_off and self.risk_off.column.lower() == TURBULENCE
        return with_turbulence(panel) if needed and TURBULENCE not in panel.context_names else panel

    def build_panel(
        self,
        prices: pd.DataFrame,
        features: pd.DataFrame | None = None,
        *,
        universe: pd.DataFrame | None = None,
        context: pd.DataFrame | None = None,
        tickers: list[str] | None = None,
        adjust: bool = True,
        own_indicators: Indicators | None = None,
    ) -> Panel:
        """Lay tables on this market's clock, with its indicators.

        Parameters
        ----------
        prices, features, universe, context
            As `read_prices`, `read_features`, `read_universe` and `read_context` give them.
        tickers
            By default, all in the prices.
        adjust
            Whether to adjust prices and volume as `adj_close` is adjusted.
        own_indicators
            More columns for an agent to see.

        Returns
        -------
        The panel of all history, whose `between` gives a period.
        """
        tables = Tables(
            Sources(prices=prices, adjust=adjust),
            tickers or sorted(prices["ticker"].unique()),
            prices,
            feeds=[] if features is None else [features],
            universe=universe,
            context=[] if context is None else [context],
        )
        return self.lay_out(tables, own_indicators)
