"""CPU seconds of every command and public function, on simulated markets of four sizes.

    python benchmarks/sweep.py [--only PATTERN] [--sizes 1x3 50x3] [--seed N] [--profile]

A size is tickers x years. The usual study is 5x3, so 50x3 and 5x30 are ten times as large. Commands
are timed in a fresh process, with their imports, and functions without. Agents train briefly, and
the language models are tiny ones with random weights, so the times are those of Primo's own work.
"""

import argparse
import cProfile
import io
import os
import pstats
import re
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, redirect_stderr
from functools import cached_property, partial
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd

import primogpt
import primolab
import primorl
import primoserve
import qtcore
from qtcore.strategies import equal_weight

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))  # for its tiny models

SESSIONS_SCORED, EXAMPLES_TUNED = 20, 64
STUDY = """
[data]
prices = "prices.csv"
features = "features.csv"
train = [{}, {}]
validation = [{}, {}]
test = [{}, {}]
[agent]
restraint = false
steps = 20_000
seeds = 2
[compare]
ablations = []
[tune.space]
learning_rate = [0.001, 0.003]
"""


class Inputs:
    """One market's files in the working folder. Each is made when a row first asks for it."""

    def __init__(self, tickers, years, articles, seed):
        self.simulate = partial(
            qtcore.simulate_market,
            *(tickers, 252 * years, seed),
            kind="long-only",
            start=f"{2025 - years}-01-03",
        )
        self.market, self.articles_a_day, self.seed = self.simulate(), articles, seed
        self.bars, self.scores = self.market.prices, self.market.features
        self.days = [str(day.date()) for day in self.market.sessions]
        self.recent, self.last = self.days[-SESSIONS_SCORED], self.days[-1]
        self.last_session = {"start": self.last, "end": self.last}
        self.rules = primorl.market_rules()
        for name, table in {"prices.csv": self.bars, "features.csv": self.scores}.items():
            made(name, partial(qtcore.write_table, table))
        cuts = [0, *(int(share * len(self.days)) for share in (0.7, 0.8)), len(self.days) - 5]
        ends = [self.days[cuts[n + end] - end] for n in range(3) for end in (0, 1)]
        Path("study.toml").write_text(STUDY.format(*ends))

    def __getitem__(self, name):
        return getattr(self, name)

    @property
    def out(self):
        return Path(tempfile.mkdtemp(dir="scratch"), "out")

    @cached_property
    def articles(self):
        random, names = np.random.default_rng(self.seed), self.bars["ticker"].unique()
        count = len(self.bars) * self.articles_a_day
        letters = np.array(list("etaoinshrdlucmfw"))
        words = ["".join(random.choice(letters, size)) for size in random.integers(2, 10, 5_000)]
        phrases = pd.Series([" ".join(five) for five in random.choice(words, (20_000, 5))])
        parts = [phrases.sample(count, replace=True, random_state=random).array for _ in range(8)]
        opens = qtcore.Clock().opens(self.market.sessions).repeat(count // len(self.days))
        return pd.DataFrame(
            {
                "ticker": random.choice(names, count),
                "published_at": opens - pd.to_timedelta(random.integers(600, 80_000, count), "s"),
                "headline": parts[0] + ": " + parts[1],
                "summary": sum((". " + part for part in parts[3:]), parts[2]),
            }
        )

    @cached_property
    def news(self):
        return made("news.jsonl", lambda path: qtcore.write_table(self.articles, path))

    @cached_property
    def price_files(self):
        def write(folder):
            for ticker, bars in self.bars.groupby("ticker"):
                qtcore.write_table(bars, folder / f"{ticker}.csv")

        return made("prices", write)

    @cached_property
    def universe(self):
        spells = self.bars.groupby("ticker")["date"].min().rename("start_date").reset_index()
        return made("members.csv", partial(qtcore.write_table, spells.assign(end_date=None)))

    @cached_property
    def context(self):
        table = self.scores[["ticker", "available_at"]].assign(size=self.scores.index % 7)
        return made("context.csv", partial(qtcore.write_table, table))

    @cached_property
    def recent_news(self):
        return self.articles[self.articles["published_at"] >= pd.Timestamp(self.recent, tz="UTC")]

    @cached_property
    def selection(self):
        return primogpt.select_days(self.recent_news, self.bars)

    @cached_property
    def examples(self):
        """The days that are scored, with labels drawn at random."""
        random = np.random.default_rng(self.seed)
        rows = zip(self.selection.days, self.selection.rows["session"], strict=True)
        return [
            primogpt.make_example(day.ticker, date, day.move, day.articles, random.choice(2, 7))
            for day, date in rows
            if day.articles
        ]

    @cached_property
    def labels(self):
        return made("labels.jsonl", partial(primogpt.write_examples, self.examples))

    @cached_property
    def few_labels(self):
        return made("few.jsonl", partial(primogpt.write_examples, self.examples[:EXAMPLES_TUNED]))

    @cached_property
    def market_labels(self):
        """Of one ticker, from a year before the days that are scored."""
        period = {"start": self.days[-600], "end": self.days[-300]}
        return primogpt.label(
            self.articles, self.bars, "market", tickers=self.bars["ticker"][:1].tolist(), **period
        )

    @cached_property
    def bert(self):
        from support.tiny_bert import build_tiny_bert

        return made("../bert", build_tiny_bert)

    @cached_property
    def llama(self):
        from support.tiny_llama import build_tiny_llama

        return made("../llama", build_tiny_llama).resolve()

    @cached_property
    def reader(self):
        return made("../reader", partial(primogpt.finetune, self.few_labels, str(self.bert)))

    @cached_property
    def adapter(self):
        return made("../adapter", partial(primogpt.finetune, self.few_labels, str(self.llama)))

    @cached_property
    def run(self):
        return made("runs/ppo", partial(run_study, "study.toml"))

    @cached_property
    def other_run(self):
        return made("runs/forecast", partial(run_study, self.study("forecast")))

    def study(self, algorithm):
        agent = {"algorithm": algorithm, "restraint": False}
        data, compare = primolab.load_study("study.toml").data, {"ablations": []}
        return primolab.parse_study({"data": data, "agent": agent, "compare": compare})

    @property
    def account(self):
        """A fresh copy of an account that has decided the three sessions before the last."""

        def trade(path):
            primolab.start_account(self.run, path, cash=1e7)
            for day in self.days[-4:-1]:
                primolab.step_account(path, session=day)

        return shutil.copytree(made("account", trade), self.out)

    @cached_property
    def panel(self):
        return self.rules.build_panel(self.bars, self.scores).warmed_up()

    @cached_property
    def agent_folder(self):
        return min((self.run / "agents").glob("ppo*"))

    @cached_property
    def agent(self):
        return primorl.Agent.load(self.agent_folder)

    @cached_property
    def record(self):
        return qtcore.backtest(self.panel, self.rules, qtcore.follow(equal_weight()))

    @cached_property
    def client(self):
        from fastapi.testclient import TestClient

        app = primoserve.create_app(self.run.parent, scorer=primogpt.Scorer(str(self.reader)))
        return TestClient(app, base_url="http://localhost")


def made(name, make):
    if not (path := Path(name)).exists():
        make(path)
    return path


def in_this_process(function):
    return partial(function, runner=partial(primolab.run_locally, workers=1))


run_study = in_this_process(primolab.run_study)
NEWS = "--news {news} --prices prices.csv"
COMMANDS = {
    "--help": "",
    "convert prices": "prices.csv --out {out}.parquet",
    "convert news": "{news} --out {out}.parquet",
    "convert features": "features.csv --out {out}.parquet",
    "label --dry-run": NEWS + " --teacher openai:gpt-4o",
    "label --teacher market": NEWS + " --out {out}.jsonl",
    "finetune, a reader": "--data {few_labels} --model {bert} --out {out}",
    "finetune, an adapter": "--data {few_labels} --model {llama} --out {out}",
    "export": "{adapter} --out {out}",
    "score, with a reader": NEWS + " --model {reader} --start {recent} --out {out}.csv --no-cache",
    "grade --prices prices.csv": "--features features.csv --out {out}",
    "audit": "study.toml",
    "plant": "study.toml --feature sentiment --ic 0.02 --out {out}",
    "run": "study.toml --out {out} --workers 1",
    "tune": "study.toml --out {out} --workers 1",
    "backtest": "{run} --cost-bps 20 --out {out}",
    "transfer": "{run} --out {out} --workers 1",
    "compare": "{run} {other_run} --out {out}",
    "decide": "{run} --cash 10000000 --session {last}",
    "paper start": "{run} --out {out}",
    "paper step": "{account} --session {last}",
    "paper move": "{account} {other_run}",
    "paper report": "{account} --out {out}",
}


def request(inputs, path, body=None):
    send = partial(inputs.client.request, "POST" if body else "GET", path, json=body)
    send()  # a run's first request reads its files
    return lambda: send().raise_for_status()


def step_through(env, steps=200):
    env.reset(seed=0)
    for _ in range(steps):
        if any(env.step(env.action_space.sample())[2:4]):
            env.reset()


def trade(inputs, make_trader):
    panel, rules = inputs.panel, inputs.rules
    return lambda: qtcore.backtest(panel, rules, make_trader(panel)).trades()


# Each row makes its inputs, and gives the call to time.
FUNCTIONS = {
    "read_prices": lambda m: partial(qtcore.read_prices, "prices.csv"),
    "read_prices, a file for each ticker": lambda m: partial(qtcore.read_prices, m.price_files),
    "read_news": lambda m: partial(qtcore.read_news, m.news),
    "read_features": lambda m: partial(qtcore.read_features, "features.csv"),
    "read_context": lambda m: partial(qtcore.read_context, m.context),
    "read_universe": lambda m: partial(qtcore.read_universe, m.universe),
    "convert": lambda m: partial(qtcore.convert, "prices", "prices.csv", f"{m.out}.parquet"),
    "write_table, of the prices": lambda m: partial(qtcore.write_table, m.bars, f"{m.out}.csv"),
    "simulate_market": lambda m: m.simulate,
    "simulate_news": lambda m: partial(primolab.simulate_news, *m.simulate.args, start=m.days[0]),
    "build_panel": lambda m: partial(qtcore.build_panel, m.bars, m.scores),
    "backtest, of equal weights": lambda m: trade(m, lambda _: qtcore.follow(equal_weight())),
    "backtest, of an agent": lambda m: trade(m, m.agent.trader),
    "ensemble_trader": lambda m: trade(m, partial(primorl.ensemble_trader, [m.agent] * 2)),
    "measure": lambda m: partial(qtcore.measure, m.record, 252),
    "compare_sharpes": lambda m: partial(
        qtcore.compare_sharpes, m.record.returns, m.record.returns[::-1], 252
    ),
    "deflated_sharpe": lambda m: partial(qtcore.deflated_sharpe, m.record.returns, 252),
    "diebold_mariano": lambda m: partial(
        qtcore.diebold_mariano, m.record.returns, m.record.returns[::-1]
    ),
    "select_days": lambda m: partial(primogpt.select_days, m.articles, m.bars),
    "select_days, anonymised": lambda m: partial(
        primogpt.select_days, m.articles, m.bars, universe=m.universe, anonymise=True
    ),
    "label, by the market": lambda m: partial(primogpt.label, m.articles, m.bars, "market"),
    "write_examples": lambda m: partial(primogpt.write_examples, m.examples, f"{m.out}.jsonl"),
    "read_examples": lambda m: partial(primogpt.read_examples, m.labels),
    "finetune, a reader": lambda m: partial(primogpt.finetune, m.few_labels, str(m.bert), m.out),
    "export": lambda m: partial(primogpt.export, str(m.adapter), m.out),
    "score, with a reader": lambda m: partial(
        primogpt.score, m.recent_news, m.bars, str(m.reader), cache=False
    ),
    "score, one session with an adapter": lambda m: partial(
        primogpt.score, m.recent_news, m.bars, str(m.adapter), cache=False, **m.last_session
    ),
    "score_yearly": lambda m: partial(
        primogpt.score_yearly,
        m.recent_news,
        m.bars,
        str(m.bert),
        m.market_labels,
        m.out,
        cache=False,
    ),
    "write_features": lambda m: partial(
        primogpt.write_features,
        primogpt.score(m.recent_news, m.bars, str(m.reader)),
        f"{m.out}.csv",
    ),
    "grade_model": lambda m: partial(primogpt.grade_model, str(m.reader), m.labels, cache=False),
    "grade_labels": lambda m: partial(primogpt.grade_labels, m.scores, m.labels),
    "grade_prices": lambda m: partial(primogpt.grade_prices, m.scores, m.bars),
    "grade_signal": lambda m: partial(primolab.grade_signal, m.scores, m.bars, m.out),
    "make_market": lambda m: partial(primorl.make_market, m.bars, m.scores),
    "200 steps of Gymnasium": lambda m: partial(
        step_through, gymnasium.make("PrimoRL-v0", prices=m.bars, features=m.scores)
    ),
    "train": lambda m: partial(
        primorl.train, m.panel, m.rules, primorl.agent_settings(steps=20_000, restraint=False)
    ),
    "Agent.load": lambda m: partial(primorl.Agent.load, m.agent_folder),
    "load_study": lambda m: partial(primolab.load_study, "study.toml"),
    "audit_study": lambda m: partial(primolab.audit_study, "study.toml"),
    "run_study, with forecast": lambda m: partial(run_study, m.study("forecast"), m.out),
    "run_study, with rrl": lambda m: partial(run_study, m.study("rrl"), m.out),
    "backtest_run": lambda m: partial(primolab.backtest_run, m.run, m.out),
    "compare_runs": lambda m: partial(primolab.compare_runs, [m.run, m.other_run], m.out),
    "decide": lambda m: partial(primolab.decide, m.run, cash=1e7, session=m.last),
    "start_account": lambda m: partial(primolab.start_account, m.run, m.out),
    "step_account": lambda m: partial(primolab.step_account, m.account, session=m.last),
    "move_account": lambda m: partial(primolab.move_account, m.account, m.other_run),
    "report_account": lambda m: partial(primolab.report_account, m.account, m.out),
    "GET /": lambda m: request(m, "/"),
    "GET /runs": lambda m: request(m, "/runs"),
    "GET /runs/NAME/report": lambda m: request(m, "/runs/ppo/report"),
    "POST /runs/NAME/decide": lambda m: request(
        m, "/runs/ppo/decide", {"cash": 1e7, "session": m.last}
    ),
    "POST /score": lambda m: request(
        m, "/score", {"days": [{"ticker": "SIM1", "articles": [{"headline": "Profit soars"}]}]}
    ),
}


def time_command(name, arguments, inputs):
    line = f"{name.partition(',')[0]} {arguments.format_map(inputs)}"
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(
        [sys.executable, "-m", "primocli", *shlex.split(line)], capture_output=True, text=True
    )
    if done.returncode and not (name == "audit" and done.stdout):  # 1 stands for a finding there
        raise RuntimeError(done.stderr)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def time_function(prepare, warmed, profile, inputs):
    """The first call imports and compiles, so it does not count. A quick call is repeated too."""
    call, start = prepare(inputs), time.process_time()
    call()
    seconds = time.process_time() - start
    if prepare not in warmed or seconds < 0.5:
        call, start = prepare(inputs), time.process_time()
        call()
        seconds = min(seconds, time.process_time() - start)
    warmed.add(prepare)
    if profile:
        call = prepare(inputs)
        with cProfile.Profile() as profiler:
            call()
        pstats.Stats(profiler).sort_stats("cumulative").print_stats("primo|qtcore", 25)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the rows to time")
    parser.add_argument("--sizes", nargs="+", default=["1x3", "50x3", "500x3", "5x30"])
    parser.add_argument("--articles", type=int, default=2, help="for each ticker and session")
    parser.add_argument("--seed", type=int, default=int(time.time()), help="by default, a new one")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the inputs of a --seed")
    parser.add_argument("--profile", action="store_true", help="show where functions spend time")
    options, warmed = parser.parse_args(), set()
    # The functions come first, and so compile the kernels that the commands use.
    rows = {
        name: partial(time_function, row, warmed, options.profile)
        for name, row in FUNCTIONS.items()
    }
    rows |= {f"primo {name}": partial(time_command, name, line) for name, line in COMMANDS.items()}
    rows = {name: row for name, row in rows.items() if re.search(options.only, name)}
    seconds = pd.DataFrame(np.nan, list(rows), options.sizes)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PRIMO_CACHE"] = str(Path(scratch, "cache"))
        for size in options.sizes:
            folder = (options.keep or Path(scratch)) / f"{size}-{options.articles}-{options.seed}"
            (folder / "scratch").mkdir(parents=True, exist_ok=True)
            with chdir(folder):
                inputs = Inputs(*map(int, size.split("x")), options.articles, options.seed)
                for name, row in rows.items():
                    try:
                        with redirect_stderr(io.StringIO()):
                            seconds.loc[name, size] = row(inputs)
                        print(f"{size} {name}: {seconds.loc[name, size]:.3f}", file=sys.stderr)
                    except Exception as error:
                        print(f"{size} {name} failed: {error!r}", file=sys.stderr)
                shutil.rmtree("scratch")
    print(f"Seed {options.seed}", seconds.round(2).to_string(), sep="\n")
    sys.exit(seconds.isna().any(axis=None).item())


if __name__ == "__main__":
    main()
