"""Who made the money, when, and whether by skill, each worked out again from a run's files."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from primolab import parse_study, run_study
from primolab.evaluation.breakdowns import factors_table
from primolab.evaluation.outcomes import Outcomes
from qtcore import InputError, simulate_market, write_table
from support.runs import QUICK, quick_run
from support.studies import baseline_entries, inputs_of

KEY, CASH = ["strategy", "account"], 100_000
NEWEY_WEST = {"cov_type": "HAC", "cov_kwds": {"maxlags": 5}}  # 4 x (500 / 100) ^ (2 / 9)


@pytest.fixture(scope="module")
def market():
    return simulate_market(3, 560)


@pytest.fixture(scope="module")
def factors(market):
    closes = market.prices.pivot(index="date", columns="ticker", values="close")
    noise = np.random.default_rng(0).normal(0, 0.005, len(closes))
    return pd.DataFrame({"mkt": closes.pct_change().mean(axis=1), "smb": noise, "rf": 1e-4})[1:]


def study_in(folder, market, terms=None, data=None, **compare):
    write_table(market.prices, folder / "prices.parquet")
    data = {"prices": folder / "prices.parquet", "test": list(market.sessions[[-500, -1]].date)} | (
        data or {}
    )
    compare = {"baselines": ["buy-and-hold", "equal-weight", "ma-20"]} | compare
    return parse_study({"data": data, "market": terms or {}, "compare": compare})


def returns_of(results, strategy, account="portfolio"):
    values = results.equity.query("strategy == @strategy and account == @account").set_index(
        "date"
    )["value"]
    return values / values.shift(fill_value=CASH) - 1


@pytest.mark.parametrize("per_ticker", [False, True])
def test_profits_add_up_and_years_compound(market, tmp_path, per_ticker):
    run_study(
        study_in(tmp_path, market, {"per_ticker": per_ticker}, risk_free=0.04), tmp_path / "run"
    )
    equity, profits, years = (
        pd.read_csv(tmp_path / f"run/{name}.csv") for name in ("equity", "attribution", "years")
    )
    assert list(profits)[:5] == ["strategy", "seed", "account", "ticker", "profit"]
    assert list(years)[:5] == ["strategy", "seed", "account", "year", "cumulative_return"]
    final = equity.groupby(KEY)["value"].last()
    assert profits.groupby(KEY)["profit"].sum().to_dict() == pytest.approx(
        (final - CASH).to_dict(), abs=0.005
    )
    assert profits.query("strategy == 'ma-20' and ticker == 'cash'")["profit"].min() > 1_000
    year_ends = equity.groupby([*KEY, equity["date"].str[:4]])["value"].last()
    growth = (
        (1 + years.sort_values([*KEY, "year"]).set_index(KEY)["cumulative_return"])
        .groupby(KEY)
        .cumprod()
    )
    assert (growth * CASH).tolist() == pytest.approx(year_ends.tolist(), abs=0.005)


@pytest.mark.parametrize("unit", [1, 100])
def test_alphas_and_betas_agree_with_statsmodels(market, factors, tmp_path, unit):
    (factors[:-1] * unit).to_csv(tmp_path / "factors.csv")
    (factors[["smb"]] ** 2 * 100 * unit - 0.0025 * unit).add_suffix("2").to_csv(
        tmp_path / "more.csv"
    )
    files = [tmp_path / "factors.csv", tmp_path / "more.csv"]
    study = study_in(tmp_path, market, benchmark="equal-weight", risk_free=0.03, factors=files)
    results = run_study(study, tmp_path / "run")
    own, benchmark = (returns_of(results, name) for name in ("ma-20", "equal-weight"))
    rate = 1.03 ** (1 / 252) - 1
    table = factors.assign(
        own=own, y=own - rate, x=benchmark - rate, smb2=factors["smb"] ** 2 * 100 - 0.0025
    ).dropna()

    fit, row = smf.ols("y ~ x", table).fit(**NEWEY_WEST), results.metrics.iloc[2]
    assert row[["alpha", "beta"]].tolist() == pytest.approx(fit.params * [252, 1])
    assert row[["alpha_error", "beta_error"]].tolist() == pytest.approx(fit.bse * [252, 1])
    active = own - benchmark
    assert row["information_ratio"] == pytest.approx(active.mean() / active.std() * 252**0.5)
    t_value = smf.ols("I(y - x) ~ 1", table).fit(**NEWEY_WEST).tvalues.item()
    assert row["information_ratio"] / row["information_ratio_error"] == pytest.approx(t_value)

    fit = smf.ols("I(own - rf) ~ mkt + smb + smb2", table[:-1]).fit(**NEWEY_WEST)
    rows = results.factors.query("strategy == 'ma-20'")
    assert rows["factor"].tolist() == ["alpha", "mkt", "smb", "smb2"]
    assert rows["estimate"].tolist() == pytest.approx(fit.params * [252, 1, 1, 1])
    assert rows["standard_error"].tolist() == pytest.approx(fit.bse * [252, 1, 1, 1])


def test_daily_factors_are_compounded_to_weekly_bars(market, factors):
    tables = {"market": {"interval": "1w"}, "compare": {"baselines": ["equal-weight"]}}
    inputs = inputs_of(market.prices, test=market.sessions[[-500, -1]], **tables)
    table = factors_table(Outcomes(inputs.study, baseline_entries(inputs), inputs.test), factors)
    assert table.set_index("factor").at["mkt", "estimate"] == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table[::21], "one row for each day"),
        (lambda table: (1 + table).cumprod(), "holds levels"),
        (lambda table: table.assign(smb=None), "has no value of smb"),
    ],
)
def test_a_file_of_other_than_daily_returns_is_refused(market, factors, tmp_path, change, message):
    change(factors).to_csv(tmp_path / "factors.csv")
    with pytest.raises(InputError, match=f"compare.factors: .*factors.csv .*{message}"):
        run_study(study_in(tmp_path, market, factors=tmp_path / "factors.csv"), tmp_path / "run")


def test_holding_the_dow_has_a_market_beta_near_one(real_data, tmp_path):
    data = {"prices": real_data / "prices/DJI.csv", "test": ["2015-01-02", "2019-12-31"]}
    compare = {
        "baselines": ["buy-and-hold"],
        "factors": sorted(real_data.glob("market/F-F*"))[::-1],
    }
    table = run_study(parse_study({"data": data, "compare": compare}), tmp_path / "run").factors
    assert table["factor"].tolist() == ["alpha", "mkt_rf", "smb", "hml", "rmw", "cma", "mom"]
    assert table["estimate"][1] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("terms", "dated", "chosen", "benchmark"),
    [
        ({"shorts": True}, False, None, "buy-and-hold"),
        ({}, True, None, "equal-weight"),
        ({"shorts": True, "net_exposure": [-0.1, 0.1]}, True, None, "cash"),
        ({}, True, "MACD", "macd"),
    ],
)
def test_the_benchmark_suits_the_account(market, tmp_path, terms, dated, chosen, benchmark):
    (tmp_path / "members.csv").write_text("ticker,start_date\nSIM1,2000-01-03\nSIM2,2000-01-03\n")
    data = {"universe": tmp_path / "members.csv"} if dated else {}
    study = study_in(tmp_path, market, terms, data, benchmark=chosen, risk_free=0.02)
    results = run_study(study, tmp_path / "run")
    assert {results.verdict.benchmark, *results.comparisons["against"]} == {benchmark}
    if benchmark == "cash":
        cash = results.metrics.iloc[-1]
        assert (cash["annual_return"], cash["sharpe"]) == (pytest.approx(0.02), 0)
        assert "has a beta of" in (tmp_path / "run/report.html").read_text()


def test_an_unknown_benchmark_is_refused(market, tmp_path):
    with pytest.raises(InputError, match=r"compare\.benchmark: .*equal-wieght"):
        run_study(study_in(tmp_path, market, benchmark="equal-wieght"), tmp_path / "run")


def test_folds_compound_to_the_total_and_validation_matches_the_learning_curve(tmp_path):
    validation = "validation = [2023-11-01, 2023-12-29]"
    run = quick_run(tmp_path, f"{QUICK}[walk_forward]\nevery = 30", data=validation, features=False)
    folds, metrics = (
        pd.read_csv(run / f"{name}.csv").query("strategy == 'ppo'") for name in ("folds", "metrics")
    )
    assert folds[["start", "end", "bars"]][:2].to_numpy().tolist() == [
        ["2024-01-02", "2024-02-13", 30],
        ["2024-02-14", "2024-02-29", 11],
    ]
    totals = (1 + folds["cumulative_return"]).groupby(folds["seed"]).prod() - 1
    assert totals.tolist() == pytest.approx(metrics["cumulative_return"].tolist())
    for row in folds.itertuples():
        curve = pd.read_csv(
            run / f"agents/ppo_portfolio_seed-{row.seed:.0f}_fold-{row.fold}/curve.csv"
        )
        assert np.isclose(curve["validation_sharpe"], row.validation_sharpe).any()
    assert folds["train_sharpe"].nunique() == 4


def test_an_agent_without_seeds_has_its_training_shown_and_no_warning_about_them(tmp_path):
    run = quick_run(tmp_path, "[agent]\nalgorithm = 'forecast'\n")
    assert 'id="train-test"' in (run / "report.html").read_text()
    assert "seed(s)" not in (run / "verdict.json").read_text()
