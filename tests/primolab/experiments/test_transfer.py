from functools import partial

import numpy as np
import pandas as pd
import pytest

from primolab import backtest_run, decide, load_study, run_locally, run_study, transfer_run
from primolab.experiments.transfer import summarise
from qtcore import InputError, read_features, read_prices, write_table
from support.markets import write_study

here = partial(run_locally, workers=1)
STUDY = """[market]\nenv = "rl4fin"\n[agent]\nsteps = 2_000\nlearning_starts = 64\nseeds = 2
restraint = false
[compare]\nbaselines = ["buy-and-hold"]\nablations = []"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    run_study(write_study(folder, STUDY, data="tickers = ['SIM1']"), folder / "run", runner=here)
    return folder / "run"


def test_a_transfer_is_a_run_with_its_two_yardsticks(primo, run, tmp_path):
    out = tmp_path / "moved"
    result = primo("transfer", run, "--tickers", "SIM2", "--out", out, "--workers", 1)
    assert result.status == 0, result.err
    assert "<NA>" not in result.out
    summary = pd.read_csv(out / "transfer.csv").set_index("strategy")
    assert summary["steps"].to_dict() == {"ddqn": 448, "ddqn/direct": 0, "ddqn/scratch": 2_048}
    assert summary.loc["ddqn/scratch", "steps_to_reach"] <= 2_048
    assert set(pd.read_csv(out / "trades.csv")["ticker"]) == {"SIM2"}
    backtest_run(out, tmp_path / "again")
    assert (tmp_path / "again/trades.csv").read_bytes() == (out / "trades.csv").read_bytes()


def test_watching_the_test_period_changes_nothing(run, tmp_path):
    equity = transfer_run(run, tmp_path / "same", steps=0, runner=here).results.equity
    source = pd.read_csv(run / "equity.csv").query("strategy == 'ddqn'")["value"].tolist()
    for strategy in ("ddqn", "ddqn/scratch"):
        assert equity.loc[equity["strategy"] == strategy, "value"].tolist() == pytest.approx(source)


def test_no_way_learns_scales_or_picks_on_the_test_period(run, tmp_path):
    prices = read_prices(run.parent / "prices.csv")
    later = prices["date"] > "2023-12-29"
    factors = np.random.default_rng(0).uniform(0.9, 1.1, (later.sum(), 1))
    prices.loc[later, ["open", "high", "low", "close", "adj_close"]] *= factors
    write_table(prices, tmp_path / "changed.csv")
    agents = []
    for path in (run.parent / "prices.csv", tmp_path / "changed.csv"):
        data = {"prices": path, "tickers": ["SIM2"], "validation": ["2023-11-01", "2023-12-29"]}
        transfer_run(run, tmp_path / path.stem, data=data, runner=here)
        files = sorted(tmp_path.glob(f"{path.stem}/agents/*/[aw]*.*"))
        agents.append([file.read_bytes() for file in files])
    assert (len(agents[0]), agents[0] == agents[1]) == (12, True)


def test_other_bars_and_several_tickers(run, tmp_path):
    changes = {
        "data": {"tickers": ["SIM1", "SIM2"]},
        "market": {"interval": "1w", "episode_length": 5},
    }
    results = transfer_run(run, tmp_path / "weekly", runner=here, **changes).results
    assert set(results.metrics["account"]) == {"SIM1", "SIM2", "mean"}
    assert results.equity["date"].nunique() == 8


def test_what_does_not_fit_is_refused_with_the_reason(run, tmp_path):
    fewer = read_features(run.parent / "features.parquet").drop(columns="sentiment")
    write_table(fewer, tmp_path / "fewer.csv")
    with pytest.raises(InputError, match="only one has sentiment"):
        transfer_run(run, tmp_path / "out", data={"features": tmp_path / "fewer.csv"})
    earlier = {"train": ["2023-01-03", "2023-06-30"], "test": ["2023-07-03", "2023-12-29"]}
    with pytest.raises(InputError, match="seen the market up to 2023-10-31"):
        transfer_run(run, tmp_path / "out", data=earlier)
    last_day = earlier | {"test": ["2023-10-31", "2023-12-29"]}
    with pytest.raises(InputError, match="seen the market up to 2023-10-31"):
        transfer_run(run, tmp_path / "out", data=last_day, market={"fill": "close"})


def test_days_that_the_source_saw_stay_out_of_later_backtests(run, tmp_path):
    shorter = {"train": ["2023-01-03", "2023-06-30"]}
    transfer_run(run, tmp_path / "moved", data=shorter, steps=0, runner=here)
    with pytest.raises(InputError, match="seen the market"):
        backtest_run(tmp_path / "moved", tmp_path / "again", start="2023-10-02")


def test_a_market_that_never_closes_is_tested_from_the_day_after_training(tmp_path):
    study = write_study(tmp_path, STUDY, features=False, tickers=1)
    prices = read_prices(tmp_path / "prices.csv")
    prices["date"] = pd.date_range("2023-04-01", periods=300)
    write_table(prices, tmp_path / "prices.csv")
    changes = {"data": {"test": ["2023-11-01", "2023-12-31"]}, "market": {"exchange": "24/7"}}
    run_study(load_study(study).changed(**changes), tmp_path / "run", runner=here)
    transfer_run(tmp_path / "run", tmp_path / "moved", steps=0, runner=here)
    equity = backtest_run(tmp_path / "moved", tmp_path / "again").equity
    assert equity["date"].min() == pd.Timestamp("2023-11-01")
    decision = decide(tmp_path / "run", cash=1_000, session="2023-11-01")
    assert str(decision.trained_through) == "2023-10-31"


def test_steps_to_reach_are_read_from_the_seeds_mean_curve():
    points = {"a": [(10, 0.5), (20, 1.5)], "a/direct": [(0, 0.2)], "a/scratch": [(50, 0), (100, 1)]}
    rows = [(name, *point) for name, curve in points.items() for point in curve]
    curves = pd.DataFrame(rows, columns=["strategy", "steps", "monitored_sharpe"]).assign(
        account="X"
    )
    metrics = pd.DataFrame({"account": "X", "strategy": list(points), "sharpe": [1.5, 0.2, 1]})
    assert summarise(metrics, curves, "a/scratch")["steps_to_reach"].fillna(-1).tolist() == [
        20,
        -1,
        100,
    ]
