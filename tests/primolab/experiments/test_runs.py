import json
import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pandas as pd
import pytest

from primolab import Desk, Extensions, backtest_run, load_study, run_locally, run_study
from primolab.study.folds import make_folds
from primolab.study.inputs import read_inputs
from primolab.study.lineup import line_up
from primolab.training.jobs import make_jobs
from qtcore import InputError, read_features, read_prices, write_table
from qtcore.storage.provenance import Provenance, provenance_path
from qtcore.strategies import mean_variance
from support.markets import replay, write_study

AGENT = "[agent]\nsteps = 4_096\nseeds = 2\ncredit = 'account'\nrestraint = false\n"
PLAIN = "[compare]\nbaselines = ['buy-and-hold']\nablations = []\n"
run_here = partial(run_study, runner=partial(run_locally, workers=1))


def plan_jobs(inputs):
    trained = [one for one in line_up(inputs.study, inputs.study.ablations) if one.learner.trains]
    return make_jobs(inputs, trained, dict(enumerate(make_folds(inputs).values())))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    run_here(write_study(folder, AGENT), folder / "run")
    return folder / "run"


def test_the_run_folder_holds_every_strategy_and_no_pickle(run):
    metrics = pd.read_csv(run / "metrics.csv")
    counts = metrics["strategy"].value_counts()
    names = ["ppo", "ppo/no-news", "ppo/shuffled-news", "ppo-ensemble", "buy-and-hold"]
    assert counts[names].tolist() == [2, 2, 2, 1, 1]
    manifest = json.loads((run / "run.json").read_text())
    assert (manifest["format_version"], len(manifest["inputs"])) == (2, 2)
    assert manifest["study"]["data"]["tickers"] == ["SIM1", "SIM2"]
    kinds = {path.suffix for path in run.glob("agents/*/*.*")}
    assert kinds == {".safetensors", ".json", ".csv"}
    assert sorted(path.name for path in run.parent.glob("*run*")) == ["run"]


def test_replaying_trades_csv_on_the_price_file_gives_equity_csv(run):
    prices = read_prices(run.parent / "prices.csv")
    trades, equity = (
        pd.read_csv(run / name, parse_dates=["date"]).fillna({"seed": -1})
        for name in ("trades.csv", "equity.csv")
    )
    opens = trades.merge(prices, on=["date", "ticker"])
    assert opens["price"].tolist() == pytest.approx(opens["open"].tolist(), rel=0.002)
    assert ((opens["price"] - opens["open"]) * opens["shares"] > 0).all()  # its own impact
    for (strategy, seed), curve in equity.groupby(["strategy", "seed"]):
        own = trades[(trades["strategy"] == strategy) & (trades["seed"] == seed)]
        replayed, cash = replay(own, prices, 100_000, pd.DatetimeIndex(curve["date"]))
        assert replayed == pytest.approx(curve["value"].to_numpy(), abs=0.005)
        assert cash.min() > -1e-6


def test_a_killed_run_keeps_its_seeds_and_resumes_to_the_same_trades_in_other_processes(
    run, tmp_path
):
    out = tmp_path / "run"
    command = [sys.executable, "-m", "primocli", "run", run.parent / "study.toml", "--out", out]
    first = subprocess.Popen([*command, "--workers", "2"], start_new_session=True)
    while not (finished := list(tmp_path.glob(".run.*/draft/agents/ppo*/agent.json"))):
        assert first.poll() is None
        time.sleep(0.01)
    os.killpg(first.pid, signal.SIGKILL)
    first.wait()
    assert not out.exists()
    written_at = finished[0].stat().st_mtime_ns

    subprocess.run([*command, "--workers", "1"], check=True)
    kept = out / "agents" / finished[0].parent.name / "agent.json"
    assert kept.stat().st_mtime_ns == written_at
    for name in ("trades.csv", "metrics.csv", "comparisons.csv"):
        assert (out / name).read_bytes() == (run / name).read_bytes()


def test_unfinished_work_of_another_study_is_not_reused(tmp_path):
    def interrupted(jobs):
        run_locally(jobs, workers=1)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_study(write_study(tmp_path, AGENT + PLAIN), tmp_path / "run", runner=interrupted)
    run_here(write_study(tmp_path, AGENT + "gamma = 0.1\n" + PLAIN), tmp_path / "run")
    stored = [json.loads(path.read_text()) for path in tmp_path.glob("run/agents/*/agent.json")]
    assert [agent["agent"]["gamma"] for agent in stored] == [0.1, 0.1]


