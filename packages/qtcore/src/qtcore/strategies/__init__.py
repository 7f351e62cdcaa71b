"""Strategies that are functions of the past."""

from qtcore.strategies.autoregression import arima
from qtcore.strategies.history import History, Strategy, follow
from qtcore.strategies.rule_based import (
    buy_and_hold,
    equal_weight,
    macd,
    mean_variance,
    momentum,
    moving_average,
    random_trades,
)

__all__ = [
    "History",
    "Strategy",
    "arima",
    "buy_and_hold",
    "equal_weight",
    "follow",
    "macd",
    "mean_variance",
    "momentum",
    "moving_average",
    "random_trades",
]
