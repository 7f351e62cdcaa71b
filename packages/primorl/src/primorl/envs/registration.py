"""The environments as `gymnasium.make` and `gymnasium.make_vec` build them."""

from typing import Any

from primorl.envs.catalogue import market_rules
from qtcore.clock import Day
from qtcore.data.indicators import Indicators
from qtcore.data.panel import refuse_uncovered
from qtcore.envs.gymnasium_envs import TradingEnv, TradingVectorEnv
from qtcore.envs.market import Market
from qtcore.envs.observations import Scaling
from qtcore.envs.rewards import Reward
from qtcore.errors import InputError
from qtcore.reading import read_features, read_prices

Dates = tuple[Day | None, Day | None]


def make_market(
    prices: Any,
    features: Any = None,
    *,
    train: Dates = (None, None),
    period: Dates | None = None,
    tickers: list[str] | None = None,
    adjust: bool = True,
    copies: int = 1,
    reward: str | Reward | None = None,
    indicators: Indicators | None = None,
    **market: Any,
) -> Market:
    """A market from files or DataFrames, and any keys of a study's [market].

    The scaling is fitted on `train`, which is also what is traded unless `period` names another.
    """
    if isinstance(reward, str):
        market["reward"], reward = reward, None
    rules = market_rules(**market)
    if features is not None:
        features = read_features(features, tickers=tickers, exchange=rules.exchange)
    prices = read_prices(prices, tickers=tickers)
    panel = rules.build_panel(
        prices, features, tickers=tickers, adjust=adjust, own_indicators=indicators
    )
    training, traded = panel.between(*train), panel.between(*period or train)
    if period and traded.first < len(training):
        raise InputError(
            "`period` must start after `train` ends, since the scaling is fitted there."
        )
    if features is not None:
        refuse_uncovered(features, training)
        refuse_uncovered(features, traded)
    scaling = Scaling.fit(training) if period else None
    return Market(traded, rules, copies=copies, scaling=scaling, reward=reward)


def make_env(**options: Any) -> TradingEnv:
    return TradingEnv(make_market(**options))


def make_vector_env(num_envs: int, **options: Any) -> TradingVectorEnv:
    return TradingVectorEnv(make_market(copies=num_envs, **options))
