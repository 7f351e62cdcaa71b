"""The whole pipeline on a simulated market, whose headlines carry a known signal."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from primogpt import Recipe, finetune, make_example, score, write_examples, write_features
from primolab.demo.headlines import TO_LEARN_FROM, UNSEEN
from primolab.evaluation.results import Results
from primolab.experiments.runs import run_study
from primolab.study.extensions import Extensions
from qtcore.clock import Clock
from qtcore.progress import console
from qtcore.simulation.markets import simulate_market
from qtcore.simulation.tables import Simulation
from qtcore.storage.workspace import resumable
from qtcore.storage.writing import write_table

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NOTICE = "The market and its headlines are simulated, so these figures say nothing of real ones."
STUDY = """\
# A simulated market.
[data]
prices = "prices.csv"
features = "features.csv"
train = [{}, {}]
test = [{}, {}]

[market]
impact = 0  # which the oracle takes no account of

[agent]
algorithm = "ppo"
"""


@dataclass(frozen=True)
class Demo:
    """Accuracies are of the sentiment of headlines that the model was not trained on."""

    base_accuracy: float
    tuned_accuracy: float
    results: Results

    def sharpe(self, strategy: str) -> float:
        """The median seed's, in the test period."""
        metrics = self.results.metrics
        return float(metrics.loc[metrics["strategy"] == strategy, "sharpe"].median())

    def lines(self) -> list[str]:
        agent, oracle = self.sharpe("ppo"), self.sharpe("oracle")
        return [
            f"On headlines it had not seen, the tuned model got {self.tuned_accuracy:.0%} of the "
            f"sentiments right, and the base model {self.base_accuracy:.0%}.",
            f"Out of sample, the agent's Sharpe ratio is {agent:.2f}: {agent / oracle:.0%} of the "
            f"{oracle:.2f} of an oracle that knows the signal.",
            NOTICE,
        ]


def run_demo(
    out: str | Path, *, model: str | Path = MODEL, days: int = 4_000, force: bool = False
) -> Demo:
    """Run the whole pipeline on a simulated market: fine-tune, score, train and report.

    Parameters
    ----------
    out
        The folder for the files of every step.
    model
        The hub name or folder of the model to fine-tune.
    days
        The number of sessions to simulate.
    force
        Replace an earlier demo in `out`.

    Returns
    -------
    Demo
        The `results` of the run. Its `lines()` sum them up.
    """
    out = Path(out)
    work = f"{model} {days}"
    with resumable(out, work, force, in_place=True, unlisted=["adapter/primo.json"]) as workspace:
        console.print(f"1/4 Simulating {days:,} days of a market whose headlines move its price")
        market = simulate_market(days=days, feature="sentiment")
        news = _news(market)
        write_table(market.prices, out / "prices.csv")
        write_table(news, out / "news.jsonl")
        write_examples(_examples(market), out / "examples.json", force=True)

        adapter = out / "adapter"
        recipe = Recipe.load("cpu", epochs=2, learning_rate=1e-3, validation_share=0)
        workspace.step(
            f"2/4 Fine-tuning {model} with QLoRA",
            lambda: finetune(out / "examples.json", model, adapter, recipe, force=True),
        )

        console.print("3/4 Scoring the headlines with the base model and with the tuned one")
        base, tuned = (score(news, market.prices, one, cache=False) for one in (model, adapter))
        write_features(tuned, out / "features.csv", force=True)

        console.print("4/4 Training agents on the tuned model's features")
        study, split = out / "study.toml", days * 3 // 4
        study.write_text(STUDY.format(*market.sessions[[0, split - 1, split, -1]].date))
        oracle = Extensions(strategies={"oracle": market.oracle(market.sessions[split])})
        results = run_study(study, out / "run", extensions=oracle, force=True, notes=[NOTICE])
    return Demo(_accuracy(base, market), _accuracy(tuned, market), results)


def _news(market: Simulation) -> pd.DataFrame:
    """One headline before each open, in the tone of that day's expected return."""
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "published_at": market.features["available_at"] - pd.Timedelta(hours=2),
            "ticker": market.features["ticker"],
            "headline": [random.choice(UNSEEN[tone]) for tone in market.features["sentiment"]],
            "summary": "",
            "source": "Simulation",
        }
    )


def _examples(market: Simulation) -> list[dict[str, Any]]:
    """Instruction data from before the market starts, with scores that follow from the tone."""
    random, ticker = np.random.default_rng(0), market.prices["ticker"].iloc[0]
    day = Clock().shift(market.sessions[0], -1)
    return [
        make_example(ticker, day, random.normal(0, 0.015), [headline], [2 * abs(tone), *[tone] * 6])
        for tone, headlines in TO_LEARN_FROM.items()
        for headline in headlines * 2
    ]


def _accuracy(features: pd.DataFrame, market: Simulation) -> float:
    both = features.merge(market.features, on=["ticker", "available_at"], suffixes=("", "_true"))
    return float((both["sentiment"] == both["sentiment_true"]).mean())
