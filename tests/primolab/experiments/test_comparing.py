import shutil
from pathlib import Path

import pandas as pd
import pytest

from primolab import Extensions, compare_runs, parse_study, run_study
from primolab.evaluation.comparisons import compare
from primolab.evaluation.news import NewsAnswers
from primolab.evaluation.outcomes import Outcomes
from primolab.evaluation.verdict import judge
from qtcore import simulate_market, write_table
from support.studies import baseline_entries, inputs_of, reader_of

FORMAT_1 = Path(__file__).parents[1] / "store/format_1"
NAME = "=mine"  # a spreadsheet would run it, so the tables guard it


@pytest.fixture(scope="module")
def market():
    return simulate_market(2, 900, seed=5)


@pytest.fixture(scope="module")
def home(tmp_path_factory, market):
    """Runs of a script's own strategy, of which `signal` reads the planted feature."""
    home = tmp_path_factory.mktemp("home")
    write_table(market.prices, home / "prices.parquet")
    write_table(market.features, home / "features.parquet")

    def run(name, feature, days=(-750, -1), **terms):
        data = {kind: home / f"{kind}.parquet" for kind in ("prices", "features")}
        data["test"] = list(market.sessions[list(days)].date)
        compare = {"baselines": ["buy-and-hold"], "risk_free": 0.03}
        own = Extensions(strategies={NAME: reader_of(feature)(0)})
        study = parse_study({"data": data, "market": terms, "compare": compare})
        run_study(study, home / "runs" / name, extensions=own)

    run("noise", "investor_confidence")
    run("again", "investor_confidence")
    run("later", "investor_confidence", (-300, -1))
    run("early", "investor_confidence", (-750, -400))
    run("split", "investor_confidence", per_ticker=True, cost_bps=10)
    run("signal", "price_impact_potential")
    return home / "runs"


def test_a_verdict_counts_the_other_results_on_its_prices_and_period(home):
    verdicts = {path.parent.name: path.read_text() for path in home.glob("*/verdict.json")}
    assert {name for name, text in verdicts.items() if "tries" in text} == {"split", "signal"}
    assert "one of 3 tries" in verdicts["signal"]
    assert "2 earlier runs in the same folder (again; split)" in verdicts["signal"]


def test_enough_earlier_tries_undo_a_narrow_win(market):
    inputs = inputs_of(
        market.prices,
        test=market.sessions[[-99, -1]],
        compare={"baselines": ["buy-and-hold", "macd"]},
    )
    outcomes = Outcomes(inputs.study, baseline_entries(inputs), inputs.test)
    narrow = compare(outcomes).assign(sharpe_difference=1.0, p_value=0.02)
    calls = [
        judge(outcomes, narrow, [], NewsAnswers(), earlier).call
        for earlier in ({"a": 0.1}, {"a": 0.1, "b": 0.2})
    ]
    assert calls == ["better", "undecided"]


def test_compare_repeats_each_runs_figures_and_names_the_winner(primo, home, tmp_path):
    result = primo(
        "compare",
        *(home / name for name in ("noise", "split", "signal")),
        "--out",
        tmp_path / "out",
    )
    assert (result.status, "signal is the winner of 3 runs." in result.out) == (0, True)
    runs = pd.read_csv(tmp_path / "out/runs.csv", index_col="run")
    measures = ["cumulative_return", "sharpe", "volatility", "max_drawdown"]
    for name, row in runs.iterrows():
        own = pd.read_csv(home / name / "metrics.csv").iloc[-1]
        assert row[measures].tolist() == pytest.approx(own[measures].tolist())
    alone = pd.read_csv(home / "signal/comparisons.csv").iloc[0]
    assert runs.at["signal", "benchmark_p_value"] == pytest.approx(3 * alone["p_value"])
    assert (tmp_path / "out/differences.csv").read_text().splitlines() == [
        "setting,noise,split,signal",
        "market.cost_bps,5.0,10.0,5.0",
        "market.per_ticker,false,true,false",
    ]
    assert "What differs" in (tmp_path / "out/report.html").read_text()


def test_runs_are_compared_on_the_days_that_they_share(home, tmp_path):
    shutil.copytree(home / "later", tmp_path / "moved/noise")
    comparison = compare_runs([home / "noise", tmp_path / "moved/noise"], tmp_path / "out")
    assert (comparison.winner, "300 bars" in comparison.warnings[0]) == (None, True)
    values = pd.read_csv(home / "noise/equity.csv")["value"]
    [own] = comparison.runs["cumulative_return"][comparison.runs["run"].str.endswith("runs/noise")]
    assert own == pytest.approx(values.iloc[-1] / values.iloc[-301] - 1)


def test_runs_of_format_1_are_compared(tmp_path):
    names = ["primorl", "qtmrl", "rl4fin"]
    runs = compare_runs([FORMAT_1 / name for name in names], tmp_path / "out").runs
    assert sorted(runs["strategy"]) == ["a2c", "ddqn", "ppo"]
    for row in runs.itertuples():
        metrics = pd.read_csv(FORMAT_1 / row.run / "metrics.csv").query("strategy == @row.strategy")
        assert row.cumulative_return == pytest.approx(metrics["cumulative_return"].mean())
        assert row.sharpe == pytest.approx(metrics["sharpe"].mean())


@pytest.mark.parametrize(
    ("names", "out", "message"),
    [
        (["noise"], "out", "from 2 to 100 runs"),
        (["noise", "noise"], "out", "named twice"),
        (["noise", "absent"], "out", "has no run.json"),
        (["noise", "signal"], "noise", "over or into the run"),
        (["early", "later"], "out", "no test bars in common"),
    ],
)
def test_a_comparison_that_cannot_be_made_is_refused(primo, home, names, out, message):
    result = primo("compare", *(home / name for name in names), "--out", home / out, "--force")
    assert (result.status, message in result.err, (home / "out").exists()) == (2, True, False)


@pytest.mark.parametrize("name", ["run.json", "verdict.json", "equity.csv", "market.csv"])
def test_a_file_that_was_cut_short_is_named(primo, home, tmp_path, name):
    path = shutil.copytree(home / "noise", tmp_path / "cut") / name
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    result = primo("compare", home / "signal", path.parent, "--out", tmp_path / "out")
    assert (result.status, f"{path} is missing or damaged" in result.err) == (2, True)