def test_nothing_is_replaced_without_force_and_only_a_run_with_it(primo, tmp_path):
    study, out = write_study(tmp_path, PLAIN), tmp_path / "run"
    assert primo("run", study, "--out", out).status == 0
    assert "--force" in primo("run", study, "--out", out).err
    assert primo("run", out / "run.json", "--out", out, "--force").status == 0
    assert primo("run", study, "--out", tmp_path, "--force").status == 2
    assert study.exists()
    (out / "notes.txt").write_text("mine")
    assert "notes.txt" in primo("run", study, "--out", out, "--force").err
    assert (out / "notes.txt").exists()


def test_force_spares_hidden_files_too(primo, tmp_path):
    study, out = write_study(tmp_path, PLAIN), tmp_path / "run"
    (out / ".git").mkdir(parents=True)
    assert ".git, which is yours" in primo("run", study, "--out", out, "--force").err
    (out / ".git").rename(out / ".DS_Store")
    assert primo("run", study, "--out", out, "--force").status == 0


@pytest.mark.parametrize("force", [False, True])
def test_what_a_user_puts_in_the_folder_during_a_run_is_kept(tmp_path, force):
    study, notes = write_study(tmp_path, AGENT + PLAIN), tmp_path / "run/notes.txt"

    def meanwhile(jobs):
        run_locally(jobs, workers=1)
        notes.parent.mkdir()
        notes.write_text("mine")

    with pytest.raises(InputError, match=r"already exists|which is yours"):
        run_study(study, notes.parent, runner=meanwhile, force=force)
    notes.unlink()
    left = []
    run_study(study, notes.parent, runner=left.extend)
    assert left == []


def test_changed_weights_are_refused(primo, run, tmp_path):
    changed = shutil.copytree(run, tmp_path / "changed")
    first, second = sorted(changed.glob("agents/ppo_portfolio*/weights.safetensors"))
    second.write_bytes(first.read_bytes()[:-4] + bytes([1, 2, 3, 4]))
    result = primo("backtest", changed, "--out", tmp_path / "again")
    assert (result.status, "weights.safetensors has changed" in result.err) == (2, True)


def test_a_reloaded_study_is_sized_for_its_new_universe(run, tmp_path):
    write_study(tmp_path, tickers=130)
    data = {"prices": tmp_path / "prices.csv", "features": tmp_path / "features.parquet"}
    study = load_study(run / "run.json").changed(data=data | {"tickers": None})
    assert read_inputs(study).study.agent.copies == study.agent.copies // 4
    assert read_inputs(study.changed(agent={"copies": 100})).study.agent.copies == 100


def test_cash_whose_point_may_mark_thousands_is_refused(primo, run, tmp_path):
    study, out = write_study(tmp_path, "[market]\ncash = 25.000"), ["--out", tmp_path / "out"]
    for command in (["run", study], ["backtest", run, "--cash", "25.000"]):
        assert "25.000 may mark thousands" in primo(*command, *out).err


def test_a_strategys_closure_starts_afresh_in_each_account(tmp_path):
    tables = "[market]\nper_ticker = true\n[compare]\nbaselines = ['mean-variance']"
    own = Extensions(strategies={"mine": mean_variance()})
    metrics = run_here(write_study(tmp_path, tables), tmp_path / "run", extensions=own).metrics
    trades = metrics.pivot(index="account", columns="strategy", values="trades")
    assert trades["mine"].tolist() == trades["mean-variance"].tolist()
    assert trades["mine"].min() > 0


def test_a_failed_backtest_leaves_nothing_for_the_next_to_inherit(primo, run, tmp_path):
    damaged = shutil.copytree(run, tmp_path / "damaged")
    shutil.rmtree(damaged / "agents/ppo_portfolio_seed-1_fold-0")
    result = primo("backtest", damaged, "--out", tmp_path / "again")
    assert result.status == 2
    assert "seed-1_fold-0: No such file or directory. Check the path." in result.err
    assert list(tmp_path.iterdir()) == [damaged]


