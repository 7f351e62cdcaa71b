from functools import partial
from types import SimpleNamespace

import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from primocli.display import show
from primolab import parse_study, run_locally, run_study
from primolab.evaluation.comparisons import call_of
from primolab.evaluation.outcomes import Outcomes
from primolab.experiments.outputs import write_results
from primolab.report.sections.costs import sharpe_at_cost
from qtcore import simulate_market, write_table
from qtcore.strategies import rule_based as strategies
from support.studies import baseline_entries, inputs_of, reader_of, stand_ins

SIGNAL, NOISE = "price_impact_potential", "investor_confidence"


@pytest.fixture(scope="module")
def planted():
    return simulate_market(2, 800, seed=5)


def study_of(planted, days=145, baselines=("buy-and-hold", "ma-20"), compare=None, **tables):
    compare = {"baselines": list(baselines), **(compare or {})}
    test = planted.sessions[[-days, -1]]
    return inputs_of(planted.prices, planted.features, test=test, compare=compare, **tables)


def results_of(folder, inputs, agent=None, seeds=range(5), **ablations):
    entries = baseline_entries(inputs)
    if agent:
        entries += stand_ins(inputs, "ppo", "agent", agent, seeds)
    for name, make in ablations.items():
        entries += stand_ins(inputs, f"ppo/{name.replace('_', '-')}", "ablation", make, seeds)
    return write_results(folder, inputs, entries)


@pytest.fixture(scope="module")
def per_ticker(planted, tmp_path_factory):
    folder, inputs = tmp_path_factory.mktemp("run"), study_of(planted, market={"per_ticker": True})
    results_of(folder, inputs, reader_of(SIGNAL), no_news=reader_of(NOISE))
    return {path.stem: pd.read_csv(path) for path in folder.glob("*.csv")}


def test_the_tables_start_with_their_promised_columns(per_ticker):
    promised = {
        "metrics": "strategy seed account cumulative_return sharpe volatility max_drawdown",
        "equity": "date strategy seed account value",
        "trades": "date strategy seed account ticker shares price cost",
        "comparisons": "strategy against account sharpe_difference low high p_value",
    }
    for name, columns in promised.items():
        assert list(per_ticker[name])[: len(columns.split())] == columns.split()


def test_metrics_follow_from_equity_and_trades_and_the_mean_from_the_tickers(per_ticker):
    metrics, equity, trades = (
        per_ticker[name]
        .fillna({"seed": -1})
        .set_index(["strategy", "seed", "account"])
        .sort_index()
        for name in ("metrics", "equity", "trades")
    )
    for key, values in equity.groupby(level=[0, 1, 2])["value"]:
        returns = pd.Series([100_000, *values]).pct_change().dropna()
        assert metrics.loc[key, "sharpe"] == pytest.approx(
            returns.mean() / returns.std() * 252**0.5
        )
        assert metrics.loc[key, "costs"] == pytest.approx(trades.loc[[key], "cost"].sum())
    first, second, mean = (metrics.xs(name, level=2) for name in ("SIM1", "SIM2", "mean"))
    pd.testing.assert_frame_equal((first + second) / 2, mean, check_dtype=False)


def test_comparisons_use_the_mean_over_seeds_and_holms_correction(per_ticker):
    comparisons = per_ticker["comparisons"]
    sharpes = per_ticker["metrics"].groupby(["strategy", "account"])["sharpe"].mean()
    assert len(comparisons.drop_duplicates(["against", "account"])) == len(comparisons) == 9
    for row in comparisons.itertuples():
        expected = sharpes[row.strategy, row.account] - sharpes[row.against, row.account]
        assert row.sharpe_difference == pytest.approx(expected)
    for _, family in comparisons.groupby(comparisons["account"] == "mean"):
        corrected = multipletests(family["raw_p_value"], method="holm")[1]
        assert family["p_value"].tolist() == pytest.approx(corrected)
        tails = 2 * stats.t.sf(family["dm_statistic"].abs(), df=145 - 1)
        corrected = multipletests(tails, method="holm")[1]
        assert family["dm_p_value"].tolist() == pytest.approx(corrected)


def test_a_verdict_rests_on_the_corrected_p_value():
    row = SimpleNamespace(sharpe_difference=1, low=0.1, high=1.9, raw_p_value=0.03, p_value=0.06)
    assert call_of(row) == "undecided"


@pytest.mark.parametrize(
    ("data", "removed"),
    [({}, "the indicators"), ({"features": "absent"}, "the indicators and the news together")],
)
def test_the_verdict_names_all_that_ohlcv_only_takes_away(planted, tmp_path, data, removed):
    inputs = study_of(planted, data=data)
    verdict = results_of(tmp_path, inputs, reader_of(SIGNAL), ohlcv_only=reader_of(NOISE)).verdict
    assert f"Did {removed} help?" in str(verdict)


