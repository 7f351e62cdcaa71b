"""The compiled loops against Stable-Baselines3's own, from the same seed.

Torch draws the same normal numbers at once as in parts if each part is a multiple of 16, so there
are 16 copies, and every rollout and batch is the same on both sides.
"""

from functools import cache
from unittest.mock import Mock

import pytest
import torch
from stable_baselines3 import A2C, PPO, SAC
from stable_baselines3.common.logger import Logger

from primorl import MarketVecEnv, agent_settings, market_rules
from primorl.learners.networks import small_network_mode
from primorl.learners.sb3.algorithms import make_algorithm
from primorl.learners.sb3.compiled.learning import learn
from primorl.learners.sb3.freezing import freeze
from primorl.learners.sb3.watcher import Watcher
from qtcore import Market, simulate_market

COPIES = 16


@cache
def market_of(env, tickers):
    rules, simulated = market_rules(env, episode_length=7), simulate_market(tickers, 200)
    return rules.build_panel(simulated.prices, simulated.features), rules


def assert_trains_alike(make_model, steps):
    """Gives both logs. The weights may differ by a thousandth of the way that they moved."""
    models = []
    with small_network_mode():
        for compiled in (True, False):
            models.append(model := make_model())
            model.set_logger(Logger(None, []))
            model.logger.dump = Mock()
            start = torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach().clone()
            if compiled:
                model.learn = Mock(side_effect=AssertionError("no compiled loop was chosen"))
                learn(model, steps, Watcher(steps))
            else:
                model.learn(steps, log_interval=None)
    ours, theirs = (torch.nn.utils.parameters_to_vector(one.policy.parameters()) for one in models)
    assert (ours - theirs).norm() < 1e-3 * (theirs - start).norm()
    return [model.logger.name_to_value for model in models]


ROLLOUTS = {"n_steps": 12, "steps": 3 * 12 * COPIES}
OFF_POLICY = {"steps": 12 * COPIES, "learning_starts": 2 * COPIES, "batch_size": 32}
CASES = {
    "default": ("primorl", 3, {"n_steps": 4, "steps": 8 * 4 * COPIES, "batch_size": 24}),
    "default a2c": ("primorl", 2, {"algorithm": "a2c", "l2": 0.01, "weight_decay": 1}),
    "paper": ("primorl", 3, {"preset": "paper", "learning_rate": 0.002, "n_epochs": 3}),
    "paper a2c": ("primorl", 1, {"preset": "paper", "algorithm": "a2c"}),
    "qtmrl": ("qtmrl", 1, {"preset": "paper", "channels": [6, 4], "learning_rate": 0.001}),
    "qtmrl grid": ("qtmrl", 3, {"preset": "paper", "channels": [6, 4], "learning_rate": 0.001}),
    "default qtmrl": ("qtmrl", 2, {"channels": [5, 3]}),
    "bits": ("qtmrl", 2, {"algorithm": "ppo", "channels": [], "batch_size": 64}),
    "paper sac": ("primorl", 3, {"preset": "paper", "algorithm": "sac", "hidden": [24, 16]}),
    "sac": ("primorl", 1, {"algorithm": "sac", "shared": False, "train_freq": 2, "tau": 0.2}),
    **{
        name: ("rl4fin", 1, {"algorithm": name, "target_update_interval": 3 * COPIES})
        for name in ("dqn", "ddqn", "dueling-ddqn")
    },
}


@pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")
@pytest.mark.parametrize("frozen", [0, 0.5])
@pytest.mark.parametrize(("env", "tickers", "keys"), CASES.values(), ids=CASES)
def test_an_agent_ends_with_the_weights_of_stable_baselines(env, tickers, keys, frozen):
    sizes = OFF_POLICY if env == "rl4fin" or keys.get("algorithm") == "sac" else ROLLOUTS
    settings = agent_settings(env, copies=COPIES, **sizes | keys)
    panel, rules = market_of(env, tickers)

    def make_model():
        market = MarketVecEnv(Market(panel, rules, copies=COPIES))
        model = make_algorithm(settings, market, 1, tickers, rules.window)
        freeze(model.policy, frozen)
        return model

    ours, theirs = assert_trains_alike(make_model, settings.steps)
    if "batch_size" not in keys:  # they weight a short batch as a whole one
        losses = ("value_loss", "entropy_loss", "critic_loss", "loss")
        for name in {f"train/{loss}" for loss in losses} & ours.keys():
            assert ours[name] == pytest.approx(theirs[name], rel=0.02)


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [(PPO, {"n_steps": 8}), (A2C, {}), (SAC, {"learning_starts": 32, "batch_size": 16})],
)
def test_finrls_models_which_have_stable_baselines_optimisers_do_too(algorithm, options):
    def make_model():
        env = MarketVecEnv(Market(*market_of("primorl", 2), copies=COPIES))
        return algorithm("MlpPolicy", env, seed=2, device="cpu", **options)

    assert_trains_alike(make_model, 160)
