"""A learner from outside the packages gets all that Primo's own get."""

from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

from primolab import backtest_run, decide, run_locally, run_study, tune_study
from primorl import Learner, Model, register_learner
from primorl.registry import LEARNERS
from qtcore import follow
from support.markets import write_study


class Slopes(Model):
    def __init__(self, slopes):
        self.slopes = slopes

    def trader(self, panel):
        def strategy(history):
            news = np.column_stack([scores[-1] for scores in history.news.values()])
            return (news @ self.slopes > 0) / len(history.tickers)

        return follow(strategy)

    def save(self, folder):
        np.save(folder / "slopes.npy", self.slopes)


class Ridge(Learner):
    memoryless: ClassVar = True
    algorithm: str = "ridge"
    penalty: float = 1.0

    def fit(self, training, validation, seed):
        panel = training.panel
        news = np.vstack(panel.news[panel.first :])
        moves = (panel.candles.close / panel.candles.open - 1)[panel.first :].ravel()
        drawn = np.random.default_rng(seed).integers(len(moves), size=len(moves))
        news, moves, ridge = news[drawn], moves[drawn], self.penalty * np.eye(news.shape[1])
        return Slopes(np.linalg.solve(news.T @ news + ridge, news.T @ moves))

    def load(self, folder):
        return Slopes(np.load(folder / "slopes.npy"))


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(LEARNERS, "items", dict(LEARNERS.items))
    register_learner(Ridge)


HERE = partial(run_locally, workers=1)
VALIDATION = "validation = [2023-11-01, 2023-12-29]"


def test_it_is_tuned_run_saved_and_asked_for_orders(tmp_path):
    tables = "[agent]\nalgorithm = 'ridge'\nseeds = 2\n[walk_forward]\nevery = 21\n"
    tables += "[compare]\nbaselines = ['buy-and-hold']\n[tune.space]\npenalty = [1, 1e4]"
    tuning = tune_study(
        write_study(tmp_path, tables, data=VALIDATION), tmp_path / "tuned", runner=HERE
    )
    assert tuning.trials["validation_sharpe"].nunique() == 2

    results = run_study(tmp_path / "tuned/best.toml", tmp_path / "run", runner=HERE)
    assert results.metrics["strategy"].value_counts().to_dict() == {
        **dict.fromkeys(["ridge", "ridge/no-news", "ridge/shuffled-news"], 2),
        **dict.fromkeys(["ridge-ensemble", "buy-and-hold"], 1),
    }
    assert len(list(tmp_path.glob("run/agents/*/slopes.npy"))) == 3 * 2 * 2
    again = backtest_run(tmp_path / "run", tmp_path / "again")
    pd.testing.assert_frame_equal(again.trades, results.trades)

    trades = results.trades.query("strategy == 'ridge' and seed == 1")
    first = trades[trades["date"] == trades["date"].min()]
    decision = decide(tmp_path / "run", cash=100_000, session=first["date"].min(), seed=1)
    assert decision.shares == pytest.approx(dict(first[["ticker", "shares"]].to_numpy()), rel=0.02)


def test_a_rule_can_be_the_agent_and_be_tuned(tmp_path):
    tables = "[agent]\nalgorithm = 'ma'\n[compare]\nbaselines = ['ma-5', 'ma-40']\nablations = []\n"
    study = write_study(tmp_path, tables + "[tune.space]\nbars = [5, 40]", data=VALIDATION)
    best = tune_study(study, tmp_path / "tuned", runner=HERE).best
    sharpes = run_study(best, tmp_path / "run").metrics.set_index("strategy")["sharpe"]
    assert sharpes["ma"] == sharpes[f"ma-{best.agent.bars}"]
    assert sharpes["ma-5"] != sharpes["ma-40"]


def test_a_learner_cannot_take_the_name_of_one_of_primos():
    class Impostor(Ridge):
        algorithm: str = "ppo"

    with pytest.raises(ValueError, match="already has a learner named 'ppo'"):
        register_learner(Impostor)
