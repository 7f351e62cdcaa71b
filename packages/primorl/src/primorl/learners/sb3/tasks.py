"""The two ways to train an agent: credit for each ticker's view, or for the account's trades."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from math import ceil, sqrt
from typing import ClassVar

import numpy as np
import pandas as pd
from stable_baselines3.common.base_class import BaseAlgorithm

from primorl.edges.inputs import Input
from primorl.learner import Training
from primorl.learners.sb3.agent import Agent
from primorl.learners.sb3.algorithms import make_algorithm
from primorl.learners.sb3.settings import AgentSettings
from primorl.learners.sb3.ticker_env import Decisions, TickerVecEnv
from primorl.learners.sb3.vec_env import MarketVecEnv
from primorl.portfolio.pacing import tune_pace
from primorl.portfolio.plan import SAMPLE, Plan, input_shares
from primorl.portfolio.restraint import Periods, beyond, objection
from primorl.portfolio.sample import Sample
from qtcore.arrays import Floats
from qtcore.data.panel import Panel
from qtcore.envs.market import Market
from qtcore.envs.observations import ACCOUNT_FIELDS, Observer, Scaling
from qtcore.envs.rules import Rules
from qtcore.execution.backtesting import Trader, backtest
from qtcore.execution.ledger import Ledger

# The settings that count samples, and so grow when a step shows several tickers.
COUNTS = {"copies", "steps", "batch_size", "buffer_size", "learning_starts"}


def credits_tickers(training: Training, settings: AgentSettings) -> bool:
    """Other actions, rewards and networks are about the whole account, and cannot be split."""
    rules = training.rules.model_dump()
    usual = {"env": "primorl", "action": "weights", "reward": "differential-sharpe", "window": 1}
    plain = settings.shared and not settings.channels and training.reward is None
    return settings.credit == "ticker" and plain and usual.items() <= rules.items()


@dataclass(frozen=True)
class Task(ABC):
    """What one agent is trained on, and what is made of its policy."""

    checkpoints: ClassVar[int]

    training: Training
    settings: AgentSettings
    periods: Periods

    @property
    def width(self) -> int:
        """The algorithm's steps in one step of the settings."""
        return 1

    @abstractmethod
    def algorithm(self, seed: int) -> BaseAlgorithm: ...

    @abstractmethod
    def agent(self, untried: Agent) -> Agent:
        """The agent, ready to trade with its policy as it is now."""

    @abstractmethod
    def checked(self, agent: Agent) -> Agent:
        """The agent with its inputs' shares, and restrained if it does not beat the benchmark."""


@dataclass(frozen=True)
class TickerTask(Task):
    checkpoints: ClassVar = 10

    inputs: list[Input]

    @property
    def width(self) -> int:
        """An edge that is spread over more tickers is weaker in each, and takes more samples."""
        return ceil(sqrt(self.periods.early.traded.sum(axis=1).max()))

    def algorithm(self, seed: int) -> BaseAlgorithm:
        counts = self.settings.model_dump(include=COUNTS)
        wide = self.settings.model_copy(update={key: n * self.width for key, n in counts.items()})
        env = TickerVecEnv(self.periods.early, self.inputs, wide.copies)
        return make_algorithm(wide, env, seed, tickers=1, window=1)

    def agent(self, untried: Agent) -> Agent:
        reader, plan = self.periods.early, Plan(mandate=self.periods.mandate, inputs=self.inputs)
        views = untried.view(reader.read(self.inputs))
        slope = Decisions.of(reader, self.inputs).slope(views[..., 0].T[reader.traded.T])
        expected = (max(slope, 0) * views[..., 0] * reader.risk.volatility)[reader.panel.first :]
        pace = tune_pace(Sample.of(views, reader, self.training.rules), expected)
        return replace(untried, plan=plan.at(pace))

    def checked(self, agent: Agent) -> Agent:
        assert agent.plan
        plan = self.periods.checked(agent.plan, agent.view)
        shares = plan.input_shares(self.periods.whole, agent.view)
        return replace(agent, plan=plan, input_shares=shares)


@dataclass(frozen=True)
class AccountTask(Task):
    checkpoints: ClassVar = 20

    def algorithm(self, seed: int) -> BaseAlgorithm:
        panel, rules = self.periods.early.panel, self.training.rules
        market = Market(panel, rules, copies=self.settings.copies, reward=self.training.reward)
        return make_algorithm(
            self.settings, MarketVecEnv(market), seed, len(panel.tickers), rules.window
        )

    def agent(self, untried: Agent) -> Agent:
        return replace(untried, scaling=Scaling.fit(self.periods.early.panel), plan=None)

    def checked(self, agent: Agent) -> Agent:
        periods, rules = self.periods, self.training.rules
        if periods.restraint:
            models = agent, periods.benchmark_plan()
            gains = [
                beyond(*(_excess_returns(panel, rules, one.trader(panel)) for one in models))
                for panel in (periods.whole.panel, periods.later.panel)
            ]
            if reason := objection(*gains):
                plan = periods.benchmark_plan(reason)
                return replace(agent, plan=plan, input_shares=plan.input_shares(periods.whole, abs))
        return replace(agent, input_shares=self._input_shares(agent))

    def _input_shares(self, agent: Agent) -> pd.Series:
        """Measured on some of the training period's observations, of an account in cash."""
        window, tickers = agent.rules.window, len(agent.tickers)
        features = Observer(self.periods.early.panel, agent.scaling, window).features
        windows = np.lib.stride_tricks.sliding_window_view(features, window, axis=0)
        seen = windows[:: ceil(len(windows) * tickers * window / SAMPLE)].swapaxes(2, 3)
        cash = np.zeros((len(seen), tickers, ACCOUNT_FIELDS), np.float32)
        cash[:, :, -1] = 1

        def decide(seen: Floats) -> Floats:
            blocks = np.concatenate([seen.reshape(len(seen), tickers, -1), cash], axis=2)
            return agent.act(blocks.reshape(len(seen), -1)).astype(float)

        scaling = agent.scaling
        return input_shares(decide, seen, scaling.indicators + scaling.news + scaling.context)


def _excess_returns(panel: Panel, rules: Rules, trader: Trader) -> Floats:
    return backtest(panel, rules, trader).returns - Ledger(panel, rules).quotes.interest