def test_the_working_folder_is_not_replaced(primo, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    assert "working folder" in primo("run", write_study(tmp_path, PLAIN), "--out", ".").err


def test_an_account_without_a_bar_to_trade_is_refused(tmp_path):
    study = write_study(tmp_path, PLAIN + "[market]\nper_ticker = true")
    prices = read_prices(tmp_path / "prices.csv")
    write_table(prices.query("ticker == 'SIM1' or date < '2023-12-01'"), tmp_path / "prices.csv")
    with pytest.raises(InputError, match="no bar of SIM2"):
        run_here(study, tmp_path / "run")
    write_table(prices.query("not '2024-01-01' < date < '2024-03-01'"), tmp_path / "prices.csv")
    with pytest.raises(InputError, match="gap over the whole period"):
        run_here(load_study(study).changed(market={"per_ticker": False}), tmp_path / "run")


def test_a_backtest_repeats_shuffled_news_in_a_window(tmp_path):
    tables = f"{AGENT}[market]\nwindow = 3\n[walk_forward]\nevery = 21"
    first = run_here(write_study(tmp_path, tables), tmp_path / "run").trades
    pd.testing.assert_frame_equal(backtest_run(tmp_path / "run", tmp_path / "again").trades, first)


@pytest.mark.parametrize("validation", ["", "validation = [2023-11-01, 2023-12-29]"])
def test_the_test_period_takes_no_part_in_training_or_picking(tmp_path, validation):
    study = write_study(tmp_path, AGENT + "copies = 64\nbatch_size = 512", data=validation)
    first = run_here(study, tmp_path / "first").metrics
    prices = read_prices(tmp_path / "prices.csv")
    later = prices["date"] > ("2023-12-29" if validation else "2023-10-31")
    factors = np.random.default_rng(0).uniform(0.9, 1.1, (later.sum(), 1))
    prices.loc[later, ["open", "high", "low", "close", "adj_close"]] *= factors
    write_table(prices, tmp_path / "prices.csv")
    features = read_features(tmp_path / "features.parquet")
    features.loc[features["available_at"] > "2024-01-01", "sentiment"] = 1
    write_table(features, tmp_path / "features.parquet")
    assert not run_here(study, tmp_path / "second").metrics.equals(first)
    ours, theirs = (
        [path.read_bytes() for path in sorted(tmp_path.glob(f"{name}/agents/*/*.*"))]
        for name in ("first", "second")
    )
    assert (len(ours), ours == theirs) == (33, True)


def test_a_backtest_repeats_the_run_and_takes_other_costs_and_dates(primo, run, tmp_path):
    backtest_run(run, tmp_path / "same")
    assert (tmp_path / "same/trades.csv").read_bytes() == (run / "trades.csv").read_bytes()
    options = ["--start", "2024-02-01", "--end", "2024-03-08", "--cost-bps", "0"]
    assert primo("backtest", run, "--out", tmp_path / "other", *options).status == 0
    equity = pd.read_csv(tmp_path / "other/equity.csv")
    assert (equity["date"].min(), equity["date"].max()) == ("2024-02-01", "2024-03-08")
    assert pd.read_csv(tmp_path / "other/trades.csv")["cost"].max() == 0


def test_a_backtest_on_bars_of_another_length_is_refused(run, tmp_path):
    daily = read_prices(run.parent / "prices.csv")
    noon = daily.pop("date").dt.tz_localize("America/New_York") + pd.Timedelta(hours=12)
    hours = [daily.assign(timestamp=noon + pd.Timedelta(hours=later)) for later in range(3)]
    write_table(pd.concat(hours), tmp_path / "hourly.csv")
    with pytest.raises(InputError, match="another length"):
        backtest_run(run, tmp_path / "again", data={"prices": tmp_path / "hourly.csv"})


def test_a_backtest_tells_hours_from_half_hours(tmp_path):
    study = write_study(tmp_path, AGENT + PLAIN, tickers=1)
    daily = read_prices(tmp_path / "prices.csv")
    noon = daily.pop("date").dt.tz_localize("America/New_York") + pd.Timedelta(hours=12)
    for name, minutes in {"prices.csv": [0, 60], "finer.csv": [0, 30, 60, 90]}.items():
        bars = [daily.assign(timestamp=noon + pd.Timedelta(minutes=later)) for later in minutes]
        write_table(pd.concat(bars), tmp_path / name)
    run_here(study, tmp_path / "run")
    with pytest.raises(InputError, match="another length"):
        backtest_run(tmp_path / "run", tmp_path / "again", data={"prices": tmp_path / "finer.csv"})


def test_a_backtest_keeps_to_the_model_that_made_the_training_features(tmp_path):
    study, other = write_study(tmp_path, AGENT + PLAIN), tmp_path / "other.parquet"
    ours, theirs = (Provenance(model=name, prompt_version="1") for name in ("ours", "theirs"))
    provenance_path(tmp_path / "features.parquet").write_text(ours.model_dump_json())
    run_here(study, tmp_path / "run")
    shutil.copy(tmp_path / "features.parquet", other)
    backtest_run(tmp_path / "run", tmp_path / "again", data={"features": other})
    assert "no record of their model" in (tmp_path / "again/report.html").read_text()
    provenance_path(other).write_text(theirs.model_dump_json())
    with pytest.raises(InputError, match="the model is theirs, not ours"):
        backtest_run(tmp_path / "run", tmp_path / "refused", data={"features": other})
    with pytest.raises(InputError, match="the model is theirs, not ours"):
        Desk(tmp_path / "again")


def test_a_backtest_takes_some_accounts_but_no_new_tickers_or_features(primo, run, tmp_path):
    tables = f"{AGENT}{PLAIN}[market]\nper_ticker = true"
    whole = run_here(write_study(tmp_path, tables, features=False), tmp_path / "run").equity
    command = ["backtest", tmp_path / "run", "--out", tmp_path / "again"]
    assert "prices alone" in primo(*command, "--features", tmp_path / "features.parquet").err
    assert "primo transfer" in primo(*command, "--tickers", "SIM3").err
    assert "primo transfer" in primo("backtest", run, *command[2:], "--tickers", "SIM2").err
    assert primo(*command, "--tickers", "sim2").status == 0
    values = pd.read_csv(tmp_path / "again/equity.csv")["value"].tolist()
    assert values == pytest.approx(whole.loc[whole["account"] == "SIM2", "value"].tolist())
    assert not list(tmp_path.glob("again/agents/*SIM1*"))


def test_a_run_whose_files_have_moved_asks_for_their_new_place(primo, tmp_path):
    (old := tmp_path / "old").mkdir()
    run_here(write_study(old, AGENT + PLAIN), old / "run")
    new = old.rename(tmp_path / "new")
    out, prices = ["--out", tmp_path / "again"], ["--prices", new / "prices.csv"]
    assert "Give --prices" in primo("decide", new / "run", "--cash", 1).err
    for command in ("backtest", "transfer"):
        assert "Give --features" in primo(command, new / "run", *out, *prices).err
    primo("backtest", new / "run", *out, *prices, "--features", new / "features.parquet")
    assert (tmp_path / "again/trades.csv").read_bytes() == (new / "run/trades.csv").read_bytes()


def test_a_run_from_a_later_primo_is_refused(primo, run, tmp_path):
    stored = json.loads((run / "run.json").read_text())
    assert stored["agents"][0] == {"strategy": "ppo", "account": "portfolio", "seed": 0, "fold": 0}
    (tmp_path / "run.json").write_text(json.dumps(stored | {"format_version": 3, "study": {}}))
    assert "upgrade" in primo("backtest", tmp_path, "--out", tmp_path / "again").err


def test_baselines_alone_can_be_backtested_on_any_days(tmp_path):
    run_here(write_study(tmp_path, PLAIN), tmp_path / "run")
    equity = backtest_run(tmp_path / "run", tmp_path / "again", start="2023-06-01").equity
    assert equity["date"].min() == pd.Timestamp("2023-06-01")


def test_a_backtest_on_the_training_period_is_refused(run, tmp_path):
    with pytest.raises(InputError, match="train must end before test"):
        backtest_run(run, tmp_path / "again", start="2023-10-02")


@pytest.mark.parametrize(("window", "starts"), [("growing", [0, 0, 0]), ("rolling", [0, 15, 30])])
def test_walk_forward_folds_tile_the_test_period_and_follow_their_training(
    tmp_path, window, starts
):
    tables = f"{AGENT}[walk_forward]\nevery = 15\nwindow = '{window}'"
    study = write_study(tmp_path, tables, data="validation = [2023-11-01, 2023-12-29]")
    folds = make_folds(read_inputs(load_study(study)))
    assert [fold.train.start for fold in folds.values()] == starts
    assert list(folds) == [250, 265, 280]
    for takes_over, fold in folds.items():
        assert (fold.train.stop, fold.validation.stop) == (fold.validation.start, takes_over)


@pytest.mark.parametrize("validation", ["", "validation = [2023-11-01, 2023-12-29]"])
def test_no_fold_is_given_a_day_that_it_will_trade(tmp_path, validation):
    study = load_study(write_study(tmp_path, f"{AGENT}[walk_forward]\nevery = 15", data=validation))
    if not validation:
        study = study.changed(data={"train": ["2023-01-03", "2023-12-29"]})
    jobs = plan_jobs(read_inputs(study))
    last_days = {job.key.fold: f"{job.panel.dates[-1]:%Y-%m-%d}" for job in jobs}
    assert last_days == {0: "2023-12-29", 1: "2024-01-23", 2: "2024-02-13"}
    assert {len(job.panel) for job in jobs} == {250, 265, 280}


def test_walk_forward_hands_one_account_from_fold_to_fold(run, tmp_path):
    study = write_study(tmp_path, f"{AGENT}{PLAIN}[walk_forward]\nevery = 21")
    run_here(study, tmp_path / "run")
    walked, once = (
        pd.read_csv(folder / "equity.csv").query("strategy == 'ppo' and seed == 0")
        for folder in (tmp_path / "run", run)
    )
    same = np.isclose(walked["value"], once["value"], rtol=0, atol=1e-6)
    assert same[:21].all()
    assert not same[-1]
    backtest_run(tmp_path / "run", tmp_path / "again")
    assert (tmp_path / "again/trades.csv").read_bytes() == (
        tmp_path / "run/trades.csv"
    ).read_bytes()


@pytest.mark.parametrize(
    ("ablation", "env", "indicators"),
    [
        ("no-news", "primorl", None),
        ("ohlcv-only", "primorl", {"return"}),
        ("ohlcv-only", "qtmrl", {"open", "high", "low", "return", "volume"}),
    ],
)
def test_a_blanking_ablation_learns_from_what_is_left_alone(tmp_path, ablation, env, indicators):
    tables = f"[market]\nenv = '{env}'\n[agent]\nsteps = 512\nseeds = 1\nrestraint = false\n"
    study = write_study(tmp_path, f"{tables}[compare]\nablations = ['{ablation}']")
    scalings = []
    for job in plan_jobs(read_inputs(load_study(study))):
        if job.contestant.role == "baseline":
            continue
        job.run(tmp_path / "agent")
        scaling = json.loads((tmp_path / "agent/agent.json").read_text())["scaling"]
        names = zip(scaling["indicators"] + scaling["news"], scaling["deviation"], strict=True)
        scalings.append({name for name, spread in names if spread})
    whole, left = scalings
    assert left == (indicators or set(scaling["indicators"]))
    assert whole > left | {"sentiment"}


def test_shuffled_news_is_shuffled_in_training_and_in_the_test_period(run, tmp_path):
    real, shuffled = (
        (run / f"agents/{name}_portfolio_seed-0_fold-0") for name in ("ppo", "ppo_shuffled-news")
    )
    weights = "weights.safetensors"
    assert (real / weights).read_bytes() != (shuffled / weights).read_bytes()
    # With the very same agent in both places, only the test period's news sets them apart.
    twin = shutil.copytree(run, tmp_path / "twin")
    shutil.copytree(real, twin / shuffled.relative_to(run), dirs_exist_ok=True)
    trades = backtest_run(twin, tmp_path / "again").trades
    shares = trades[trades["seed"] == 0].groupby("strategy")["shares"].apply(list)
    assert shares["ppo"] != shares["ppo/shuffled-news"]


def test_a_script_brings_its_own_reward_indicator_and_strategy(tmp_path):
    own = Extensions(
        reward=lambda step: -0.01 * step.weights.sum(axis=1),
        indicators=lambda bars: {"range": bars.high / bars.low},
        strategies={"half": lambda history: [0.5]},
    )
    tables = f"[agent]\nseeds = 1\n{PLAIN}[market]\nper_ticker = true"
    results = run_here(write_study(tmp_path, tables), tmp_path / "run", extensions=own)
    assert set(results.metrics["account"]) == {"SIM1", "SIM2", "mean"}
    assert set(results.trades["strategy"]) == {"half", "buy-and-hold"}  # paid to stay in cash
    assert "primo run" not in (tmp_path / "run/report.html").read_text()  # it would differ
    with pytest.raises(InputError, match="trained on range"):
        backtest_run(tmp_path / "run", tmp_path / "again")


def test_finrls_agents_trade_through_our_ledger_at_the_studys_fill(tmp_path):
    pytest.importorskip("stockstats", reason="needs the finrl extra")
    tables = (
        "[market]\nimpact = 0\n[compare]\nbaselines = ['finrl-a2c', 'finrl-sac']\nfinrl_steps = 110"
    )
    trades = run_here(write_study(tmp_path, tables), tmp_path / "run").trades
    filled = trades.merge(read_prices(tmp_path / "prices.csv"), on=["date", "ticker"])
    assert set(filled["strategy"]) == {"finrl-a2c", "finrl-sac"}
    assert (filled["price"] == filled["open"]).all()


def test_the_authors_features_run_on_real_prices(real_data, tmp_path):
    study = load_study(write_study(tmp_path, AGENT + PLAIN)).changed(
        data={
            "prices": real_data / "prices",
            "features": real_data / "primogpt",
            "tickers": ["CRM", "NFLX"],
            "train": ["2022-04-05", "2024-07-31"],
            "test": ["2024-08-01", "2025-02-27"],
        }
    )
    equity = run_here(study, tmp_path / "run").equity
    assert equity.groupby("strategy")["date"].nunique().tolist() == [144] * 3
