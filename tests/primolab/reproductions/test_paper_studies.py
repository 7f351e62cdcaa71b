from functools import partial

import pytest

from primolab import run_locally, run_study
from support.markets import write_study

here = partial(run_locally, workers=1)


def test_qtmrl_brings_its_agent_and_has_an_ablation_on_ohlcv_alone(tmp_path):
    tables = """[market]\nenv = "qtmrl"\n[agent]\nsteps = 2_000\nseeds = 1
restraint = false
[compare]\nbaselines = ["arima"]\nablations = ["ohlcv-only"]"""
    results = run_study(
        write_study(tmp_path, tables, features=False), tmp_path / "run", runner=here
    )
    assert results.metrics["strategy"].tolist() == ["a2c", "a2c/ohlcv-only", "arima"]
    assert results.equity["value"].iloc[0] == pytest.approx(10_000, rel=0.05)


def test_rl4fin_gives_each_ticker_its_own_account(tmp_path):
    tables = "[market]\nenv = 'rl4fin'\n[agent]\nsteps = 640\nseeds = 1\nrestraint = false\n"
    tables += "[compare]\nablations = []"
    metrics = run_study(write_study(tmp_path, tables), tmp_path / "run", runner=here).metrics
    assert metrics.query("strategy == 'ddqn'")["account"].tolist() == ["SIM1", "SIM2", "mean"]


@pytest.mark.parametrize(
    ("year", "volatility", "drawdown"), [(2020, 0.7258, -0.5512), (2021, 0.3542, -0.2311)]
)
def test_buy_and_hold_gives_qtmrls_published_dow_tracking(
    real_data, tmp_path, year, volatility, drawdown
):
    study = tmp_path / "study.toml"
    study.write_text(
        f"[data]\nprices = '{real_data / 'prices-with-raw-close'}'\nadjust = false\n"
        f"test = [{year}-01-01, {year}-12-31]\n[compare]\nbaselines = ['buy-and-hold']\n"
        "[market]\nenv = 'qtmrl'\nfill = 'close'\nper_ticker = true"
    )
    mean = run_study(study, tmp_path / "run").metrics.query("account == 'mean'").iloc[0]
    assert mean["volatility"] == pytest.approx(volatility, abs=0.01)
    assert mean["max_drawdown"] == pytest.approx(drawdown, abs=0.005)
