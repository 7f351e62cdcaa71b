from functools import cache

import numpy as np
import pytest
import torch

from primorl import Agent, MarketVecEnv, Training, agent_settings, market_rules, train
from primorl.learners.sb3.algorithms import make_algorithm
from primorl.learners.sb3.dqn import Duelling, QuickDropout
from primorl.learners.sb3.training import train_agent
from qtcore import InputError, Market, simulate_market


@cache
def market_of(env):
    rules, simulated = market_rules(env), simulate_market(1 if env == "rl4fin" else 2, 400)
    return rules.build_panel(simulated.prices, simulated.features), rules


def brief(env, algorithm, **changes):
    own = {"ppo": {"batch_size": 64}, "a2c": {}}.get(algorithm, {"learning_starts": 32})
    usual = {"steps": 256, "copies": 8, "credit": "account", "restraint": False}
    return agent_settings(env, algorithm=algorithm, **usual | own | changes)


def q_learner(algorithm, **changes):
    env = MarketVecEnv(Market(*market_of("rl4fin"), copies=8))
    return make_algorithm(brief("rl4fin", algorithm, **changes), env, seed=0, tickers=1, window=1)


@pytest.mark.parametrize("algorithm", ["dqn", "ddqn", "dueling-ddqn"])
def test_the_target_in_training_is_the_double_one_except_in_plain_dqn(algorithm, monkeypatch):
    model = q_learner(algorithm, steps=40_000, learning_starts=10_000).learn(256)
    online, target = model.policy.q_net, model.policy.q_net_target
    for weights in target.parameters():
        weights.data.normal_()
    batch = model.replay_buffer.sample(64)
    with torch.no_grad():
        values, preferred = target(batch.next_observations), online(batch.next_observations)
    double, plain = values[range(64), preferred.argmax(dim=1)], values.max(dim=1).values
    assert not torch.allclose(double, plain)

    used = []
    monkeypatch.setattr(model.replay_buffer, "sample", lambda *_, **__: batch)
    monkeypatch.setattr(
        "torch.nn.functional.smooth_l1_loss", lambda ours, goal: used.append(goal) or ours.sum()
    )
    model.train(1)
    future = plain if algorithm == "dqn" else double
    torch.testing.assert_close(used[0][:, 0], batch.rewards[:, 0] + model.gamma * future)


def test_the_target_network_follows_the_online_one():
    policy = q_learner("ddqn", target_update_interval=8, learning_starts=0).learn(80).policy
    fresh = q_learner("ddqn").policy
    assert not torch.equal(policy.q_net_target.q_net[0].weight, fresh.q_net_target.q_net[0].weight)


def test_the_papers_update_in_bfloat16_follows_the_gradient_of_float32():
    keys = {"preset": "paper", "steps": 4_000, "learning_starts": 1_000, "dropout": 0}
    gradients = []
    for halved in (True, False):
        model = q_learner("ddqn", **keys).learn(256)
        model.halved = halved
        model.train(1, 512)
        gradients.append(torch.cat([part.grad.ravel() for part in model.q_net.parameters()]))
    assert 0 < torch.dist(*gradients) < 0.05 * gradients[1].norm()
    assert not q_learner("ddqn").halved


def test_dropout_in_bfloat16_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    units = QuickDropout(0.3)(torch.ones(333, 301, dtype=torch.bfloat16)).float()
    assert [(units == 0).float().mean(), units.mean()] == pytest.approx([0.3, 1], abs=0.01)


def test_a_duelling_head_centres_the_advantages():
    assert Duelling()(torch.tensor([[10.0, 1, 2, 6]])).tolist() == [[8, 9, 13]]


def test_epsilon_falls_for_a_quarter_of_the_episodes_and_then_by_a_hundredth_in_each():
    model, rates = q_learner("ddqn", steps=8 * 200), {}

    def note(*_):
        rates[model.num_timesteps - 8] = model.exploration_rate
        return True

    model.learn(8 * 200, callback=note)
    assert [rates[200], rates[400], rates[1_000]] == pytest.approx([0.505, 0.01, 0.01 * 0.99**3])


CASES = [
    *[("primorl", name) for name in ("ppo", "sac", "td3")],
    *[("qtmrl", name) for name in ("a2c", "ppo")],
    *[("rl4fin", name) for name in ("ddqn", "dueling-ddqn", "ppo")],
]


@pytest.mark.parametrize(("env", "algorithm"), CASES)
def test_frozen_layers_do_not_move_and_the_others_do(env, algorithm, tmp_path):
    settings = brief(env, algorithm)
    train(*market_of(env), settings).agent.save(tmp_path)
    source = Agent.load(tmp_path)
    tuned = train_agent(Training(*market_of(env)), settings, 1, start_from=source, frozen=0.5)
    before = source.policy.state_dict()
    trained = {n: w for n, w in tuned.policy.named_parameters() if "target" not in n}
    still = {name for name, weights in trained.items() if torch.equal(weights, before[name])}
    assert still == {name for name, weights in trained.items() if not weights.requires_grad}
    assert 0 < len(still) < len(trained)
    assert next(name for name in trained if name.endswith("weight")) in still


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("env", "algorithm"), CASES)
def test_training_that_diverges_is_refused(env, algorithm):
    with pytest.raises(InputError, match="training diverged"):
        train(*market_of(env), brief(env, algorithm), reward=lambda step: step.returns * np.nan)


@pytest.mark.parametrize("env", ["qtmrl", "rl4fin"])
def test_the_papers_presets_train_and_reopen(env, tmp_path):
    early = {"learning_starts": 96} if env == "rl4fin" else {}
    agent, curve = train(*market_of(env), agent_settings(env, preset="paper", steps=100, **early))
    agent.save(tmp_path)
    seen = np.random.default_rng(0).normal(size=(9, *agent.policy.observation_space.shape))
    seen = seen.astype(np.float32)
    np.testing.assert_equal(agent.act(seen), Agent.load(tmp_path).act(seen))
    assert curve.filter(like="share_").sum(axis=1).tolist() == pytest.approx([1] * len(curve))
