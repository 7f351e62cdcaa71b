"""CPU time of `primo paper step` on a simulated market, from the start of Python to its orders.

    python benchmarks/paper.py READER FOLDER [--tickers 500]

Each ticker has a file of three years of prices, and one of a year of news with two articles a day.
The agent is `forecast`. Its training features are the reader's scores of one day, drawn at random,
since scoring years of news would only slow the set-up.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import primogpt
from primolab import run_study, start_account
from qtcore import Clock, simulate_market, write_table

BARS, NEWS_DAYS, ARTICLES_A_DAY, STEPS = 756, 252, 2, 3
EVENTS = [
    "beats its quarterly profit forecast as demand recovers in region",
    "cuts its outlook for the year after losing the contract for plant",
    "names a new finance chief and says it will review its division",
]
STUDY = """
[data]
prices = "prices"
features = "features.parquet"
train = [{}, {}]
test = [{}, {}]
[agent]
algorithm = "forecast"
restraint = false
[compare]
baselines = []
ablations = []
"""


def prepare(folder, reader, tickers):
    market, random = (
        simulate_market(tickers, BARS, seed=0, start="2021-01-04"),
        np.random.default_rng(0),
    )
    days, names = market.sessions, market.prices["ticker"].unique()
    mornings = Clock().opens(days[-NEWS_DAYS:]).repeat(ARTICLES_A_DAY) - pd.Timedelta(hours=2)
    for ticker, bars in market.prices.groupby("ticker"):
        draws = zip(random.choice(EVENTS, len(mornings)), range(len(mornings)), strict=True)
        headlines = [f"{ticker} {event} {number}" for event, number in draws]
        news = pd.DataFrame({"published_at": mornings, "ticker": ticker, "headline": headlines})
        write_table(bars, folder / "prices" / f"{ticker}.csv")
        write_table(news, folder / "news" / f"{ticker}.jsonl")

    last = days[-STEPS - 2]
    scored = primogpt.score(
        folder / "news", market.prices, reader, start=last, end=last, cache=False
    )
    rows = pd.MultiIndex.from_product([Clock().decision_times(days[: -STEPS - 1]), names])
    features = scored.iloc[random.integers(len(scored), size=len(rows))].assign(
        available_at=rows.get_level_values(0), ticker=rows.get_level_values(1)
    )
    features.provenance = scored.provenance
    primogpt.write_features(features, folder / "features.parquet")
    periods = (day.date() for day in (days[-400], days[-100], days[-99], last))
    (folder / "study.toml").write_text(STUDY.format(*periods))
    run_study(folder / "study.toml", folder / "run")


def cpu_seconds(*command):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reader")
    parser.add_argument("folder", type=Path, help="keeps the market and its run for another time")
    parser.add_argument("--tickers", type=int, default=500)
    options = parser.parse_args()
    folder = options.folder
    if not (folder / "run").exists():
        prepare(folder, options.reader, options.tickers)
    for name in ("account", "cache"):
        shutil.rmtree(folder / name, ignore_errors=True)
    os.environ["PRIMO_CACHE"] = str(folder / "cache")
    start_account(folder / "run", folder / "account", cash=1e7)
    step = [sys.executable, "-m", "primocli", "paper", "step", folder / "account"]
    step += ["--news", folder / "news", "--model", options.reader]
    for number, day in enumerate(Clock().sessions("2021-01-04")[BARS - STEPS - 1 : BARS - 1], 1):
        print(f"Step {number}: {cpu_seconds(*step, '--session', day.date()):.1f} s", flush=True)


if __name__ == "__main__":
    main()
