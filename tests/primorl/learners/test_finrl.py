from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.vec_env import DummyVecEnv

from primorl import Training, market_rules
from primorl.learners.finrl import FinRL, _indicators
from primorl.learners.finrl_env import FinRLVecEnv
from qtcore import backtest, simulate_market
from support.finrl_market import stock_trading_env

pytest.importorskip("stockstats", reason="needs the finrl extra")


@settings(max_examples=20)
@given(st.integers(1, 4), st.sampled_from([0, 10, 100]), st.integers(0, 999))
def test_our_ledger_equals_finrls_account_to_the_cent(tickers, cost_bps, seed):
    # Enough cash for every purchase: FinRL trims the last ones, and we shrink them all alike.
    rules = market_rules(preset="paper", hmax=100, cost_bps=cost_bps, cash=2e6)
    panel = rules.build_panel(simulate_market(tickers, 30, seed).prices)
    actions = np.random.default_rng(seed).uniform(-1, 1, (30, tickers))
    ready = np.ones(actions.shape, bool)
    ours = backtest(
        panel,
        rules,
        lambda ledger: rules.action_rule.orders(actions[ledger.accounts.row], ledger, ready),
    )

    close = panel.candles.close
    theirs = stock_trading_env(panel.tickers, close, {"none": np.zeros(close.shape)}, rules, 100)
    theirs.reset()
    for day in range(29):
        state = theirs.step(actions[day])[0]
        assert state[0] == pytest.approx(ours.cash[day], abs=0.005)
        assert state[1 + tickers : 1 + 2 * tickers] == ours.shares[day].tolist()


@settings(max_examples=20)
@given(st.integers(1, 5), st.sampled_from([0, 10]), st.integers(0, 999))
def test_our_copy_of_finrls_environment_gives_its_observations_and_rewards(tickers, cost_bps, seed):
    rules, random = market_rules(cost_bps=cost_bps), np.random.default_rng(seed)
    close = random.uniform(50, 300, (12, tickers))
    # A first indicator of 1 stops trading, and actions at their bounds tie for the cash.
    columns = {name: random.integers(5, size=close.shape).astype(float) for name in "ab"}
    actions = random.normal(size=(30, 1, tickers)).clip(-1, 1).astype(np.float32)
    names = list("ABCDE"[:tickers])
    theirs = DummyVecEnv([lambda: stock_trading_env(names, close, columns, rules)])
    ours = FinRLVecEnv(close, columns, rules)
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    np.testing.assert_equal(ours.reset(), theirs.reset())
    for action in actions:
        (*found, [info]), (*expected, [their_info]) = ours.step(action), theirs.step(action)
        np.testing.assert_equal(found, expected)
        assert not their_info["TimeLimit.truncated"]
        final = np.float32(their_info.get("terminal_observation", 0))
        np.testing.assert_equal(info.get("terminal_observation", 0), final)


def test_finrls_indicators_do_not_look_ahead():
    panel = market_rules().build_panel(simulate_market(2, 90).prices)
    whole, early = _indicators(panel), _indicators(panel.period(range(20)))
    assert len(whole) == 8
    for name, values in early.items():
        np.testing.assert_allclose(values, whole[name][:20])


@pytest.mark.parametrize(("fill", "last_bar"), [("next-open", 69), ("close", 70)])
def test_finrls_agent_is_shown_finrls_state_of_the_last_known_bar(
    fill, last_bar, tmp_path, monkeypatch
):
    rules = market_rules(fill=fill)
    panel = rules.build_panel(simulate_market(2, 80).prices)
    learner = FinRL(algorithm="finrl-a2c", finrl_steps=5)
    learner.fit(Training(panel.period(range(70)), rules), None, 0).save(tmp_path)
    predict = Mock(return_value=np.zeros((1, 2)))
    monkeypatch.setattr("primorl.learners.finrl.likeliest_actions", predict)
    test = panel.period(range(70, 71))
    backtest(test, rules, learner.load(tmp_path).trader(test))

    theirs = stock_trading_env(panel.tickers, panel.candles.close, _indicators(panel), rules)
    states = [theirs.reset()[0], *(theirs.step(np.zeros(2))[0] for _ in range(70))]
    np.testing.assert_allclose(predict.call_args.args[1][0], states[last_bar], rtol=1e-6)
