"""The environments as `gymnasium.make` and `gymnasium.make_vec` build them."""

from typing import Any

from pydantic import ValidationError

from primorl.envs.catalogue import market_rules
from qtcore.clock import Day
from qtcore.data.indicators import Indicators
from qtcore.data.loading import read_tables
from qtcore.data.sources import Sources
from qtcore.envs.gymnasium_envs import TradingEnv, TradingVectorEnv
from qtcore.envs.market import Market
from qtcore.envs.observations import Scaling
from qtcore.envs.rewards import Reward
from qtcore.errors import InputError, invalid_settings

Dates = tuple[Day | None, Day | None]


def make_market(
    prices: Any,
    features: Any = None,
    *,
    train: Dates = (None, None),
    period: Dates | None = None,
    copies: int = 1,
    reward: str | Reward | None = None,
    indicators: Indicators | None = None,
    **keys: Any,
) -> Market:
    """Make a batch of episodes from files or DataFrames, for any reinforcement-learning library.

    Parameters
    ----------
    prices, features
        Files, folders or DataFrames, as under [data] in a study.
    train
        The first and the last day of the training period, on which the inputs are standardised. The
        default is the whole history.
    period
        The first and the last day of a later period to trade. The default is to trade `train`.
    copies
        The number of accounts that trade side by side.
    reward
        A reward's name, or a function from a `qtcore.Step` to one reward for each account.
    indicators
        A function from one ticker's `qtcore.Candles` to more named columns.
    **keys
        Any other key of a study's [data] or [market], and `risk_free`.

    Returns
    -------
    Market
        The market, for `qtcore.TradingEnv`, `qtcore.TradingVectorEnv` or `MarketVecEnv`.

    Examples
    --------
    >>> env = qtcore.TradingEnv(primorl.make_market("prices/", "features.parquet"))
    >>> observation, info = env.reset(seed=0)
    """
    if isinstance(reward, str):
        keys["reward"], reward = reward, None
    risk_free = keys.pop("risk_free", None)
    risk_free = 0.0 if risk_free is None else risk_free
    if isinstance(risk_free, int | float) and not -1 < risk_free < 1:
        raise InputError(f"risk_free is a fraction, such as 0.05 for 5%, and not {risk_free}.")
    data = {name: keys.pop(name) for name in Sources.model_fields if name in keys}
    try:
        sources, rules = Sources(prices=prices, features=features, **data), market_rules(**keys)
    except ValidationError as error:
        raise invalid_settings("The market", error) from None
    tables = read_tables(sources, rules.exchange, risk_free)
    panel = rules.lay_out(tables, indicators)
    training, traded = panel.between(*train), panel.between(*period or train)
    if period and traded.first < len(training):
        raise InputError(
            "`period` must start after `train` ends, since the scaling is fitted there."
        )
    for used in (training, traded) if period else (training,):
        tables.refuse_unusable(used, rules.window)
    scaling = Scaling.fit(training) if period else None
    return Market(traded, rules, copies=copies, scaling=scaling, reward=reward)


def make_env(**options: Any) -> TradingEnv:
    return TradingEnv(make_market(**options))


def make_vector_env(num_envs: int, **options: Any) -> TradingVectorEnv:
    return TradingVectorEnv(make_market(copies=num_envs, **options))
