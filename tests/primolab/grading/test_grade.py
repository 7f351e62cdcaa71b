import json
import re

import numpy as np
import pandas as pd
import pytest

from primolab import grade_signal
from qtcore import InputError, simulate_market, write_table

COLUMNS = ["feature", "horizon", "ic", "rank_ic", "t_statistic", "p_value", "observations"]
PLANTED = "price_impact_potential"


@pytest.fixture(scope="module")
def market():
    return simulate_market(6, 400, start="2022-01-03")


@pytest.fixture
def files(market, tmp_path):
    write_table(market.prices, tmp_path / "prices.csv")
    write_table(market.features, tmp_path / "features.csv")
    return ["--prices", tmp_path / "prices.csv", "--features", tmp_path / "features.csv"]


def test_the_command_writes_the_tables_and_the_page(primo, files, tmp_path):
    out = tmp_path / "grade"
    result = primo("grade", *files, "--out", out)
    assert "always up" in result.out
    assert f"Is there a signal? Yes. The strongest, {PLANTED}," in result.out
    table = pd.read_csv(out / "signal.csv")
    assert list(table.columns[:7]) == COLUMNS
    assert table["horizon"].tolist() == ["reaction", "1", "5", "20"] * 7
    assert set(table.loc[table["p_value"] < 0.01, "feature"]) == {PLANTED}
    page = (out / "report.html").read_text()
    figures = json.loads(re.search(r'id="figures">(.*?)</script>', page)[1])
    assert list(figures) == ["paths", "quantiles", "decay", "years", "coverage"]
    assert all(f'<div id="{name}">' in page and len(each) == 7 for name, each in figures.items())

    assert primo("grade", *files, "--out", out).status == 2
    assert primo("grade", *files, "--out", out, "--force").status == 0
    (out / "notes.txt").write_text("mine")
    assert primo("grade", *files, "--out", out, "--force").status == 2


def test_two_files_are_compared(primo, market, files, tmp_path):
    noise = np.random.default_rng(0).integers(-3, 4, len(market.features))
    write_table(market.features.assign(**{PLANTED: noise}), tmp_path / "worse/features.csv")
    said = json.loads(primo("grade", *files, tmp_path / "worse/features.csv", "--json").out)
    assert re.search(r"Yes.* more strongly than worse/features.csv", said["answers"][-1])
    paired = pd.DataFrame(said["paired"]).dropna()
    assert set(paired["feature"]) == {PLANTED}
    assert "twice" in primo("grade", *files, files[-1]).err


def test_without_a_signal_it_says_what_is_ruled_out():
    market = simulate_market(1, 500, sharpe=0)
    grade = grade_signal(market.features, market.prices)
    bound = float(re.search(r"a correlation above (\S+) with", str(grade))[1])
    first = grade.signal[grade.signal["horizon"] == "1"]
    assert bound == pytest.approx(first["ic"].abs().max() + 1.96 / 500**0.5, abs=0.01)


def test_no_price_after_the_end_is_used(market):
    prices, end = market.prices.copy(), "2022-12-30"
    expected = grade_signal(market.features, prices, end=end).signal
    prices.loc[prices["date"] > end, "adj_close"] = 1
    pd.testing.assert_frame_equal(grade_signal(market.features, prices, end=end).signal, expected)


def test_only_members_and_rows_with_news_count(market):
    spells = pd.DataFrame({"ticker": ["SIM1", "SIM2", "GONE"], "start_date": "2020-01-02"})
    spells["end_date"] = [None, str(market.sessions[100].date()), None]
    features = market.features.assign(articles=2)
    features.iloc[:60, 2:] = 0
    grade = grade_signal(features, market.prices, universe=spells)
    assert grade.signal["observations"].max() == 390 + 90
    assert grade.warnings == ["1 ticker had to be left out for lack of prices: GONE."]
    assert list(grade.accuracy.index.unique("ticker")) == ["SIM1", "SIM2"]


def test_degenerate_scores_and_leaks_are_pointed_out(market):
    rows = market.features[["ticker", "available_at"]]
    grade = grade_signal(rows.assign(sentiment=1), market.prices)
    assert "No test can be made" in grade.answers[0]
    assert "sentiment is always 1" in grade.warnings[0]
    oracle = rows.assign(oracle=market.prices["close"] / market.prices["open"])
    assert "No honest signal" in grade_signal(oracle, market.prices).warnings[0]


@pytest.mark.parametrize("days", [3, 25, 400])
def test_a_page_is_made_of_any_length_and_names_stay_text(market, tmp_path, days):
    features = market.features[["ticker", "available_at"]][: 6 * days]
    features = features.assign(**{"</script><b>": np.sin(range(6 * days)), "never": 0})
    grade_signal(features, market.prices[: 6 * days], tmp_path / "out")
    assert "</script><b>" not in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    "scope", [{"start": "2030-01-02"}, {"end": "2010-01-04"}, {"tickers": ["SIM1", "NONE"]}]
)
def test_a_scope_without_data_is_refused(market, scope):
    with pytest.raises(InputError):
        grade_signal(market.features, market.prices, **scope)
