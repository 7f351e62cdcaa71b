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
    """The keys of a study's [market]: the trading terms, the timing and an environment.

    An environment is a subclass that picks an agent's indicators, actions and reward.
    `primorl.market_rules` makes one by name.

    Attributes
    ----------
    exchange
        The name of the exchange's calendar, as for `Clock`.
    fill
        Whether orders fill at the "next-open" or at the "close" that the decision has seen.
    interval
        Merge the prices into longer bars, such as "15min", "1d" or "1w".
    clock
        The clock of this exchange and this kind of fill.
    paper
        The keys that `preset = "paper"` sets in this environment.
    single_ticker
        Whether an account of this environment trades only one ticker.
    default_algorithm
        The algorithm of a study that names none.
    env
        The environment's name.
    preset
        "paper" starts from the terms of the environment's paper. Other keys override it.
    per_ticker
        Whether each ticker gets an account and an agent of its own.
    window
        The number of bars in an observation.
    episode_length
        The number of bars in a training episode. The default is the whole period.
    action_rule
        Turns an agent's actions into orders.
    """

    paper: ClassVar[dict[str, Any]] = {}
    single_ticker: ClassVar[bool] = False
    default_algorithm: ClassVar[str] = "ppo"

    env: str = "ledger"
    preset: Literal["paper"] | None = None
    per_ticker: bool = False
    window: int = Field(1, ge=1, le=1_000)
    episode_length: int | None = Field(None, ge=2)

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        wants_paper = isinstance(given, dict) and given.get("preset") == "paper"
        return PAPERS_TERMS | cls.paper | given if wants_paper else given

    def indicators(self, candles: Candles) -> dict[str, Floats]:
        """Compute the environment's technical indicators for one ticker.

        Parameters
        ----------
        candles
            The ticker's bars, shaped (T,).

        Returns
        -------
        dict
            An array (T,) for each indicator's name, which is NaN during its warm-up.
        """
        return primo_indicators(candles)

    @property
    def action_rule(self) -> ActionRule:
        raise NotImplementedError

    def make_reward(self, ledger: Ledger, volatility: float) -> Reward:
        """Make the environment's reward function for a batch of accounts.

        Parameters
        ----------
        ledger
            The accounts that are to be rewarded.
        volatility
            The standard deviation of the market's return over one bar, which scales the reward.

        Returns
        -------
        callable
            A function from a `Step` to one reward for each account. It may keep state.
        """
        return plain_return

    def lay_out(
        self, tables: Tables, own_indicators: Indicators | None = None, through: Day | None = None
    ) -> Panel:
        """Align a study's loaded files on this market's clock.

        Scripts that hold DataFrames use `build_panel` instead.

        Parameters
        ----------
        tables
            The prices, features, universe and context, as the loader reads them.
        own_indicators
            A function that computes more indicators.
        through
            Add sessions after the last price up to this day.

        Returns
        -------
        Panel
            The whole history, with every column that this market needs.
        """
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
        """Align tables on this market's clock, and compute its indicators.

        Parameters
        ----------
        prices, features, universe, context
            Tables as `read_prices`, `read_features`, `read_universe` and `read_context` return
            them.
        tickers
            The columns of the panel. The default is every ticker in the prices, sorted.
        adjust
            Whether to adjust prices and volume in the way that `adj_close` is adjusted.
        own_indicators
            A function from one ticker's `Candles` to more named columns. It is refused if it is
            seen to look ahead.

        Returns
        -------
        Panel
            The whole history. Its `between` gives a period.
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
