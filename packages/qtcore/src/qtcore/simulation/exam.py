"""The exam: simulated markets whose edges are as weak, sparse and slow as real ones.

They have fat tails, unequal and changing volatilities, a market factor with a premium, and news
on one ticker-day in four. The oracle knows the expected returns, and trades part of the way
toward them each day.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from qtcore.arrays import Flags, Floats, Integers
from qtcore.clock import SESSIONS_PER_YEAR
from qtcore.scales import SCALES
from qtcore.simulation.planted import OVERNIGHT_SHARE
from qtcore.simulation.tables import Simulation, feature_table, price_table, ticker_names

NEWS_SHARE = 0.25
DEGREES_OF_FREEDOM = 4
MARKET_VOLATILITY, MARKET_PREMIUM = 0.01, 3e-4  # a day
OWN_VOLATILITIES = (0.01, 0.025)
BETAS = (0.7, 1.3)
DOLLAR_VOLUME = 1e10  # so ample that no account's trades move a price
ORACLE_RATES = (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 0.7, 1.0)


class Causes(NamedTuple):
    """What an edge can depend on, each (T, N) or (T, 1) and known before its session."""

    scores: dict[str, Integers]  # 0 without news
    last_move: Floats  # the ticker's own shock of the session before, in standard deviations
    stress: Floats  # a slow series of the whole market, in standard deviations


class Design(NamedTuple):
    """One market of the exam. `sharpe` is the oracle's expected Sharpe ratio after costs."""

    signal: Callable[[Causes, Integers], Floats | Integers]  # of the causes and the chosen score
    tickers: int = 40
    sharpe: float = 1.5
    cost_bps: float = 3
    shorts: bool = True
    has_context: bool = False
    has_universe: bool = False
    reaction: float = 0  # each point of the score moves the open by so many daily volatilities


def fading(values: Floats | Integers, half_life: float) -> Floats:
    """Each row plus what is left of the earlier ones, which halve in `half_life` rows."""
    return lfilter([1], [1, -(0.5 ** (1 / half_life))], values, axis=0)


def _all_signed(scores: dict[str, Integers]) -> Floats:
    return np.sum([scores[name] / high for name, (low, high) in SCALES.items() if low < 0], axis=0)


DESIGNS = {
    "wide": Design(lambda _, score: score, tickers=100, sharpe=1.7),
    "slow": Design(lambda _, score: fading(score, 10), sharpe=1.3, cost_bps=10),
    "crossed": Design(
        lambda causes, _: causes.scores["sentiment"] * (causes.scores["news_relevance"] - 1),
        sharpe=2,
    ),
    "none": Design(lambda _, score: 0 * score, sharpe=0, cost_bps=10, shorts=False),
    "reversal": Design(lambda causes, _: -fading(causes.last_move, 3)),
    "regime": Design(
        lambda causes, score: np.sign(causes.stress) * fading(score, 1), sharpe=2, has_context=True
    ),
    "long-only": Design(lambda _, score: fading(score, 4), tickers=20, cost_bps=5, shorts=False),
    "changing": Design(
        lambda _, score: fading(score, 3), tickers=120, sharpe=2, cost_bps=5, has_universe=True
    ),
    "rare": Design(lambda _, score: score * (abs(score) == abs(score).max()), sharpe=2),
    "diffuse": Design(lambda causes, _: fading(_all_signed(causes.scores), 2), sharpe=2),
}


