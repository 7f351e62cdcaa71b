import numpy as np
import pytest

from qtcore import InputError, Market, QTMRLRules, RL4FINRules, TradingEnv, simulate_market
from qtcore.envs.rewards import DifferentialSharpe, Step
from qtcore.envs.rl4fin import HOLD, LONG, SHORT
from qtcore.execution.ledger import Ledger
from support.markets import prices_of


def play(rules, prices, actions):
    """The shares, equity and reward after each action."""
    ledger = Ledger(rules.build_panel(prices), rules)
    ready, reward = np.ones(ledger.last_price.shape, bool), rules.make_reward(ledger, 0.01)
    steps = []
    for action in map(np.array, ([action] for action in actions)):
        ledger.step(rules.action_rule.orders(action, ledger, ready))
        paid = reward(Step(ledger.accounts.returns, None, action, ledger, ready))
        steps.append((ledger.accounts.shares[0].tolist(), ledger.accounts.equity[0], paid[0]))
    return map(list, zip(*steps, strict=True))


QTMRL = QTMRLRules(preset="paper", cost_bps=0, invalid_penalty=0.01)


def test_qtmrl_buys_with_a_fifth_of_the_cash_and_sells_half():
    prices = prices_of(A=[100] * 4, B=[700] * 4)
    shares, _, rewards = play(QTMRL, prices, [[1, 0], [1, 1], [0, 0], [0, 0]])
    assert shares == [[20, 0], [36, 2], [18, 1], [9, 0]]
    assert rewards == [-0.005, 0, 0, 0]  # B was sold without being held


def test_qtmrl_pays_the_differential_sharpe_ratio_unless_told_to_pay_the_return():
    panel = QTMRLRules().build_panel(simulate_market(1, 140).prices)
    sharpe, plain = Market(panel, QTMRLRules()), Market(panel, QTMRLRules(reward="return"))
    expected = DifferentialSharpe(1, sharpe.scaling.volatility)
    for market in (sharpe, plain):
        market.reset(np.random.default_rng(0))
    for age in range(40):
        action = np.array([[age % 3 < 2]])
        paid, returns = sharpe.step(action), plain.step(action)
        assert returns == plain.ledger.accounts.returns
        assert paid == expected(Step(returns, np.array([age]), action, None, None))
    assert paid != returns


def test_qtmrl_penalises_a_purchase_that_cannot_afford_a_share():
    shares, equity, rewards = play(QTMRL, prices_of(A=[3_000]), [[1]])
    assert (shares, equity, rewards) == ([[0]], [10_000], [-0.01])


@pytest.mark.parametrize("tickers", [17, 100])
def test_the_papers_integer_is_the_same_action_as_its_bits(tickers):
    rules = QTMRLRules(cash=1e6)
    market = Market(rules.build_panel(simulate_market(tickers, 90).prices), rules)
    env, bits = TradingEnv(market), np.random.default_rng(0).integers(2, size=tickers)
    seen = []
    for action in (bits, sum(int(bit) << place for place, bit in enumerate(bits))):
        env.reset(seed=0)
        seen.append(env.step(action)[0])
        assert (market.ledger.accounts.shares[0] > 0).tolist() == bits.astype(bool).tolist()
    np.testing.assert_equal(*seen)


def test_the_window_is_read_from_one_copy_of_the_data():
    rules = QTMRLRules()
    market = Market(
        rules.build_panel(simulate_market(3, 150).prices).period(range(120, 150)), rules
    )
    window = market.reset(np.random.default_rng(0)).reshape(3, -1)[:, :-2].reshape(3, 20, -1)
    np.testing.assert_equal(
        window.swapaxes(0, 1), market.scaling.apply(market.panel, slice(101, 121))
    )
    assert market.observer.features.shape == (30 + 19, 3, 32)


def rl4fin(**settings):
    return RL4FINRules(fill="close", cash=1_000, cost_bps=0, borrow_bps=0, **settings)


def test_rl4fin_goes_all_in_and_pays_the_holding_penalty_outside_the_account():
    prices = prices_of(A=[100, 110, 100, 121, 121])
    shares, equity, rewards = play(rl4fin(), prices, [LONG, SHORT, SHORT, HOLD, HOLD])
    assert shares == [[10], [-10], [-10], [0], [0]]
    assert equity == [1_000, 1_100, 1_200, 990, 990]
    assert rewards == pytest.approx([0.1, 100 / 1_100, -210 / 1_200, -0.001, -0.001])


def test_to_hold_can_mean_to_keep_the_position():
    shares, *_ = play(rl4fin(hold="keep"), prices_of(A=[100, 50]), [SHORT, HOLD])
    assert shares == [[-10], [-10]]


def test_rl4fin_refuses_a_portfolio():
    with pytest.raises(InputError, match="per_ticker"):
        rl4fin().action_rule.space(2)
