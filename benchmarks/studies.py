"""Wall time and peak memory of whole studies through `primo run`, on simulated markets.

Memory is the largest sum of proportional set sizes over the command and its workers (Linux).
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from primorl import agent_settings, market_rules, train
from qtcore import simulate_market, write_table

# So that every agent trains for all of its steps on the ledger, whatever the evidence.
AGENT = "[agent]\ncredit = 'account'\nrestraint = false\n"
ALONE = "[compare]\nablations = []"
# Tickers, days of training, days of test, the tables after [data], and the kind of market.
CASES = {
    "small": (2, 640, 145, AGENT),
    "universe": (500, 5_040, 252, f"{AGENT}seeds = 2\n{ALONE}"),
    "rrl": (500, 1_512, 252, "[market]\nshorts = true\n[agent]\nalgorithm = 'rrl'", "wide"),
    "qtmrl": (11, 2_520, 252, f"[market]\nenv = 'qtmrl'\n{AGENT}steps = 1_000_000\n{ALONE}"),
    "rl4fin": (1, 4_800, 252, f"[market]\nenv = 'rl4fin'\n{AGENT}steps = 200_000\n{ALONE}"),
}
# The environment, algorithm, tickers and steps.
PRESETS = [
    ("primorl", "ppo", 5, 16_384),
    ("primorl", "a2c", 5, 5_000),
    ("primorl", "sac", 5, 500),
    ("qtmrl", "a2c", 1, 4_000),
    ("qtmrl", "a2c", 11, 2_000),
    ("rl4fin", "ddqn", 1, 200),
]


def time_study(tickers, training, test, tables, kind="planted"):
    market = simulate_market(tickers, training + test, kind=kind)
    days = market.sessions[[0, training - 1, training, -1]].date
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_table(market.prices, folder / "prices.parquet")
        write_table(market.features, folder / "features.parquet")
        (folder / "study.toml").write_text(
            "[data]\nprices = 'prices.parquet'\nfeatures = 'features.parquet'\n"
            f"train = [{days[0]}, {days[1]}]\ntest = [{days[2]}, {days[3]}]\n{tables}"
        )
        command = [sys.executable, "-m", "primocli", "run", "study.toml", "--out", "run"]
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_full_info().pss for member in family))
            time.sleep(0.5)
        if process.returncode:
            sys.exit("The study failed.")
        return time.perf_counter() - start, peak


def preset_rate(env, algorithm, tickers, steps):
    """Steps per CPU second of the paper's own agent, counting only steps that it learns from."""
    rules, market = market_rules(env, preset="paper"), simulate_market(tickers, 1_000)
    panel = rules.build_panel(market.prices)
    settings = agent_settings(env, algorithm=algorithm, preset="paper", steps=steps)
    idle = min(getattr(settings, "learning_starts", 0), steps // 4)
    # This loads the kernels and the optimiser.
    train(panel, rules, settings.model_copy(update={"steps": 8}))
    start = time.process_time()
    train(panel, rules, settings)
    return (steps - idle) / (time.process_time() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*CASES, "presets"])
    for case in parser.parse_args().cases:
        if case == "presets":
            for preset in PRESETS:
                print(*preset[:3], f"{preset_rate(*preset):,.0f} steps per second", flush=True)
        else:
            seconds, peak = time_study(*CASES[case])
            print(f"{case}: {seconds:.0f} s, {peak / 1e9:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
