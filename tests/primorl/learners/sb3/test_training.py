import re
from functools import cache
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import stable_baselines3

import primorl
from primorl import Agent, Training, agent_settings, market_rules, train
from primorl.learners.sb3.agent import _vote, ensemble_trader
from primorl.learners.sb3.training import validation_sharpe
from qtcore import InputError, backtest, follow, simulate_market
from qtcore.evaluation.metrics import sharpe_ratio
from qtcore.execution.ledger import Ledger

RULES = market_rules(impact=0)
PLAIN = {"credit": "account", "restraint": False}
BRIEF = {"steps": 256, "copies": 16} | PLAIN


@cache
def planted(tickers):
    market = simulate_market(tickers, 4_000, seed=100)
    panel = RULES.build_panel(market.prices, market.features)
    return market, panel.period(range(3_000)), panel.period(range(3_000, 4_000))


@pytest.mark.parametrize("tickers", [1, 3])
def test_an_agent_that_is_credited_the_accounts_reward_learns_a_planted_signal(tickers):
    market, training, test = planted(tickers)
    agent = train(training, RULES, agent_settings(steps=100_000, **PLAIN)).agent
    oracle = backtest(test, RULES, follow(market.oracle(test.dates[0])))
    assert validation_sharpe(agent, test) > 0.7 * sharpe_ratio(oracle.returns, 252) > 1


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("algorithm", ["ppo", "a2c", "sac", "td3", "ddpg"])
def test_a_seed_repeats_and_a_saved_agent_acts_the_same(algorithm, shared, tmp_path):
    own = {"ppo": {"batch_size": 64}, "a2c": {}}.get(algorithm, {"learning_starts": 32})
    settings = agent_settings(algorithm=algorithm, shared=shared, **BRIEF, **own)
    first, again, other = (train(planted(3)[1], RULES, settings, seed).agent for seed in (1, 1, 2))
    first.save(tmp_path)
    seen = np.random.default_rng(0).normal(size=(8, 54)).astype(np.float32)
    np.testing.assert_equal(first.act(seen), again.act(seen))
    np.testing.assert_equal(first.act(seen), Agent.load(tmp_path).act(seen))
    assert not np.array_equal(first.act(seen), other.act(seen))
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".safetensors"}


@pytest.mark.parametrize("algorithm", ["ppo", "a2c", "sac"])
def test_even_the_shortest_training_learns_from_its_data(algorithm):
    settings, seen = (
        agent_settings(algorithm=algorithm, steps=500, **PLAIN),
        np.ones((1, 18), np.float32),
    )
    one, other = (train(period, RULES, settings).agent for period in planted(1)[1:])
    assert one.act(seen) != other.act(seen)


def test_more_tickers_add_no_weights_and_their_order_does_not_matter():
    settings = agent_settings(batch_size=64, **BRIEF)
    one, three = (train(planted(tickers)[1], RULES, settings).agent for tickers in (1, 3))
    shapes = [[weights.shape for weights in agent.policy.parameters()] for agent in (one, three)]
    assert shapes[0] == shapes[1]
    blocks = np.random.default_rng(0).normal(size=(3, 18)).astype(np.float32)
    forwards, backwards = blocks.reshape(1, -1), blocks[::-1].reshape(1, -1)
    np.testing.assert_allclose(three.act(forwards), three.act(backwards)[:, ::-1], atol=1e-6)


def test_validation_picks_the_best_checkpoint(tmp_path):
    _, training, test = planted(1)
    validation = test.period(range(3_000, 3_060))
    settings = agent_settings(steps=30_000, **PLAIN)
    agent = settings.fit(Training(training, RULES, logs=tmp_path), validation, seed=0)
    curve = agent.curve
    assert validation_sharpe(agent, validation) == curve["validation_sharpe"].max()
    assert curve["validation_sharpe"].nunique() > 1
    assert [path.stat().st_size > 500 for path in tmp_path.glob("events.*")] == [True]


def test_a_scripts_reward_is_what_the_agent_learns():
    _, training, test = planted(1)

    def for_holding(step):
        return 0.01 * step.weights.sum(axis=1)

    agent = train(training, RULES, agent_settings(), reward=for_holding).agent
    assert backtest(test, RULES, agent.trader(test)).weights.mean() > 0.9


@pytest.mark.parametrize(
    ("env", "actions", "weights"),
    [
        ("primorl", [[0.1, -0.6], [0.2, 0.3], [0.6, 0.9]], [0.3, 0.2]),
        ("qtmrl", [[0, 1], [1, 0], [1, 0]], [0.2, 0]),
    ],
)
def test_seeds_together_take_their_mean_action_or_their_vote(env, actions, weights, monkeypatch):
    rules = market_rules(env, cash=1e8, impact=0, max_volume_share=0)
    panel = rules.build_panel(simulate_market(2, 120).prices).warmed_up()
    agent = train(panel, rules, agent_settings(env, algorithm="a2c", **BRIEF)).agent
    monkeypatch.setattr(Agent, "act", Mock(side_effect=np.array(actions)[:, None]))
    ledger = Ledger(panel, rules)
    bought = ensemble_trader([agent] * 3, panel)(ledger) * ledger.last_price[0] / rules.cash
    assert bought[0] == pytest.approx(weights, abs=1e-5)


def test_a_vote_takes_the_commonest_action_of_each_ticker():
    assert _vote(np.array([[[0, 1, 2]], [[1, 1, 0]], [[1, 0, 1]]])).tolist() == [[1, 1, 2]]


def test_damaged_weights_are_named(tmp_path):
    train(planted(1)[1], RULES, agent_settings(batch_size=64, **BRIEF)).agent.save(tmp_path)
    (tmp_path / "weights.safetensors").write_bytes(b"cut off")
    with pytest.raises(InputError, match=r"weights\.safetensors is damaged"):
        Agent.load(tmp_path)


def test_the_papers_preset_yields_to_the_study():
    settings = agent_settings(preset="paper", steps=10)
    assert (settings.n_steps, settings.batch_size, settings.steps) == (2_048, 128, 10)
    assert market_rules(preset="paper", cost_bps=1).fill == "close"


def test_only_default_batches_shrink_for_a_large_universe():
    assert agent_settings().sized_for("primorl", 64).copies == 256
    assert agent_settings("qtmrl").sized_for("qtmrl", 500).copies == 8
    assert agent_settings(preset="paper").sized_for("primorl", 500).batch_size == 128
    sized = agent_settings(copies=100).sized_for("primorl", 500)
    assert (sized.copies, sized.batch_size) == (100, agent_settings().batch_size // 8)


def test_private_names_of_stable_baselines_are_used_by_the_watcher_alone():
    def private_names(path):
        return set(re.findall(r"(?:def |\.)(_[a-z]\w*)", path.read_text()))

    theirs = set().union(*map(private_names, Path(stable_baselines3.__file__).parent.rglob("*.py")))
    used = {
        path.name: private_names(path) & theirs
        for path in Path(primorl.__file__).parent.rglob("*.py")
        if "stable_baselines3" in path.read_text()
    }
    hooks = {"_on_step", "_on_rollout_start", "_on_training_end"}
    assert {name: found for name, found in used.items() if found} == {"watcher.py": hooks}
