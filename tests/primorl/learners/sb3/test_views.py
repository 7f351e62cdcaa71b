import json
import subprocess
import sys

import numpy as np
import pytest
import torch

from primorl import Agent, agent_settings, market_rules, train
from primorl.learners.sb3.algorithms import make_policy
from primorl.learners.sb3.views import ViewNetwork
from qtcore import InputError, backtest, simulate_market

RULES = market_rules()
TRADE = """
import sys, primorl, qtcore
rules = primorl.market_rules()
market = qtcore.simulate_market(2, 400)
panel = rules.build_panel(market.prices, market.features).warmed_up()
agent = primorl.agent_settings().load(sys.argv[1])
print(qtcore.backtest(panel, rules, agent.trader(panel)).equity[-1], "torch" in sys.modules)
"""


@pytest.fixture(scope="module")
def trained():
    market = simulate_market(2, 400)
    panel = RULES.build_panel(market.prices, market.features).warmed_up()
    return train(panel, RULES, agent_settings(steps=5_000, restraint=False)).agent, panel


@pytest.mark.parametrize("hidden", [[5], [6] * 7])
@pytest.mark.parametrize("algorithm", ["ppo", "a2c", "sac", "td3", "ddpg"])
def test_views_are_the_actions_that_stable_baselines_predicts(algorithm, hidden):
    policy = make_policy(
        agent_settings(algorithm=algorithm, hidden=hidden), RULES, 1, 0, [None] * 3
    )
    torch.manual_seed(0)
    for weights in policy.parameters():
        weights.data.normal_(0, 0.6)
    seen = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)
    seen[0] = 0
    actions, _ = policy.predict(seen, deterministic=True)
    views = ViewNetwork(dict(sorted(policy.state_dict().items())))(seen)
    assert views == pytest.approx(actions - actions[0], abs=1e-5)
    assert views[0] == 0 < views.std()


def test_a_saved_agent_trades_the_same_without_torch(trained, tmp_path):
    agent, panel = trained
    agent.save(tmp_path)
    printed = subprocess.check_output([sys.executable, "-c", TRADE, tmp_path], text=True)
    assert agent.plan.inputs
    assert printed == f"{backtest(panel, RULES, agent.trader(panel)).equity[-1]} False\n"
    seen = np.ones((1, len(agent.plan.inputs)), np.float32)
    assert Agent.load(tmp_path).act(seen) == agent.act(seen)


def test_weights_of_another_shape_are_refused(trained, tmp_path):
    trained[0].save(tmp_path)
    stored = json.loads((tmp_path / "agent.json").read_text())
    stored["agent"]["hidden"] = [7]
    (tmp_path / "agent.json").write_text(json.dumps(stored))
    with pytest.raises(InputError, match="those of another network"):
        Agent.load(tmp_path)
