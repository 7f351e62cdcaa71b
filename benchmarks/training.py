"""Steps per second of our environments and agents against FinRL and SBX, on one thread each.

Both sides trade the same 5 simulated tickers and see the same 16 columns for each. Time is CPU
time, and each figure is the best of three rounds.
"""

import argparse
import contextlib
import io
import json
import runpy
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

from primorl import Training, agent_settings, market_rules, train
from primorl.learners.finrl import FinRL, finrl_module
from qtcore import Market, TradingEnv, TradingVectorEnv, simulate_market

TICKERS, DAYS, BATCH = 5, 750, 1_024
PAPER = {"n_steps": 2_048, "batch_size": 128, "learning_rate": 2.5e-4, "ent_coef": 0.01}
SBX_KEYS = {"algorithm", "copies", "hidden", "gamma", "gae_lambda", "n_epochs", "tau", *PAPER}
SBX_KEYS |= {"learning_starts", "buffer_size"}

rules = market_rules()
simulated = simulate_market(TICKERS, DAYS + 60)
panel = rules.build_panel(simulated.prices, simulated.features).warmed_up()
close = panel.candles.close[panel.first :]
columns = np.concatenate([panel.indicators, panel.news], axis=2)[panel.first :]
arrays = {"price_array": close, "tech_array": columns.reshape(DAYS, -1)}
arrays["turbulence_array"] = np.zeros(DAYS)
actions = np.random.default_rng(0).uniform(-1, 1, (DAYS, BATCH, TICKERS)).astype(np.float32)
# Every step is then one of the whole account on the ledger, as FinRL's are.
ON_THE_MARKET = {"credit": "account", "restraint": False}


def finrl_pandas():
    theirs = runpy.run_path(str(Path(__file__).parents[1] / "tests/support/finrl_market.py"))
    named = {f"column_{number}": columns[:, :, number] for number in range(columns.shape[2])}
    return theirs["stock_trading_env"](panel.tickers, close, named, rules)


def finrl_numpy():
    config = arrays | {"if_train": False}
    return finrl_module("meta.env_stock_trading.env_stocktrading_np").StockTradingEnv(config)


def stepping(env, episodes, copies=1):
    def work():
        for _ in range(episodes):
            env.reset()
            for action in actions[:-1] if copies > 1 else actions[:-1, 0]:
                env.step(action)
        return episodes * (DAYS - 1) * copies

    return work


def our_ppo(**settings):
    return lambda: (
        train(panel, rules, agent_settings(**ON_THE_MARKET | settings)).curve["steps"].iloc[-1]
    )


def finrl_baseline(steps=20_480):
    FinRL(algorithm="finrl-ppo", finrl_steps=steps).fit(Training(panel, rules), None, 0)
    return steps


def their_ppo(make_env, steps, copies=1, **options):
    envs = DummyVecEnv([make_env] * copies)
    return lambda: PPO("MlpPolicy", envs, device="cpu", **options).learn(steps).num_timesteps


def rate(work):
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        steps = work()
    return steps / (time.process_time() - start)


def against_sbx(python, settings):
    """Both sides' best of three rounds. Ours includes setting up and checking the agent."""
    options = settings.model_dump(include=SBX_KEYS)
    idle = options.get("learning_starts", 0)
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, **arrays)
        options["steps"] = settings.steps // 4  # a rate needs fewer, without setting up
        script = Path(__file__).with_name("sbx_training.py")
        command = [python, script, file.name, json.dumps(options)]
        theirs = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    def ours():
        return train(panel, rules, settings).curve["steps"].iloc[-1] - idle

    return max(rate(ours) for _ in range(3)), max(theirs)


def show(name, ours, theirs):
    print(f"{name:70} {ours:>11,.0f} {theirs:>8,.0f} {ours / theirs:6.1f}x", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sbx", metavar="PYTHON", help="one that has sbx-rl and finrl installed")
    sbx = parser.parse_args().sbx
    torch.set_num_threads(1)
    default = agent_settings(**ON_THE_MARKET)
    same = default.model_dump(include={"n_steps", "batch_size", "n_epochs", "gamma", "gae_lambda"})
    same["policy_kwargs"] = {"net_arch": default.hidden}
    at_paper = their_ppo(finrl_pandas, 2_048, **PAPER)
    alone = stepping(finrl_numpy(), 20)
    contests = {
        "Default PPO / the same settings on env_stocktrading_np": (
            our_ppo(),
            their_ppo(finrl_numpy, 24_576, default.copies, **same),
        ),
        "The paper's PPO / the same on env_stocktrading": (
            our_ppo(preset="paper", steps=20_480),
            at_paper,
        ),
        "The finrl-ppo baseline / the same on env_stocktrading": (finrl_baseline, at_paper),
        "The batched environment / env_stocktrading_np": (
            stepping(TradingVectorEnv(Market(panel, rules, copies=BATCH)), 2, BATCH),
            alone,
        ),
        "The single environment / env_stocktrading_np": (
            stepping(TradingEnv(Market(panel, rules)), 20),
            alone,
        ),
    }
    for name, sides in contests.items():
        show(name, *np.max([[rate(side) for side in sides] for _ in range(3)], axis=0))
    paper = partial(agent_settings, preset="paper")
    equals = {
        "The paper's PPO": paper(steps=32_768),
        "The paper's PPO with 32 copies of 64 steps": paper(steps=65_536, copies=32, n_steps=64),
        "The paper's SAC": paper(algorithm="sac", steps=1_700),
        "Default PPO": default,
    }
    for name, settings in equals.items() if sbx else []:
        show(f"{name} / SBX at the same settings", *against_sbx(sbx, settings))


if __name__ == "__main__":
    main()
