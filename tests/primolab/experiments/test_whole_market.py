"""Studies with a dated universe, context, rates and untidy prices, from their files."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from primolab import (
    Extensions,
    backtest_run,
    decide,
    load_study,
    parse_study,
    run_locally,
    run_study,
    transfer_run,
)
from primolab.study.ablations import ablate
from primolab.study.inputs import read_inputs
from qtcore import InputError, read_features, read_prices, write_table
from support.markets import write_study
from support.runs import run_here

EQUAL = "[compare]\nbaselines = ['equal-weight']\n"
MEMBERS = """ticker,start_date,end_date
SIM1,2020-01-02,
SIM2,2020-01-02,2024-01-22
SIM3,2024-02-01,
UNPRICED,2020-01-02,
"""


def said(results):
    return " ".join(map(str, results.remarks))


def rewrite(path, change):
    write_table(change(read_prices(path)), path)


@pytest.fixture
def universe_study(tmp_path):
    (tmp_path / "members.csv").write_text(MEMBERS)
    return write_study(tmp_path, EQUAL, tickers=4, data="universe = 'members.csv'")


def test_only_members_are_bought_and_one_without_news_is_no_mistake(universe_study, tmp_path):
    features = read_features(tmp_path / "features.parquet")
    write_table(features[features["ticker"] != "SIM3"], tmp_path / "features.parquet")
    trades = run_study(universe_study, tmp_path / "run").trades
    days = trades.groupby("ticker")["date"].agg(["min", "max"]).astype(str)
    assert days.to_numpy().tolist() == [
        ["2024-01-02", "2024-02-29"],
        ["2024-01-02", "2024-01-22"],
        ["2024-02-01", "2024-02-29"],
    ]
    write_table(features[features["available_at"] < "2024-02-01"], tmp_path / "features.parquet")
    with pytest.raises(InputError, match="The features cover 2023-01-03 to 2024-01-31"):
        run_study(universe_study, tmp_path / "short")


def test_a_decision_sells_leavers_and_buys_members_that_joined_after_the_run(
    universe_study, tmp_path
):
    run_study(universe_study, tmp_path / "run")
    (later := tmp_path / "later.csv").write_text(MEMBERS + "SIM4,2024-03-04,\n")
    account = {"cash": 9_000, "holdings": {"SIM2": 7}, "session": "2024-03-05", "universe": later}
    orders = decide(tmp_path / "run", **account).shares
    assert orders.pop("SIM2") == -7
    assert sorted(orders) == ["SIM1", "SIM3", "SIM4"]
    rewrite(
        tmp_path / "prices.csv", lambda bars: bars.query("ticker != 'SIM2' or date < '2024-02'")
    )
    with pytest.raises(InputError, match="prices of SIM2 are stale"):
        decide(tmp_path / "run", **account)
    assert len(decide(tmp_path / "run", **account | {"holdings": {}}).shares) == 3


def test_context_reaches_strategies_and_is_left_alone_by_the_ablations(tmp_path):
    study = write_study(tmp_path, EQUAL, data="context = ['calm.csv']")
    days = pd.bdate_range("2023-01-02", "2024-03-01")
    write_table(
        pd.DataFrame({"date": days, "calm": (days.month == 2) * 1.0}), tmp_path / "calm.csv"
    )
    own = Extensions(strategies={"calm": lambda history: history.context["calm"][-1] / 2})
    trades = run_study(study, tmp_path / "run", extensions=own).trades
    assert str(trades.loc[trades["strategy"] == "calm", "date"].min().date()) == "2024-02-02"
    panel = read_inputs(load_study(study)).panel
    for ablation in ("no-news", "shuffled-news"):
        ablated = ablate(panel, ablation, 0, load_study(study).market, {})
        np.testing.assert_array_equal(ablated.context, panel.context)
    write_table(pd.DataFrame({"date": days[:50], "calm": 1.0}), tmp_path / "calm.csv")
    with pytest.raises(InputError, match="The context has no calm from 2024-01-02"):
        run_study(study, tmp_path / "stale")


def test_cash_earns_the_rates_of_a_file_and_that_is_no_skill(tmp_path):
    days = pd.bdate_range("2023-12-01", "2024-03-01")
    rates = pd.DataFrame({"observation_date": days, "DTB3": np.where(days < "2024-01-31", 2, 6)})
    write_table(rates, tmp_path / "DTB3.csv")
    study = write_study(tmp_path, EQUAL + "risk_free = 'DTB3.csv'")
    own = Extensions(strategies={"idle": lambda history: None})
    idle = run_study(study, tmp_path / "run", extensions=own).metrics.iloc[-1]
    assert idle["cumulative_return"] == pytest.approx(1.02 ** (21 / 252) * 1.06 ** (20 / 252) - 1)
    assert (idle["sharpe"], idle["trades"], idle["costs"]) == (0, 0, 0)
    write_table(rates[:20], tmp_path / "DTB3.csv")
    with pytest.raises(InputError, match="risk_free has no rate for"):
        backtest_run(tmp_path / "run", tmp_path / "again")
    (tmp_path / "DTB3.csv").unlink()
    with pytest.raises(InputError, match="correct risk_free in the run's"):
        backtest_run(tmp_path / "run", tmp_path / "again")


def test_a_stale_history_ends_the_period_and_a_delisting_is_listed(tmp_path):
    study = write_study(tmp_path, EQUAL, tickers=3, features=False)
    ends = {"SIM1": "2024-02-29", "SIM2": "2024-02-26", "SIM3": "2024-01-31"}
    rewrite(tmp_path / "prices.csv", lambda bars: bars[bars["date"] <= bars["ticker"].map(ends)])
    results = run_study(study, tmp_path / "run")
    assert (
        "SIM2 end a few sessions before the others, so the test period ends on 2024-02-26"
        in said(results)
    )
    assert str(results.equity["date"].max().date()) == "2024-02-26"
    assert "last close: SIM3 on 2024-01-31." in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize("column", ["open", "adj_close"])
def test_a_faulty_row_stops_a_study_only_if_a_period_or_its_warm_up_uses_it(tmp_path, column):
    study, prices = write_study(tmp_path, EQUAL), read_prices(tmp_path / "prices.csv")
    prices.loc[prices["date"].between("2023-02-01", "2023-02-03"), column] = -1
    write_table(prices, tmp_path / "prices.csv")
    assert "3 of SIM1 from 2023-02-01 to 2023-02-03" in said(run_study(study, tmp_path / "run"))
    with pytest.raises(InputError, match="is not a positive price"):
        backtest_run(tmp_path / "run", tmp_path / "earlier", start="2023-04-03")


@pytest.mark.parametrize(
    ("interrupted", "tolerance"), [(False, 1e-9), pytest.param(True, 0.01, marks=pytest.mark.slow)]
)
def test_equal_weight_on_the_dated_sp500_agrees_with_pandas(
    real_data, tmp_path, interrupted, tolerance
):
    files = {
        "prices": real_data / "sp500/prices.parquet",
        "universe": real_data / "sp500/members.csv",
    }
    bars = read_prices(files["prices"])
    close = bars.pivot(index="date", columns="ticker", values="adj_close")
    if not interrupted:  # pandas sells a ticker that is halted or lacks its bar; the ledger cannot
        gaps = (close.isna() & close.ffill().notna()).any()
        close = close.drop(columns=[*gaps.index[gaps], *bars.query("volume == 0")["ticker"]])
        files["tickers"] = list(close.columns)
    study = {
        "data": files | {"test": ["2008-01-01", "2013-12-31"]},
        "market": {"fill": "close", "cost_bps": 0, "impact": 0, "max_volume_share": 0},
        "compare": {"baselines": ["equal-weight"]},
    }
    results = run_study(parse_study(study), tmp_path / "run")
    member = pd.DataFrame(False, close.index, close.columns)
    for spell in pd.read_csv(files["universe"]).fillna("2100").itertuples():
        if spell.ticker in member:
            during = (member.index >= spell.start_date) & (member.index < spell.end_date)
            member.loc[during, spell.ticker] = True
    held = (member & close.notna())["2008":]
    returns = close.ffill().pct_change().shift(-1)["2008":].where(held).mean(axis=1).shift()
    ours = results.equity.set_index("date")["value"]
    assert ours.to_numpy() == pytest.approx(
        1e5 * (1 + returns.fillna(0)).cumprod()[ours.index], rel=tolerance
    )
    bought = results.trades[results.trades["shares"] > 0]
    assert member.stack()[pd.MultiIndex.from_frame(bought[["date", "ticker"]])].all()


def test_an_agent_trains_and_trades_in_a_universe(universe_study, tmp_path):
    agent = {"steps": 512, "copies": 8, "seeds": 1, "restraint": False}
    study = load_study(universe_study).changed(agent=agent, compare={"ablations": []})
    trades = run_here(study, tmp_path / "run").trades.query("strategy == 'ppo'")
    assert len(trades)
    assert trades.query("ticker == 'SIM4' or ticker == 'SIM3' and date < '2024-02-01'").empty
    assert trades.query("ticker == 'SIM2' and date > '2024-01-22'").empty

    # SIM4 was never a member, so the run's universe must not follow the agent to it.
    data = {"prices": tmp_path / "prices.csv", "tickers": ["SIM4"]}
    runner = partial(run_locally, workers=1)
    moved = transfer_run(tmp_path / "run", tmp_path / "moved", data=data, steps=0, runner=runner)
    assert set(moved.results.trades["ticker"]) == {"SIM4"}


@pytest.mark.parametrize("named", [None, ["SIM1", "SIM2", "SIM3"]])
def test_a_forecast_decides_before_a_later_member_has_prices(universe_study, tmp_path, named):
    rewrite(
        tmp_path / "prices.csv", lambda bars: bars.query("ticker != 'SIM3' or date > '2024-01-25'")
    )
    changes = {"agent": {"algorithm": "forecast"}, "compare": {"ablations": []}}
    run_here(
        load_study(universe_study).changed(data={"tickers": named}, **changes), tmp_path / "run"
    )
    assert load_study(tmp_path / "run/run.json").data.tickers == named
    decision = decide(tmp_path / "run", cash=9_000, session="2024-01-10")
    assert list(decision.seen) == ["SIM1", "SIM2"]


@pytest.mark.parametrize(
    ("tables", "accounts"), [({}, ["SIM1", "SIM3"]), ({"agent": {"algorithm": "rrl"}}, ["SIM1"])]
)
def test_each_member_at_the_start_of_the_test_gets_an_account_if_it_can_be_trained(
    universe_study, tmp_path, tables, accounts
):
    spells = ["SIM1,2020-01-02,2024-02-01", "SIM2,2020-01-02,2023-12-01", "SIM3,2023-10-30,"]
    (tmp_path / "members.csv").write_text(
        "\n".join(["ticker,start_date,end_date", *spells, "SIM4,2024-02-01,"])
    )
    study = load_study(universe_study).changed(market={"per_ticker": True}, **tables)
    inputs = read_inputs(study)
    assert list(inputs.accounts) == inputs.study.data.tickers == accounts


def test_a_baseline_that_cannot_train_is_refused_before_any_agent_trains(universe_study, tmp_path):
    pytest.importorskip("stockstats", reason="needs the finrl extra")
    rewrite(tmp_path / "prices.csv", lambda bars: bars.query("ticker != 'SIM3' or date > '2024'"))
    study = load_study(universe_study).changed(agent={}, compare={"baselines": ["finrl-ppo"]})
    with pytest.raises(InputError, match=r"finrl-ppo needs .* SIM3"):
        run_study(study, tmp_path / "run", runner=lambda jobs: pytest.fail("Training began."))
