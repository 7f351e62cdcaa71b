"""FinRL's PPO and Qlib's LightGBM on a market of the exam, with its news, on Primo's ledger."""

import contextlib
import io
import resource
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from qtcore import backtest
from qtcore.evaluation.metrics import sharpe_ratio
from qtcore.simulation.exam import ORACLE_RATES

FINRL_STEPS = 50_000
FINRL_PPO = {"n_steps": 2_048, "batch_size": 128, "learning_rate": 2.5e-4, "ent_coef": 0.01}


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def sharpe_of(test, rules, trader):
    return float(sharpe_ratio(backtest(test, rules, trader).returns, test.periods_per_year))


def finrl(training, test, rules):
    """The Sharpe ratio and the CPU seconds of training. It sees the columns that Primo sees."""
    from stable_baselines3 import PPO

    from primorl.learners.finrl import HMAX, stock_trading_env

    names = training.indicator_names + training.news_names
    seen = np.nan_to_num(np.concatenate([test.indicators, test.news], axis=2))
    rows = slice(training.first, len(training))
    columns = {name: seen[rows, :, place] for place, name in enumerate(names)}
    start = time.process_time()
    env = stock_trading_env(training.tickers, training.last_price[rows], columns, rules)
    with contextlib.redirect_stdout(io.StringIO()):
        model = PPO("MlpPolicy", env, seed=0, device="cpu", **FINRL_PPO).learn(FINRL_STEPS)
    seconds = time.process_time() - start

    def trader(ledger):
        accounts, row = ledger.accounts, test.first + ledger.accounts.row[0]
        state = [accounts.cash, test.last_price[row], accounts.shares[0], seen[row].T.ravel()]
        orders = model.predict(np.concatenate(state), deterministic=True)[0] * HMAX
        return np.maximum(np.trunc(orders), -accounts.shares)  # its environment has no shorts

    return sharpe_of(test, rules, trader), seconds


def qlib(training, test, rules, folder, python):
    """The Sharpe ratio of its scores under the rule that is best in hindsight, and CPU seconds."""
    days, tickers = test.last_price.shape
    following = np.roll(test.news, -1, axis=0)
    grids = test.candles._asdict() | {"vwap": sum(test.candles[1:4]) / 3}
    grids |= {name: following[:, :, place] for place, name in enumerate(test.news_names)}
    labels = {"date": test.schedule["date"].repeat(tickers), "ticker": np.tile(test.tickers, days)}
    table = pd.DataFrame(labels | {name: grid.ravel() for name, grid in grids.items()})
    table.to_parquet(folder / "qlib.parquet", index=False)
    script, start = Path(__file__).with_name("qlib_scores.py").resolve(), children_seconds()
    command = [python, script, folder, str(training.first), str(test.first)]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    seconds = children_seconds() - start

    scores = pd.read_parquet(folder / "scores.parquet")[test.tickers].to_numpy()
    sharpes = [
        sharpe_of(
            test, rules, lambda ledger, plan=plan: ledger.orders_for(plan[ledger.accounts.row])
        )
        for plan in _plans(scores, rules.shorts)
    ]
    return max(sharpes), seconds


def _plans(scores, shorts):
    """Qlib's own rule, which holds the top sixth and swaps a few a day, and the oracle's."""
    held = max(scores.shape[1] // 6, 1)
    for swaps in {max(held // 10, 1), max(held // 3, 1), held}:
        longs = _top_with_dropout(scores, held, swaps)
        yield (longs - _top_with_dropout(-scores, held, swaps)) / 2 if shorts else longs
    aim = scores - scores.mean(axis=1, keepdims=True)
    aim = aim if shorts else aim.clip(min=0)
    aim /= np.abs(aim).sum(axis=1, keepdims=True) + 1e-12
    for rate in ORACLE_RATES:
        yield lfilter([rate], [1, rate - 1], aim, axis=0)


def _top_with_dropout(scores, held, swaps):
    weights, portfolio = np.zeros(scores.shape), np.argsort(-scores[0])[:held]
    for row, today in enumerate(scores):
        order = np.argsort(-today, kind="stable")
        pool = np.r_[portfolio, order[~np.isin(order, portfolio)][:swaps]]
        portfolio = pool[np.argsort(-today[pool], kind="stable")[:held]]
        weights[row, portfolio] = 1 / held
    return weights
