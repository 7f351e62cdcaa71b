import pandas as pd
import pytest

from primolab import decide, load_study, run_locally, run_study, transfer_run
from primolab.training.batches import BatchJob
from qtcore import InputError, read_features, simulate_market, write_table


def write_exam(folder, agent, kind="wide"):
    market = simulate_market(4, 500, kind=kind, sharpe=8)
    write_table(market.prices, folder / "prices.parquet")
    write_table(market.features, folder / "features.parquet")
    days = market.sessions[[0, 449, 450, -1]].date
    (folder / "study.toml").write_text(
        "[data]\nprices = 'prices.parquet'\nfeatures = 'features.parquet'\n"
        f"train = [{days[0]}, {days[1]}]\ntest = [{days[2]}, {days[3]}]\n"
        f"[market]\nshorts = true\n[agent]\nseeds = 2\n{agent}"
    )
    return folder / "study.toml"


def here(jobs):
    run_locally(jobs, workers=1)


def test_seeds_train_in_one_job_which_an_interrupted_run_keeps(tmp_path):
    study, out, given = write_exam(tmp_path, "algorithm = 'rrl'\nupdates = 8"), tmp_path / "run", []

    def interrupted(jobs):
        given.append([(job.key.strategy, isinstance(job, BatchJob)) for job in jobs.values()])
        here(jobs)
        if len(given) == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_study(study, out, runner=interrupted)
    results = run_study(study, out, runner=interrupted)
    alone = [("rrl/shuffled-news", False)] * 2 + [("forecast", False)]
    assert given == [[("rrl", True), ("rrl/no-news", True), *alone], []]

    turnover = results.metrics.groupby("strategy")["turnover"].max()
    assert turnover["rrl"] > turnover["rrl/no-news"] == 0
    shares = pd.read_csv(out / "agents/rrl_portfolio_seed-1_fold-0/inputs.csv")
    assert shares["input"][0] == "price_impact_potential, against the others"
    assert shares["input"][0] in (out / "report.html").read_text()


def test_the_forecast_is_a_default_baseline_only_beside_an_agent(tmp_path):
    study = load_study(write_exam(tmp_path, ""))
    assert "forecast" in study.changed(compare={"ablations": []}).baselines
    assert "forecast" not in study.changed(compare={"baselines": ["macd"]}).baselines
    assert "forecast" not in study.changed(agent={"algorithm": "macd"}).baselines


def test_an_agent_keeps_its_inputs_when_it_moves_to_a_single_ticker(tmp_path):
    agent = (
        "steps = 8_000\ncopies = 32\nbatch_size = 256\n[compare]\nbaselines = []\nablations = []"
    )
    study = load_study(write_exam(tmp_path, agent)).changed(agent={"seeds": 1})
    run_study(study, tmp_path / "run", runner=here)
    transfer_run(tmp_path / "run", tmp_path / "moved", data={"tickers": ["SIM2"]}, runner=here)
    for way in ("ppo", "ppo_direct"):
        shares = pd.read_csv(tmp_path / f"moved/agents/{way}_portfolio_seed-0_fold-0/inputs.csv")
        assert shares["input"][0] == "price_impact_potential"


def test_a_decision_is_the_backtests_and_needs_the_news_that_the_model_remembers(tmp_path):
    agent = "algorithm = 'forecast'\n[compare]\nbaselines = []\nablations = []"
    study = load_study(write_exam(tmp_path, agent, "slow")).changed(agent={"seeds": 1})
    trades = run_study(study, tmp_path / "run", runner=here).trades
    day, features = study.data.test.start, read_features(tmp_path / "features.parquet")
    given = {"run": tmp_path / "run", "prices": tmp_path / "prices.parquet", "session": day}
    decision = decide(**given, features=features, cash=100_000, lot=0)
    first = trades[trades["date"] == pd.Timestamp(day)].set_index("ticker")["shares"]
    assert len(first)
    assert pd.Series(decision.shares)[first.index].to_list() == pytest.approx(
        first.to_list(), rel=0.05
    )

    recent = features[features["available_at"] > pd.Timestamp(day, tz="UTC") - pd.Timedelta(days=2)]
    with pytest.raises(InputError, match="Score more news"):
        decide(**given, features=recent, cash=100_000)
