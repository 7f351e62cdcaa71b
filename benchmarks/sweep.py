"""CPU seconds of the commands and public functions, on a small market and on a large one.

The usual study has 5 tickers and three years; the large one here has 50. Each ticker has ten
articles a day. Commands are timed in a fresh process, imports and workers included. The commands
that run a language model or a server have benchmarks of their own.
"""

import resource
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import gymnasium
import pandas as pd

import primogpt
import primolab
import primorl
import qtcore

SIZES = {"1 ticker": 1, "50 tickers": 50}
STUDY = """
[data]
prices = "prices.csv"
features = "features.csv"
train = [2022-01-03, 2024-04-30]
validation = [2024-05-01, 2024-07-31]
test = [2024-08-01, 2025-02-27]
[agent]
credit = "account"
restraint = false
steps = 40_000
seeds = 2
[compare]
ablations = []
[tune.space]
gamma = [0.3, 0.5]
"""
COMMANDS = [
    "--help",
    "convert prices prices.csv --out prices.parquet",
    "convert news news.jsonl --out news.parquet",
    "convert features features.csv --out features.parquet",
    "label --news news.jsonl --prices prices.csv --teacher openai:gpt-4o --dry-run",
    "grade --features features.csv --prices prices.csv",
    "audit study.toml",
    "run study.toml --out run --workers 1",
    "tune study.toml --out tuned --workers 1",
    "backtest run --cost-bps 20 --out dearer",
    "transfer run --episode-length 50 --out moved --workers 1",
    "decide run --cash 100000 --session 2025-02-27",
]


def write_inputs(tickers):
    market = qtcore.simulate_market(tickers, 791, start="2022-01-03")
    news = market.features[["ticker", "available_at"]].iloc[market.features.index.repeat(10)]
    news = news.reset_index(drop=True).rename(columns={"available_at": "published_at"})
    news = news.assign(headline="Story " + news.index.astype(str), summary="Sales rose. " * 20)
    tables = {"prices.csv": market.prices, "features.csv": market.features, "news.jsonl": news}
    for name, table in tables.items():
        qtcore.write_table(table, name)
    Path("study.toml").write_text(STUDY)


def command_seconds(line):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(
        [sys.executable, "-m", "primocli", *shlex.split(line)], capture_output=True
    )
    if done.returncode:
        sys.exit(f"primo {line}\n{done.stderr.decode()}")
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def functions():
    """Calls on the files and the run that the commands have left."""
    prices, features = qtcore.read_prices("prices.csv"), qtcore.read_features("features.csv")
    news, rules = qtcore.read_news("news.jsonl"), primorl.market_rules()
    panel = qtcore.build_panel(prices, features).warmed_up()
    folder = next(Path("run/agents").iterdir())
    agent = primorl.Agent.load(folder)
    record = qtcore.backtest(panel, rules, agent.trader(panel))
    other = qtcore.backtest(
        panel, rules, qtcore.follow(lambda past: past.listed / past.listed.sum())
    )
    return {
        "read_prices": lambda: qtcore.read_prices("prices.csv"),
        "read_news": lambda: qtcore.read_news("news.jsonl"),
        "read_features": lambda: qtcore.read_features("features.csv"),
        "write_table": lambda: qtcore.write_table(news, "again.csv"),
        "simulate_market": lambda: qtcore.simulate_market(len(panel.tickers), 791),
        "build_panel": lambda: qtcore.build_panel(prices, features),
        "gymnasium.make": lambda: gymnasium.make("PrimoRL-v0", prices=prices, features=features),
        "train": lambda: primorl.train(
            panel, rules, primorl.agent_settings(steps=40_000, credit="account", restraint=False)
        ),
        "Agent.load": lambda: primorl.Agent.load(folder),
        "backtest": lambda: qtcore.backtest(panel, rules, agent.trader(panel)),
        "measure": lambda: qtcore.measure(record, 252),
        "compare_sharpes": lambda: qtcore.compare_sharpes(record.returns, other.returns, 252),
        "select_days": lambda: primogpt.select_days(news, prices),
        "grade_prices": lambda: primogpt.grade_prices(features, prices),
        "audit_study": lambda: primolab.audit_study("study.toml"),
        "decide": lambda: primolab.decide("run", prices, features, cash=1e5, session="2025-02-27"),
    }


def function_seconds(call):
    """The faster of two calls, which leaves out imports."""
    times = []
    for _ in range(2):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def main():
    columns = {}
    for size, tickers in SIZES.items():
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            write_inputs(tickers)
            names = (" ".join(line.split()[: 1 + line.startswith("convert")]) for line in COMMANDS)
            times = {
                f"primo {name}": command_seconds(line)
                for name, line in zip(names, COMMANDS, strict=True)
            }
            columns[size] = times | {
                name: function_seconds(call) for name, call in functions().items()
            }
    print(pd.DataFrame(columns).round(2).to_string())


if __name__ == "__main__":
    main()
