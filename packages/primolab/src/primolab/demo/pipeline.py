"""The demo's steps, from simulated headlines to a report."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from primogpt import ReaderRecipe, finetune, label, score, write_examples, write_features
from primolab.demo.market import last_early_day, simulate_news
from primolab.evaluation.results import Results
from primolab.experiments.runs import run_study
from primolab.grading.grade import grade_signal
from primolab.grading.results import Grade
from primolab.study.extensions import Extensions
from qtcore.progress import console
from qtcore.storage.workspace import resumable
from qtcore.storage.writing import write_table

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
RECIPE = {"epochs": 1, "validation_share": 0}
TICKERS = 60
NOTICE = "The market and its headlines are simulated, so these figures say nothing of real ones."
STUDY = """\
# A simulated market. The reader's labels end before the training period.
[data]
prices = "prices.csv"
universe = "members.csv"
features = "features.csv"
train = [{0:%F}, {1:%F}]
test = [{2:%F}, {3:%F}]

[market]
shorts = true
cost_bps = {cost_bps}

[agent]
algorithm = "ppo"

[compare]
baselines = ["cash", "forecast"]
"""


@dataclass(frozen=True)
class Demo:
    """What the demo found.

    Attributes
    ----------
    tone_correlation
        The correlation of the reader's `direction` with the true tone of the scored headlines.
    grade
        The signal test of the scores in the training period.
    results
        The study's tables and verdict.
    """

    tone_correlation: float
    grade: Grade
    results: Results

    def sharpe(self, strategy: str) -> float:
        """The strategy's Sharpe ratio in the test period, as the mean over its seeds."""
        metrics = self.results.metrics
        return float(metrics.loc[metrics["strategy"] == strategy, "sharpe"].mean())

    def lines(self) -> list[str]:
        """The summary that the command ends with."""
        return [
            "The reader learned from price moves alone, and its scores correlate "
            f"{self.tone_correlation:.2f} with the true tone of the later headlines.",
            f"Out of sample and after costs, the agent's Sharpe ratio is {self.sharpe('ppo'):.2f}. "
            f"An oracle that knows the expected returns has {self.sharpe('oracle'):.2f}.",
        ]


def run_demo(
    out: str | Path,
    *,
    model: str | Path = MODEL,
    days: int = 4_000,
    seed: int = 0,
    force: bool = False,
) -> Demo:
    """Simulate a market with headlines, train a reader on it, and grade and trade its scores.

    The first tenth of the days gives the reader its labels. The agents train on the first half of
    the rest, and are tested on the second.

    Parameters
    ----------
    out
        The folder for every step's files.
    model
        The encoder that becomes the reader, or a language model for QLoRA.
    days
        The number of sessions. With far fewer, the edge is too weak to be found.
    seed
        The seed of the market.
    force
        Replace an earlier demo in `out`.

    Returns
    -------
    Demo
        The `grade` of the scores, and the study's `results`.
    """
    out = Path(out)
    work = f"{model} {days} {seed}"
    with resumable(out, work, force, in_place=True, unlisted=["adapter/primo.json"]) as workspace:
        console.print(f"1/5 Simulating {days:,} days of prices and headlines for {TICKERS} tickers")
        news, market = simulate_news(TICKERS, days, seed)
        prices, members = market.prices, out / "members.csv"
        write_table(news, out / "news.jsonl")
        write_table(prices, out / "prices.csv")
        write_table(market.universe, members)
        labels_end = last_early_day(market)
        later = market.sessions[market.sessions > labels_end]
        train, test = later[: len(later) // 2], later[len(later) // 2 :]

        workspace.step(
            f"2/5 Training a reader on how prices reacted to the news up to {labels_end:%F}",
            lambda: _train_reader(
                label(news, prices, "market", universe=members, end=labels_end), model, out
            ),
        )

        console.print("3/5 Scoring the later headlines")
        features = score(
            news, prices, out / "reader", soft=True, cache=False, universe=members, start=train[0]
        )
        write_features(features, out / "features.csv", force=True)

        console.print(f"4/5 Grading the scores up to {train[-1]:%F}, before the test period")
        grade = grade_signal(
            out / "features.csv",
            prices,
            out / "grade",
            universe=members,
            end=train[-1],
            force=True,
            notes=[NOTICE],
        )

        console.print("5/5 Training agents with the news, without it and with it shuffled")
        study = out / "study.toml"
        study.write_text(STUDY.format(*train[[0, -1]], *test[[0, -1]], **market.market))
        oracle = Extensions(strategies={"oracle": market.oracle(test[0])})
        results = run_study(study, out / "run", extensions=oracle, force=True, notes=[NOTICE])
    both = features.merge(market.features, on=["ticker", "available_at"])
    return Demo(both["direction"].corr(both["sentiment"]), grade, results)


def _train_reader(labels: pd.DataFrame, model: str | Path, out: Path) -> None:
    from primogpt.models.source import ModelSource

    write_examples(labels, out / "examples.json", force=True)
    recipe = ReaderRecipe.model_validate(RECIPE) if ModelSource(model).is_encoder else None
    finetune(out / "examples.json", model, out / "reader", recipe, force=True)
