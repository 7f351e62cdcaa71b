"""Steps per second of Primo's environments and PPO against FinRL's, on one thread each.

Both sides trade the same 5 simulated tickers and see the same 16 columns for each. Time is CPU
time, and each figure is the best of three rounds in which the two sides alternate.
"""

import contextlib
import io
import time

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

from primorl import agent_settings, market_rules, train
from primorl.learners.finrl import finrl_module, stock_trading_env
from qtcore import Market, TradingEnv, TradingVectorEnv, simulate_market

TICKERS, DAYS, BATCH = 5, 750, 1_024
PAPER = {"n_steps": 2_048, "batch_size": 128, "learning_rate": 2.5e-4, "ent_coef": 0.01}

rules = market_rules()
simulated = simulate_market(TICKERS, DAYS + 60)
panel = rules.build_panel(simulated.prices, simulated.features).warmed_up()
close = panel.candles.close[panel.first :]
columns = np.concatenate([panel.indicators, panel.news], axis=2)[panel.first :]
actions = np.random.default_rng(0).uniform(-1, 1, (DAYS, BATCH, TICKERS)).astype(np.float32)
# Every step is then one of the whole account on the ledger, as FinRL's are.
ON_THE_MARKET = {"credit": "account", "restraint": False}


def finrl_pandas():
    named = {f"column_{number}": columns[:, :, number] for number in range(columns.shape[2])}
    return stock_trading_env(panel.tickers, close, named, rules)


def finrl_numpy():
    arrays = {"price_array": close, "tech_array": columns.reshape(DAYS, -1)}
    config = arrays | {"turbulence_array": np.zeros(DAYS), "if_train": False}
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


def their_ppo(make_env, steps, copies=1, **options):
    envs = DummyVecEnv([make_env] * copies)
    return lambda: PPO("MlpPolicy", envs, device="cpu", **options).learn(steps).num_timesteps


def rate(work):
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        steps = work()
    return steps / (time.process_time() - start)


def main():
    torch.set_num_threads(1)
    default = agent_settings()
    same = default.model_dump(include={"n_steps", "batch_size", "n_epochs", "gamma", "gae_lambda"})
    same["policy_kwargs"] = {"net_arch": default.hidden}
    at_paper = their_ppo(finrl_pandas, 4_096, **PAPER)
    alone = stepping(finrl_numpy(), 20)
    # Our 32 copies of 64 steps make the paper's rollout of 2,048.
    papers_shape = our_ppo(steps=20_480, copies=32, n_steps=64, batch_size=128, n_epochs=10)
    contests = {
        "Default PPO / the paper's PPO on env_stocktrading": (our_ppo(), at_paper),
        "Default PPO / the same settings on env_stocktrading_np": (
            our_ppo(),
            their_ppo(finrl_numpy, 49_152, default.copies, **same),
        ),
        "The paper's rollout, batch and epochs / the same on env_stocktrading": (
            papers_shape,
            at_paper,
        ),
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
        ours, theirs = np.max([[rate(side) for side in sides] for _ in range(3)], axis=0)
        print(f"{name:70} {ours:>11,.0f} {theirs:>8,.0f} {ours / theirs:6.1f}x", flush=True)


if __name__ == "__main__":
    main()
