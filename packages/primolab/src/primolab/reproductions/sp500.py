"""Does news pay? Readers that know only earlier years, on a dated universe, after costs."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import primogpt
from primolab.evaluation.finished import FinishedRun
from primolab.experiments.planting import STUDY, plant_edge
from primolab.experiments.runs import run_study
from primolab.grading.grade import grade_signal
from primolab.reproductions.reproduction import Reproduction
from primolab.study.definition import Study, parse_study
from primolab.study.loading import load_study
from primolab.study.tables import Period
from qtcore.errors import InputError
from qtcore.evaluation import metrics
from qtcore.evaluation.statistics import compare_sharpes, holm
from qtcore.storage.files import shipped

READER = "sentence-transformers/all-MiniLM-L6-v2"
NEWS = "news.parquet"
# Whether a wire's updated headline bears its first or its last time is unknown. A release has one.
OUTLETS = {"all-news": None, "press-releases": ["press release"]}
LEARNERS = ("forecast", "rrl", "ppo")
COSTS_BPS = (2, 5)
ACCOUNTS: dict[str, dict[str, Any]] = {
    "neutral": {},
    "long-only": {
        "market": {"shorts": False},
        "compare": {"baselines": ["equal-weight"], "benchmark": "equal-weight"},
    },
}
UNSEEN_YEARS = 2  # at the end of the test period. No setting of the reader was chosen on them.
PLANTED_FEATURE = "direction"
# Each planted edge's correlation with the first day's return, and its half-life in days.
PLANTED = [(0, 0), (0.02, 0), (0.04, 0), (0.08, 0), (0.01, 10)]
PLANTED_SEEDS = 3
DRAWS = 3  # of each planted edge. All the learners get the first, and `forecast` the others.


class Variant(NamedTuple):
    """What sets a run apart from the study file."""

    news: str
    account: str = "neutral"
    cost_bps: int = COSTS_BPS[0]
    restraint: bool = True

    def of(self, study: Study, algorithm: str) -> Study:
        return study.changed(
            agent={"algorithm": algorithm, "restraint": self.restraint},
            market={"cost_bps": self.cost_bps},
            # Without restraint every ablation trains in full, so one of them has to do.
            compare={} if self.restraint else {"ablations": ["no-news"]},
        ).changed(**ACCOUNTS[self.account])

    def name(self, algorithm: str) -> str:
        unrestrained = "" if self.restraint else "-unrestrained"
        return f"{self.news}-{self.account}-{self.cost_bps}bp-{algorithm}{unrestrained}"


VARIANTS = [
    *(Variant("all-news", account, cost) for account, cost in product(ACCOUNTS, COSTS_BPS)),
    Variant("all-news", restraint=False),
    Variant("press-releases"),
]


def study_news(reproduction: Reproduction) -> None:
    changes = reproduction.full or reproduction.own_features or reproduction.seeds is not None
    if reproduction.downloads or changes:
        raise InputError(
            f"sp500 needs --data, a folder with {NEWS}, prices.parquet and members.csv. "
            "Its design is fixed, so it takes no --features, --full or --seeds."
        )
    tables = tomllib.loads(shipped("studies/sp500.toml").read_text("utf-8"))
    design = parse_study(tables, reproduction.data / "sp500.toml")
    work = _Work(reproduction, design)
    studies = {news: design.changed(data={"features": work.score(news)}) for news in OUTLETS}
    for news, study in studies.items():
        work.grade(study, news=news)
    real = [
        row
        for variant, algorithm in product(VARIANTS, LEARNERS)
        for row in work.run(
            variant.name(algorithm), variant.of(studies[variant.news], algorithm), variant._asdict()
        )
    ]
    table = pd.DataFrame(real)
    family = table.groupby(["period", "against"])["raw_p_value"]
    reproduction.add("results", table.assign(p_value=family.transform(holm)))
    for (ic, half_life), draw in product(PLANTED, range(DRAWS)):
        work.plant(studies["all-news"], ic, half_life, draw)
    reproduction.notes = [
        "results: p_value has Holm's correction over the runs, for each period and opponent.",
        "planted: simulated edges in copies of the real data.",
    ]


@dataclass(frozen=True)
class _Work:
    reproduction: Reproduction
    design: Study

    @property
    def periods(self) -> list[Period]:
        """The whole test period, the years on which settings were chosen, and the rest."""
        start, end = test = self.design.data.test
        unseen = end.year - UNSEEN_YEARS + 1
        return [test, Period(start, date(unseen - 1, 12, 31)), Period(date(unseen, 1, 1), end)]

    def score(self, name: str) -> Path:
        """The file of each year's scores, by a reader of the market's labels of earlier years."""
        data, out, step = self.design.data, self.reproduction.out, self.reproduction.step
        news, labels = self.reproduction.data / NEWS, out / "labels.jsonl"
        path = out / f"{name}.parquet"

        def label() -> None:
            end = date(data.test.end.year - 1, 12, 31)
            examples = primogpt.label(news, data.prices, "market", universe=data.universe, end=end)
            primogpt.write_examples(examples, labels, force=True)

        def score() -> None:
            options: dict[str, Any] = {"outlets": OUTLETS[name], "soft": True, "force": True}
            options |= {"universe": data.universe, "end": data.test.end}
            scores = primogpt.score_yearly(
                news, data.prices, READER, labels, out / "readers", **options
            )
            primogpt.write_features(scores, path, force=True)

        step("labels", label)
        step(name, score)
        return path

    def grade(self, study: Study, **labels: Any) -> None:
        for period in self.periods:
            signal = _signal(study, period)
            self.reproduction.add("signal", signal, **labels, period=_years(period))

    def run(self, name: str, study: Study, labels: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Run a study, and set its agent against its benchmark and ablations in each period."""
        run = self._finished(name, study)
        ablations = {ablation: f"{run.strategy}/{ablation}" for ablation in study.ablations}
        opponents = {"benchmark": study.benchmark} | ablations
        for period, (against, opponent) in product(self.periods, opponents.items()):
            names = {"learner": run.strategy, "period": _years(period), "against": against}
            yield labels | names | _compared(run, run.strategy, opponent, period)

    def plant(self, study: Study, ic: float, half_life: int, draw: int) -> None:
        name = f"planted-{ic:g}-half-life-{half_life}-draw-{draw}"
        folder = self.reproduction.out / "inputs" / name
        *others, agent = LEARNERS[:1] if draw else LEARNERS
        study = study.changed(
            agent={"algorithm": agent} | ({"seeds": PLANTED_SEEDS} if others else {}),
            compare={"baselines": others, "ablations": []},
        )
        self.reproduction.step(
            f"inputs/{name}",
            lambda: plant_edge(
                study, folder, PLANTED_FEATURE, ic, half_life=half_life, seed=draw, force=True
            ),
        )
        planted, test = load_study(folder / STUDY), study.data.test
        run = self._finished(name, planted)
        signal = _signal(planted, test).set_index(["feature", "horizon"]).loc[PLANTED_FEATURE]
        found = {"measured_ic": signal.at["1", "ic"], "ic_p_value": signal.at["1", "p_value"]}
        rows = [
            found | {"learner": learner} | _compared(run, learner, study.benchmark, test)
            for learner in (*others, agent)
        ]
        self.reproduction.add("planted", pd.DataFrame(rows), ic=ic, half_life=half_life, draw=draw)

    def _finished(self, name: str, study: Study) -> FinishedRun:
        folder, runner = self.reproduction.out / name, self.reproduction.runner
        self.reproduction.step(name, lambda: run_study(study, folder, runner=runner, force=True))
        return FinishedRun(folder)


def _signal(study: Study, period: Period) -> pd.DataFrame:
    data, (start, end) = study.data, period
    [features] = data.each("features")
    grade = grade_signal(features, data.prices, universe=data.universe, start=start, end=end)
    columns = ["feature", "horizon", "observations", "ic", "standard_error", "p_value"]
    return grade.signal[[*columns, "detectable_ic", "break_even_bps", "break_even_error"]]


def _compared(run: FinishedRun, strategy: str, opponent: str, period: Period) -> dict[str, float]:
    """A strategy's figures in a period, as means over its seeds, and its lead over an opponent."""
    rows = np.flatnonzero((run.dates >= str(period.start)) & (run.dates <= str(period.end)))
    [ours], [theirs] = run.returns(strategy, rows), run.returns(opponent, rows)
    year = run.periods_per_year
    lead = compare_sharpes(ours, theirs, year)
    return {
        "annual_return": metrics.annual_return(ours, year).mean(),
        "sharpe": metrics.sharpe_ratio(ours, year).mean(),
        "sharpe_difference": lead.estimate,
        "low": lead.low,
        "high": lead.high,
        "raw_p_value": lead.p_value,
    }


def _years(period: Period) -> str:
    return f"{period.start.year}-{period.end.year}"
