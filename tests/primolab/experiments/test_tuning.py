from functools import partial

import pandas as pd
import pytest

from primolab import load_study, run_locally, tune_study
from qtcore import read_prices, write_table
from support.markets import write_study
from support.runs import UNRESTRAINED

VALIDATION = "validation = [2023-11-01, 2023-12-29]"
AGENT = "[agent]\nsteps = 512\ncopies = 16\nbatch_size = 128\nseeds = 1\n" + UNRESTRAINED
TPE = f"""{AGENT}[tune]\nmethod = "tpe"\ntrials = 10
[tune.space]\nhidden = [[8], [8, 8]]\ngamma = {{ low = 0, high = 1 }}
learning_rate = {{ low = 1e-3, high = 0.1, log = true }}"""
here = partial(run_locally, workers=1)


def test_a_grid_tries_every_point_and_the_best_study_counts_them(primo, tmp_path):
    tables = f"{AGENT}[tune.space]\ngamma = [0.0, 0.9]\nlearning_rate = [0.001, 0.03]"
    study = write_study(tmp_path, tables, data=VALIDATION)
    assert primo("tune", study, "--out", tmp_path / "tuned", "--workers", 1).status == 0
    trials = pd.read_csv(tmp_path / "tuned/trials.csv")
    best, top = load_study(tmp_path / "tuned/best.toml"), trials["validation_sharpe"].idxmax()
    assert len(trials.drop_duplicates(["gamma", "learning_rate"])) == 4
    assert [best.agent.gamma, best.agent.learning_rate] == trials.iloc[top, 1:3].tolist()
    assert best.compare.tuning_sharpes == pytest.approx(trials["validation_sharpe"].tolist())


def test_the_window_and_the_reward_are_searched_and_end_up_under_market(tmp_path):
    tables = f"{AGENT}[tune.space]\nwindow = [1, 3]\nreward = ['Return', 'differential-sharpe']"
    tuning = tune_study(
        write_study(tmp_path, tables, data=VALIDATION), tmp_path / "tuned", runner=here
    )
    trials, best = tuning.trials, load_study(tmp_path / "tuned/best.toml").market
    assert trials["validation_sharpe"].nunique() == 4
    assert [best.window, best.reward] == trials.iloc[
        trials["validation_sharpe"].argmax(), :2
    ].tolist()


def test_tpe_resumes_to_the_same_trials_and_never_sees_the_test_period(tmp_path):
    study = write_study(tmp_path, TPE, data=VALIDATION)
    whole = tune_study(study, tmp_path / "whole", runner=here).trials

    prices = read_prices(tmp_path / "prices.csv")
    prices.loc[prices["date"] >= "2024-01-01", ["open", "high", "low", "close", "adj_close"]] *= 2
    write_table(prices, tmp_path / "prices.csv")
    trained = []

    def interrupted_once(jobs):
        here(jobs)
        trained.append(len(jobs))
        if len(trained) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tune_study(study, tmp_path / "resumed", runner=interrupted_once)
    resumed = tune_study(study, tmp_path / "resumed", runner=interrupted_once).trials
    assert whole["gamma"].nunique() == 10
    assert trained == [4, 4, 0, 0, 2]
    pd.testing.assert_frame_equal(resumed, whole)


def test_a_search_needs_no_test_days_even_in_a_walk_forward(tmp_path):
    tables = f"{AGENT}[walk_forward]\nevery = 21\n[tune.space]\ngamma = [0.0, 0.9]"
    study = write_study(tmp_path, tables, data=VALIDATION)
    whole = tune_study(study, tmp_path / "whole", runner=here).trials
    prices = read_prices(tmp_path / "prices.csv")
    write_table(prices[prices["date"] <= "2023-12-29"], tmp_path / "prices.csv")
    pd.testing.assert_frame_equal(tune_study(study, tmp_path / "cut", runner=here).trials, whole)


@pytest.mark.parametrize(
    ("data", "space", "message"),
    [
        ("", "gamma = [0.5]", "validation"),
        (VALIDATION, "gama = [0.5]", "study.toml: tune.space: gama: unknown key"),
        (VALIDATION, "gamma = [0.5, 2]", "less than or equal to 1"),
        (VALIDATION, "gamma = 0.5", "tune.space.gamma.list: Input should be a valid list"),
        (VALIDATION, "gamma = { low = 0.5 }", "tune.space.gamma.span.high: Field required"),
        (VALIDATION, "anneal = { low = 0, high = 1 }\n[tune]\nmethod = 'tpe'", "[true, false]"),
        (VALIDATION, f"steps = {[*range(1, 200)]}\ncopies = {[*range(1, 200)]}", "at most 10,000"),
        (VALIDATION, "cost_bps = [0, 5]", "cost_bps is a term of the market"),
        (VALIDATION, "window = [0, 5]", "tune.space: window"),
        (VALIDATION, "seeds = [1, 2]", "seeds cannot be tuned"),
        (VALIDATION, "gamma = { low = 0.1, high = 0.9 }", "list of values"),
    ],
)
def test_a_search_that_cannot_work_is_refused(primo, tmp_path, data, space, message):
    study = write_study(tmp_path, f"{AGENT}[tune.space]\n{space}", data=data)
    result = primo("tune", study, "--out", tmp_path / "tuned")
    assert (result.status, message in result.err) == (2, True)
    assert not list(tmp_path.glob("*tuned*"))
