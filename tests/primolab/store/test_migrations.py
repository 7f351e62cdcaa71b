"""Runs that release 0.1.0 wrote, on a simulated market with a split and a halt, without reports."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file, save_file

from primolab import Desk, backtest_run, decide, load_study
from primorl import Agent
from qtcore import InputError, backtest, read_features, read_prices

STORED = Path(__file__).parent / "format_1"
FILES = {"prices": STORED / "prices.csv", "features": STORED / "features.csv"}
ENVS = ["primorl", "qtmrl", "rl4fin"]


@pytest.mark.parametrize("env", ENVS)
def test_a_run_of_format_1_gives_the_backtest_that_it_gave(env, tmp_path):
    backtest_run(STORED / env, tmp_path / "again", data=FILES)
    # And so does the run of format 2 that this has made of it.
    backtest_run(tmp_path / "again", tmp_path / "once-more")
    for folder in ("again", "once-more"):
        for name in ("trades.csv", "equity.csv", "metrics.csv"):
            then, now = (pd.read_csv(run / name) for run in (STORED / env, tmp_path / folder))
            pd.testing.assert_frame_equal(now[then.columns], then, rtol=1e-9)


@pytest.mark.parametrize("env", ENVS)
def test_a_run_of_format_1_gives_the_orders_that_it_gave(env):
    desk, stored = Desk(STORED / env, **FILES), (STORED / f"{env}-orders.json").read_text()
    orders = {
        day: desk.decide(25_000, {"SIM1": 40}, session=day).shares for day in json.loads(stored)
    }
    assert orders == json.loads(stored)
    assert any(orders.values())


def test_an_agent_of_format_1_trades_on_its_own_terms():
    agent = Agent.load(STORED / "qtmrl/agents/a2c_portfolio_seed-0_fold-0")
    panel = agent.rules.build_panel(read_prices(FILES["prices"]), read_features(FILES["features"]))
    test = panel.between("2023-12-01", "2023-12-29")
    equity = backtest(test, agent.rules, agent.trader(test)).equity
    assert equity == pytest.approx(pd.read_csv(STORED / "qtmrl/equity.csv")["value"].to_numpy())


def test_the_study_of_format_1_keeps_its_terms_and_the_decay_that_it_trained_with():
    study = load_study(STORED / "qtmrl/run.json")
    assert (study.market.lot, study.market.impact, study.market.max_volume_share) == (1, 0, 0)
    assert (study.agent.l2, study.agent.weight_decay) == (0.012, 0)


def test_force_replaces_a_run_of_format_1_but_no_file_added_to_it(tmp_path):
    out = shutil.copytree(STORED / "qtmrl", tmp_path / "run")
    (notes := out / "agents/a2c_portfolio_seed-0_fold-0/notes.csv").write_text("mine")
    with pytest.raises(InputError, match=r"notes\.csv, which is yours"):
        backtest_run(STORED / "rl4fin", out, data=FILES, force=True)
    notes.unlink()
    backtest_run(STORED / "rl4fin", out, data=FILES, force=True)
    assert not list(out.glob("agents/a2c*"))


def test_force_spares_the_run_of_another_tool(tmp_path):
    (tmp_path / "run.json").write_text('{"status": "COMPLETED"}')
    with pytest.raises(InputError, match=r"run\.json, which is yours"):
        backtest_run(STORED / "rl4fin", tmp_path, data=FILES, force=True)


def test_weights_that_are_not_numbers_and_an_empty_curve_are_refused(tmp_path):
    run = shutil.copytree(STORED / "qtmrl", tmp_path / "run")
    [agent] = run.glob("agents/*")
    weights = load_file(agent / "weights.safetensors")
    save_file(
        {name: part * np.nan for name, part in weights.items()}, agent / "weights.safetensors"
    )
    with pytest.raises(InputError, match="weights are not numbers"):
        decide(run, **FILES, cash=1_000, session="2023-12-20")
    (agent / "curve.csv").write_text("")
    with pytest.raises(InputError, match=r"curve\.csv has changed"):
        backtest_run(run, tmp_path / "again", data=FILES)
