"""Rules as learners. They learn nothing beforehand, and read the past as they trade."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from pydantic import Field

from primorl.learner import Learner, Model, Seeds, Training
from qtcore import strategies
from qtcore.data.panel import Panel
from qtcore.execution.backtesting import Trader
from qtcore.pickling import fresh_copy
from qtcore.strategies import Strategy, follow

QTMRL_SEEDS = [42, 43, 44, 45, 46]


class Rule(Learner):
    """A learner that is a strategy, made afresh for each account and seed."""

    trains: ClassVar = False
    reads_news: ClassVar = False
    seeds: Seeds = Field(default=[])

    @abstractmethod
    def strategy(self, tickers: list[str], seed: int) -> Strategy: ...

    def fit(self, training: Training, validation: Panel | None, seed: int) -> Model:
        return _Follower(self, seed)

    def load(self, folder: Path) -> Model:
        return _Follower(self, int((folder / "seed.txt").read_text()))


@dataclass(frozen=True)
class _Follower(Model):
    rule: Rule
    seed: int

    def trader(self, panel: Panel) -> Trader:
        return follow(self.rule.strategy(panel.tickers, self.seed))

    def save(self, folder: Path) -> None:
        (folder / "seed.txt").write_text(str(self.seed))


class OwnStrategy(Rule):
    """A script's strategy. It may keep state, which must not pass from one account to the next."""

    reads_news: ClassVar = True

    own: Strategy

    def strategy(self, tickers: list[str], seed: int) -> Strategy:
        return fresh_copy(self.own)


class BuyAndHold(Rule):
    def strategy(self, tickers: list[str], seed: int) -> Strategy:
        return strategies.buy_and_hold()


class Cash(Rule):
    memoryless: ClassVar = True

    def strategy(self, tickers: list[str], seed: int) -> Strategy:
        return lambda history: {}


class EqualWeight(Rule):
    def strategy(self, tickers: list[str], seed: int) -> Strategy:
        return strategies.equal_weight()


class Momentum(Rule):
    def strategy(self, tickers: list[str], seed: int) -> Strategy:
        return strategies.momentum()


class MovingAverage(Rule):
    bars: int = Field(20, ge=2)

    def strategy(self, tickers: list[str], seed: int) -> Strategy:
        return strategies.moving_average(self.bars)


class MACD(Rule):
    def strategy(self, tickers: list[str], seed: int) -> Strategy:
        return strategies.macd()


class MeanVariance(Rule):
    def strategy(self, tickers: list[str], seed: int) -> Strategy:
        return strategies.mean_variance()


class Arima(Rule):
    def strategy(self, tickers: list[str], seed: int) -> Strategy:
        return strategies.arima()


class RandomTrades(Rule):
    seeds: Seeds = Field(QTMRL_SEEDS, min_length=1)

    def strategy(self, tickers: list[str], seed: int) -> Strategy:
        # Without the tickers in the seed, every account would trade on the same days.
        return strategies.random_trades([seed, *",".join(tickers).encode()])
