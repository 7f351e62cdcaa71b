import numpy as np
import pytest

from primorl import make_market, market_rules
from primorl.envs.rewards.sharpe_times_return import SharpeTimesReturn
from qtcore import simulate_market
from qtcore.envs.rewards import DifferentialSharpe, Step
from qtcore.execution.ledger import Ledger
from support.markets import prices_of


def orders(actions, ready=(True, True), **settings):
    rules = market_rules(cash=1_000, fill="close", **settings)
    ledger = Ledger(rules.build_panel(prices_of(A=[10], B=[20])), rules)
    return rules.action_rule.orders(np.array([actions]), ledger, np.array([ready]))[0].tolist()


def test_actions_are_target_weights():
    assert orders([0.5, 0.25]) == [50, 12.5]
    assert orders([0.5, 0.25], lot=1) == [50, 12]
    assert orders([1.0, 1.0]) == [50, 25]
    assert orders([-1.0, 0.5]) == [0, 25]
    assert orders([-1.0, 1.0], shorts=True) == [-50, 25]
    assert orders([1.0, 1.0], ready=(False, True)) == [0, 50]


def test_the_papers_actions_are_shares():
    assert orders([0.519, -3.0], action="shares", hmax=100) == [51, -100]


def paid(reward, returns):
    steps = (
        Step(np.array([r]), np.array([age]), None, None, None) for age, r in enumerate(returns)
    )
    return np.array([reward(step)[0] for step in steps])


RETURNS = np.random.default_rng(0).normal(0.001, 0.01, 90)


def test_the_differential_sharpe_ratio_is_the_derivative_of_the_sharpe_ratio():
    rewards = paid(DifferentialSharpe(1, volatility=0.01), RETURNS)
    np.testing.assert_equal(rewards[:30], RETURNS[:30])

    def sharpe(past, new, weight):
        mean = (1 - weight) * past.mean() + weight * new
        return mean / np.sqrt((1 - weight) * (past**2).mean() + weight * new**2 - mean**2)

    for day in (30, 55, 89):
        past, new = RETURNS[:day], RETURNS[day]
        slope = (sharpe(past, new, 1e-7) - sharpe(past, new, 0)) / 1e-7
        assert rewards[day] == pytest.approx(0.01 * slope, rel=1e-4)
    assert 0.5 < rewards[30:].std() / rewards[:30].std() < 2


def test_the_first_gain_after_a_spell_in_cash_is_bounded():
    assert paid(DifferentialSharpe(1, 0.01), [0.0] * 40 + [0.01])[-1] == pytest.approx(0.04)


@pytest.mark.parametrize(
    "reward", [DifferentialSharpe(1, 0.01), SharpeTimesReturn(1, 0.01, 252)], ids=type
)
def test_a_new_episode_forgets_the_last(reward):
    np.testing.assert_allclose(paid(reward, RETURNS), paid(reward, RETURNS))


def test_the_authors_reward_pays_for_losses_when_the_sharpe_ratio_is_negative():
    returns = np.append(RETURNS - 0.01, -0.02)
    expected = returns.mean() / returns.std() * 252**0.5 * -0.02
    assert paid(SharpeTimesReturn(1, 0.01, 252), returns)[-1] == pytest.approx(expected)
    assert expected > 0


def test_the_news_aware_reward_adds_a_bonus_for_holding_good_news():
    simulated = simulate_market(1, 80)
    rewards = {}
    for name in ("return", "news-aware"):
        market = make_market(simulated.prices, simulated.features.assign(sentiment=1), reward=name)
        market.reset(np.random.default_rng(0))
        rewards[name] = market.step(np.array([[0.5]]))[0]
    bonus = 0.1 * market.scaling.volatility * 0.5
    assert rewards["news-aware"] - rewards["return"] == pytest.approx(bonus, rel=0.02)
