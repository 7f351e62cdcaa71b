"""How much of an oracle's Sharpe ratio each learner earns out of sample, on simulated markets.

Each market is written as ordinary files and studied by `primo run` with default settings. A figure
is the median over a learner's seeds. The defaults were tuned on market seeds below 100.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import peers
import tomli_w

from primolab.study.inputs import read_inputs
from primolab.study.loading import load_study
from primorl import Training, agent_settings
from qtcore import follow, simulate_market, write_table
from qtcore.simulation.exam import DESIGNS

WARM_UP = 60


class Case(NamedTuple):
    kind: str
    tickers: int | None = None
    training: int = 1_500
    test: int = 2_500
    env: str = "primorl"


CASES = {
    **{kind: Case(kind) for kind in DESIGNS},
    "slow-1": Case("slow", 1),
    "wide-500": Case("wide", 500, test=1_000),
    **{f"planted-{count}": Case("planted", count, 3_000, 2_000) for count in (1, 5, 50)},
    **{f"qtmrl-{count}": Case("planted", count, 3_000, 2_000, "qtmrl") for count in (1, 5)},
    "rl4fin": Case("planted", 1, 3_000, 2_000, "rl4fin"),
}


def write_market(case, seed, folder):
    """The simulation, and the tables of its study."""
    first_test = WARM_UP + case.training
    market = simulate_market(case.tickers, first_test + case.test, seed, kind=case.kind)
    days = market.sessions[[WARM_UP, first_test - 1, first_test, -1]].date.tolist()
    data = {"train": days[:2], "test": days[2:]}
    for name in ("prices", "features", "context", "universe"):
        if (table := getattr(market, name)) is not None:
            data[name] = f"{name}.parquet"
            write_table(table, folder / data[name])
    return market, {"data": data, "market": market.market | {"env": case.env}}


def oracle_sharpe(market, rules, test):
    """Where actions are discrete, the threshold of the signal that is best in hindsight counts."""
    if rules.env == "primorl":
        return peers.sharpe_of(test, rules, follow(market.oracle(test.dates[0])))
    signal, ready = market.signal[test.first :], test.ready(slice(test.first, None))
    plans = {
        "qtmrl": [signal > threshold for threshold in range(-1, 3)],
        "rl4fin": [1 - np.sign(signal) * (abs(signal) > threshold) for threshold in range(3)],
    }
    traders = [
        lambda ledger, plan=plan: rules.action_rule.orders(plan[ledger.accounts.row], ledger, ready)
        for plan in plans[rules.env]
    ]
    return max(peers.sharpe_of(test, rules, trader) for trader in traders)


def through_primo_run(tables, algorithm, folder):
    """The Sharpe ratio and the turnover of each strategy."""
    (folder / "study.toml").write_text(tomli_w.dumps(tables | {"agent": {"algorithm": algorithm}}))
    command = [sys.executable, "-m", "primocli", "run", "study.toml", "--out", algorithm]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    metrics = pd.read_csv(folder / algorithm / "metrics.csv")
    return metrics.groupby("strategy")[["sharpe", "turnover"]].median().fillna(0)


def one_seed(algorithm, training, test, rules):
    """The Sharpe ratio of the first seed, and the CPU seconds of its training."""
    learner = agent_settings(rules.env, algorithm=algorithm)
    learner, start = learner.sized_for(rules.env, len(test.tickers)), time.process_time()
    model = learner.fit(Training(training, rules), None, 0)
    seconds = time.process_time() - start
    return peers.sharpe_of(test, rules, model.trader(test)), seconds


def measure(case, seed, options, folder):
    """The oracle's Sharpe ratio, and the figures of each learner."""
    market, tables = write_market(case, seed, folder)
    (folder / "study.toml").write_text(tomli_w.dumps(tables))
    inputs = read_inputs(load_study(folder / "study.toml"))
    rules, test, figures = inputs.study.market, inputs.test, {}
    training = test.period(range(WARM_UP, test.first))
    for name in options.learners:
        if name == "finrl":
            sharpe, seconds = peers.finrl(training, test, rules)
        elif name == "qlib":
            sharpe, seconds = peers.qlib(training, test, rules, folder, options.qlib_python)
        elif options.one_seed:
            sharpe, seconds = one_seed(name, training, test, rules)
        else:
            table = through_primo_run(tables, name, folder)
            figures |= table.loc[list(dict.fromkeys([name, "forecast"]))].to_dict("index")
            continue
        figures[name] = {"sharpe": sharpe, "seconds": seconds}
    return oracle_sharpe(market, rules, test), figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["wide", "slow", "crossed", "none"])
    parser.add_argument("--markets", type=int, nargs="+", default=[101, 102, 103])
    parser.add_argument(
        "--learners", nargs="+", default=["ppo", "rrl"], help="also finrl, and qlib"
    )
    parser.add_argument("--one-seed", action="store_true", help="train and time one seed alone")
    parser.add_argument("--qlib-python", help="of an environment with pyqlib and lightgbm")
    options, rows = parser.parse_args(), []
    for case in options.cases:
        for seed in options.markets:
            with tempfile.TemporaryDirectory() as folder:
                oracle, figures = measure(CASES[case], seed, options, Path(folder))
            for name, own in figures.items():
                row = {"oracle": oracle, "share": own["sharpe"] / oracle} | own
                rows.append({"case": case, "learner": name} | row)
                cells = (f"{key} {value:.2f}" for key, value in row.items())
                print(f"{case:10} {seed} {name:9}", *cells, sep="  ", flush=True)
    print(pd.DataFrame(rows).groupby(["case", "learner"], sort=False).mean().round(2).to_string())


if __name__ == "__main__":
    main()