@pytest.mark.parametrize(
    ("sign", "call", "news"), [(1, "better", "Yes."), (-1, "worse", "No, the agent did worse.")]
)
def test_a_real_edge_is_called_either_way(planted, tmp_path, sign, call, news):
    inputs, agent = study_of(planted, 750), reader_of(SIGNAL, sign)
    verdict = results_of(tmp_path, inputs, agent, no_news=reader_of(NOISE)).verdict
    assert (verdict.call, verdict.warnings) == (call, [])
    assert verdict.headline == f"ppo did {call} than buy-and-hold."
    assert f"Did the agent use it? {news}" in str(verdict)


def test_without_an_edge_the_verdict_says_how_much_data_is_needed(planted, tmp_path):
    inputs = study_of(planted, compare={"tuning_sharpes": [0.0, 1.0, 2.0]})
    results = results_of(tmp_path, inputs, reader_of(NOISE), scratch=reader_of("sentiment"))
    assert results.verdict.call == "undecided"
    for words in ("years of test data", "Did transfer help? Too little", "from 3 trials"):
        assert words in str(results.verdict)
    untuned = results_of(tmp_path, study_of(planted), reader_of(NOISE)).metrics
    tuned = results.metrics[results.metrics["strategy"] != "ppo/scratch"].reset_index()
    lowered = tuned["deflated_sharpe"] < untuned["deflated_sharpe"]
    assert lowered.tolist() == (untuned["strategy"] == "ppo").tolist()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("strategy", "habit", "call"),
    [
        (lambda history: None, "never trades", "undecided"),
        (strategies.buy_and_hold(), "only buys and holds", "same"),
        (lambda history: [0.3, 0.2], "keeps constant weights", "undecided"),
    ],
)
def test_a_policy_that_ignores_the_market_is_flagged(planted, tmp_path, strategy, habit, call):
    verdict = results_of(tmp_path, study_of(planted), lambda _: strategy, range(2)).verdict
    assert verdict.call == call
    assert verdict.warnings[0].startswith(f"In 2 of 2 seeds, ppo {habit}")
    assert "With 2 seed(s)" in verdict.warnings[1]
    assert habit in (tmp_path / "report.html").read_text()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("days", [2, 145])
@pytest.mark.parametrize("baselines", [["buy-and-hold"], ["macd", "random"], []])
def test_the_smallest_studies_have_a_result(planted, tmp_path, baselines, days):
    tables = {"agent": {}, "data": {"train": ["2000-01-03", "2001-01-03"]}}
    inputs = study_of(planted, days, baselines, **tables)
    results = results_of(tmp_path, inputs, None if baselines else reader_of(SIGNAL), [0])
    assert not results.metrics.drop(columns="seed").isna().any(axis=None)
    assert len(pd.read_csv(tmp_path / "comparisons.csv")) == (len(baselines) == 2)


def test_weekly_bars_and_a_risk_free_rate_change_the_sharpe_ratio(planted, tmp_path):
    terms = {"market": {"interval": "1w"}, "compare": {"risk_free": 0.05}}
    results = results_of(tmp_path, study_of(planted, 500, ["buy-and-hold"], **terms))
    excess = pd.Series([100_000, *results.equity["value"]]).pct_change() - (1.05 ** (1 / 52) - 1)
    assert results.metrics["sharpe"].item() == pytest.approx(excess.mean() / excess.std() * 52**0.5)


def test_repricing_the_trades_is_close_to_trading_again_at_that_cost(planted):
    cheap, dear = (
        Outcomes(inputs.study, baseline_entries(inputs), inputs.test)
        for inputs in (
            study_of(planted, 500, ["momentum"], market={"impact": 0, "cost_bps": bps})
            for bps in (5, 50)
        )
    )
    again = dear.metrics["sharpe"].item()
    assert cheap.metrics["sharpe"].item() - again > 2
    assert sharpe_at_cost(cheap, "momentum", 50) == pytest.approx([again], abs=0.05)


def test_the_terminal_shows_the_table_and_the_verdict_with_names_as_text(planted, tmp_path, capsys):
    inputs = study_of(planted)
    entries = baseline_entries(inputs, {"[/red]mine": strategies.momentum()})
    results = write_results(tmp_path, inputs, entries)
    show(results)
    out = capsys.readouterr().out
    row = next(line for line in out.splitlines() if line.startswith("[/red]mine "))
    assert f"{results.metrics['cumulative_return'].iloc[-1]:.1%}" in row
    assert results.verdict.strategy == "[/red]mine"
    assert results.verdict.headline in out


def test_a_trained_agent_on_the_planted_signal_is_declared_better(tmp_path):
    market = simulate_market(1, 4_000, seed=11)
    write_table(market.prices, tmp_path / "prices.parquet")
    write_table(market.features, tmp_path / "features.parquet")
    data = {
        "prices": tmp_path / "prices.parquet",
        "features": tmp_path / "features.parquet",
        "train": market.sessions[[0, 1_999]].date.tolist(),
        "test": market.sessions[[2_000, -1]].date.tolist(),
    }
    agent, compare = {"seeds": 3}, {"ablations": []}
    study = parse_study({"data": data, "agent": agent, "compare": compare})
    results = run_study(study, tmp_path / "run", runner=partial(run_locally, workers=1))
    assert (results.verdict.call, results.findings) == ("better", [])
