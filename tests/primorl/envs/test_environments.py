"""One suite for every environment: the contracts, determinism, and no look-ahead."""

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.env_checker import check_env as check_for_sb3

from primorl import MarketVecEnv, make_market, market_rules
from qtcore import InputError, Market, simulate_market
from support.markets import ragged_markets

NAMES = ["PrimoRL", "QTMRL", "RL4FIN"]
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def options_for(name):
    market = simulate_market(1 if name == "RL4FIN" else 3, 160)
    return {"prices": market.prices, "features": market.features}


@pytest.mark.parametrize("name", NAMES)
def test_both_checkers_pass(name):
    env = gymnasium.make(f"{name}-v0", **options_for(name)).unwrapped
    check_env(env)
    check_for_sb3(env)


@pytest.mark.parametrize("name", NAMES)
def test_the_single_environment_is_the_batch_of_one(name):
    options = options_for(name) | {"episode_length": 7}
    single = gymnasium.make(f"{name}-v0", **options)
    batch = gymnasium.make_vec(f"{name}-v0", 1, **options)
    np.testing.assert_equal(single.reset(seed=3)[0], batch.reset(seed=3)[0][0])
    single.action_space.seed(0)
    for step in range(1, 22):
        action = single.action_space.sample()
        observation, reward, _, truncated, _ = single.step(action)
        observations, rewards, _, truncations, info = batch.step(np.array([action]))
        assert (reward, truncated) == (rewards[0], truncations[0])
        assert truncated == (step % 7 == 0)
        if truncated:
            np.testing.assert_equal(observation, info["final_obs"][0])
            observation = single.reset()[0]
        np.testing.assert_equal(observation, observations[0])


def test_stable_baselines3_is_told_the_last_observation_of_an_episode_that_timed_out():
    options, action = options_for("PrimoRL") | {"episode_length": 2}, np.full(3, 0.3)
    single, batch = gymnasium.make("PrimoRL-v0", **options), MarketVecEnv(make_market(**options))
    single.reset(seed=3)
    batch.seed(3)
    batch.reset()
    for _ in range(2):
        observation, (_, _, ended, infos) = single.step(action)[0], batch.step(action[None])
    assert (ended[0], infos[0]["TimeLimit.truncated"]) == (True, True)
    np.testing.assert_equal(infos[0]["terminal_observation"], observation)


def test_a_step_past_the_end_is_refused():
    env = gymnasium.make("PrimoRL-v0", episode_length=2, **options_for("PrimoRL")).unwrapped
    env.reset()
    for _ in range(2):
        env.step(np.zeros(3))
    with pytest.raises(RuntimeError, match="Reset"):
        env.step(np.zeros(3))


def test_a_later_period_is_traded_whole_by_every_copy():
    days = {"train": (None, "2000-05-31"), "period": ("2000-06-01", None), "episode_length": 5}
    batch = gymnasium.make_vec("RL4FIN-v0", 3, **days, **options_for("RL4FIN"))
    batch.reset(seed=0)
    ends = [batch.step(np.zeros(3, int))[3].tolist() for _ in batch.market.panel.dates]
    assert ends == [[False] * 3] * (len(ends) - 1) + [[True] * 3]


def test_a_period_that_the_scaling_has_seen_is_refused():
    with pytest.raises(InputError, match="after `train`"):
        gymnasium.make("PrimoRL-v0", period=("2000-06-01", None), **options_for("PrimoRL"))


def play(rules, prices, features, split):
    """Every observation and trade of a policy that reacts to all that it sees."""
    panel = rules.build_panel(prices, features)
    scaling = Market(panel.period(range(split)), rules).scaling
    market = Market(panel.period(range(split, len(panel))), rules, scaling=scaling)
    seen, traded = [market.reset(np.random.default_rng(0))], []
    while not market.ended:
        market.action_space.seed(int(np.abs(seen[-1]).sum() * 1e4))
        market.step(np.array([market.action_space.sample()]))
        traded.append(market.ledger.accounts.traded.copy())
        seen.append(market.observe())
    return np.concatenate(seen[:-1]), np.concatenate(traded)


@pytest.mark.parametrize("fill", ["next-open", "close"])
@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=15)
@given(data=st.data())
def test_nothing_after_a_moment_changes_what_came_up_to_it(name, fill, data):
    days, split = 130, 100
    prices, features, sessions = data.draw(ragged_markets(days, 1 if name == "RL4FIN" else 3))
    random = np.random.default_rng(data.draw(st.integers(0, 99)))
    late = pd.to_timedelta(random.integers(0, 600, len(features)), unit="min")
    features = features.assign(available_at=features["available_at"] + late)
    rules = market_rules(name, fill=fill)
    clock, row = rules.clock, data.draw(st.integers(split, days - 3))
    moment = clock.decision_times(sessions)[row]

    def altered(moment):
        new_prices, new_features = prices.copy(), features.copy()
        opens_later, closes_later = (
            at(prices["date"]) > moment for at in (clock.opens, clock.closes)
        )
        new_prices.loc[opens_later, "open"] *= random.uniform(0.5, 2, opens_later.sum())
        for column in ("high", "low", "close", "volume"):
            new_prices.loc[closes_later, column] *= random.uniform(0.5, 2, closes_later.sum())
        new_features.loc[features["available_at"] > moment, "sentiment"] += 1
        return new_prices.assign(adj_close=new_prices["close"]), new_features

    seen, traded = play(rules, prices, features, split)
    step = row - split
    seen_after, traded_after = play(rules, *altered(moment), split)
    np.testing.assert_equal(seen_after[: step + 1], seen[: step + 1])
    np.testing.assert_equal(traded_after[:step], traded[:step])
    assert not np.array_equal(seen_after[step + 1], seen[step + 1])

    filled_at = (clock.closes if fill == "close" else clock.opens)(sessions)[row]
    np.testing.assert_equal(play(rules, *altered(filled_at), split)[1][step], traded[step])