def exam_market(
    design: Design, sessions: pd.DatetimeIndex, seed: int, feature: str = "price_impact_potential"
) -> Simulation:
    """Simulate the market of `design`, with `feature` as the score that its edge is in."""
    random = np.random.default_rng(seed)
    days, tickers = shape = (len(sessions), design.tickers)
    has_news = random.random(shape) < NEWS_SHARE
    scores = {
        name: random.integers(low, high + 1, shape) * has_news
        for name, (low, high) in SCALES.items()
    }
    stress, turmoil = (_slow_series(random, days, half_life) for half_life in (20, 40))
    level = np.exp(0.2 * turmoil - 0.04)
    low, high = np.log(OWN_VOLATILITIES)
    volatility = level * np.exp(random.uniform(low, high, tickers))
    betas = random.uniform(*BETAS, tickers)

    shares = np.sqrt([OVERNIGHT_SHARE, 1 - OVERNIGHT_SHARE])[:, None, None]
    own, common = (shares * _shocks(random, (2, days, width)) for width in (tickers, 1))
    night, day = own * volatility + common * betas * level * MARKET_VOLATILITY
    night += design.reaction * scores[feature] * volatility
    causes = Causes(scores, np.pad(own.sum(axis=0), [(1, 0), (0, 0)])[:-1], stress)
    member, universe = _membership(random, sessions, tickers, design.has_universe)

    signal = design.signal(causes, scores[feature]) * volatility
    edge, best_weights = _weakest_edge(design, signal, volatility, betas * level, member)
    day += betas * MARKET_PREMIUM + edge * signal
    night, day = (np.maximum(1 + moves, 0.5) for moves in (night, day))
    wicks = np.abs(random.standard_normal((2, *shape))) * volatility / 4
    volume = DOLLAR_VOLUME / 50 * random.lognormal(0, 0.3, shape)
    # A large move brings heavy volume, as in a real market. Without it, it would pass for a split.
    volume *= 1 + ((np.abs(np.log(night)) + np.abs(np.log(day))) / (2 * volatility)) ** 2
    # A day's value is published after its close, and so serves the next session.
    context = pd.DataFrame({"date": sessions[:-1], "stress": 20 + 5 * stress[1:, 0]})
    return Simulation(
        prices=price_table(sessions, night, day, wicks, volume),
        features=feature_table(sessions, scores, has_news),
        sessions=sessions,
        signal=signal,
        best_weights=best_weights,
        market={"cost_bps": design.cost_bps, "shorts": design.shorts},
        context=context if design.has_context else None,
        universe=universe,
    )


def _shocks(random: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    """Student's t, with a variance of 1."""
    return random.standard_t(DEGREES_OF_FREEDOM, shape) * np.sqrt(1 - 2 / DEGREES_OF_FREEDOM)


def _slow_series(random: np.random.Generator, days: int, half_life: float) -> Floats:
    """(T, 1), with a variance of 1."""
    return fading(random.standard_normal((days, 1)), half_life) * np.sqrt(
        1 - 0.25 ** (1 / half_life)
    )


def _membership(
    random: np.random.Generator, sessions: pd.DatetimeIndex, tickers: int, changing: bool
) -> tuple[Flags, pd.DataFrame | None]:
    """Who is a member on each day. If that changes, a third join late and a third leave early."""
    days = len(sessions)
    if not changing:
        return np.ones((days, tickers), bool), None
    turn, group = random.integers(1, days, size=tickers), np.arange(tickers) % 3
    first, stop = np.where(group == 1, turn, 0), np.where(group == 2, turn, days)
    spells = {"start_date": sessions[first], "end_date": sessions[turn].where(group == 2)}
    rows = np.arange(days)[:, None]
    return (first <= rows) & (rows < stop), pd.DataFrame({"ticker": ticker_names(tickers)} | spells)


def _weakest_edge(
    design: Design, signal: Floats, volatility: Floats, betas: Floats, member: Flags
) -> tuple[float, Floats]:
    """The smallest multiple of `signal` at which the oracle reaches its Sharpe ratio, and how."""
    count = member.sum(axis=1, keepdims=True)
    aim = signal / volatility**2 * member
    if not design.shorts:
        aim = np.maximum(aim, 0)
    elif design.tickers > 1:
        aim -= member * aim.sum(axis=1, keepdims=True) / count
    if not (design.sharpe and aim.any()):
        return 0.0, member / count * (not design.shorts)
    gross = np.abs(aim).sum(axis=1, keepdims=True)
    aim /= np.maximum(gross, np.quantile(gross[gross > 0], 0.9))

    options = []
    for rate in ORACLE_RATES:
        weights = lfilter([rate], [1, rate - 1], aim, axis=0) * member
        variance = ((weights * volatility) ** 2).sum(axis=1)
        variance += ((weights * betas).sum(axis=1) * MARKET_VOLATILITY) ** 2
        needed = design.sharpe * np.sqrt(variance.mean() / SESSIONS_PER_YEAR)
        needed += design.cost_bps * 1e-4 * np.abs(np.diff(weights, axis=0)).sum(axis=1).mean()
        needed -= MARKET_PREMIUM * weights.sum(axis=1).mean()
        options.append((max(needed, 0) / (weights * signal).sum(axis=1).mean(), weights))
    return min(options, key=lambda option: option[0])
