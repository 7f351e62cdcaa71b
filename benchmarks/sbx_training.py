"""SBX on FinRL's NumPy environment, for training.py. It runs in SBX's own virtual environment.

Its arguments are a file of arrays and a JSON object of settings. It prints the steps per CPU
second of three rounds, after a round that leaves JAX's compiling out of them.
"""

import importlib.util
import json
import os
import sys
import time

os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])  # JAX starts a thread for each core
sys.modules["finrl"] = importlib.util.module_from_spec(importlib.util.find_spec("finrl"))


def main():
    import numpy as np
    import sbx
    from finrl.meta.env_stock_trading.env_stocktrading_np import StockTradingEnv
    from stable_baselines3.common.vec_env import DummyVecEnv

    config, options = dict(np.load(sys.argv[1]), if_train=False), json.loads(sys.argv[2])
    algorithm, steps = getattr(sbx, options.pop("algorithm").upper()), options.pop("steps")
    envs = DummyVecEnv([lambda: StockTradingEnv(config)] * options.pop("copies"))
    options["policy_kwargs"] = {"net_arch": options.pop("hidden")}
    model, rates = algorithm("MlpPolicy", envs, **options).learn(steps // 2), []
    for _ in range(3):
        start, before = time.process_time(), model.num_timesteps
        model.learn(steps, reset_num_timesteps=False)
        rates.append((model.num_timesteps - before) / (time.process_time() - start))
    print(json.dumps(rates))


if __name__ == "__main__":
    main()
