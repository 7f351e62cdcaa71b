import re

import pytest

from primolab.evaluation.news import weigh_news
from primolab.experiments.outputs import write_results
from qtcore import simulate_market
from support.markets import late_rows
from support.studies import baseline_entries, inputs_of, reader_of, stand_ins


def inputs_on(market, features, /, **tables):
    return inputs_of(market.prices, features, test=market.sessions[[100, -1]], **tables)


@pytest.mark.parametrize(("cost", "answer"), [(1, "Yes."), (18, "Not clearly."), (200, "No.")])
def test_a_signal_is_held_against_the_studys_costs(cost, answer):
    planted = simulate_market(5, 500)
    inputs = inputs_on(planted, planted.features, market={"cost_bps": cost})
    (signal, costs), warnings = weigh_news(inputs)
    assert "? Yes. The strongest, price_impact_potential," in signal
    assert costs.startswith(f"Would it survive costs? {answer} ")
    assert warnings == []


def test_only_the_test_period_counts():
    planted = simulate_market(5, 500)
    features = planted.features.copy()
    tested = features.index >= 5 * 100
    features.loc[tested, "price_impact_potential"] = features.loc[tested, "sentiment"]
    signal, _ = weigh_news(inputs_on(planted, features)).details
    assert "No feature shows one" in signal
    assert "is ruled out" in signal


def test_rows_with_dates_get_the_result_one_session_later(tmp_path):
    market = simulate_market(20, 500, sharpe=0)
    tables = {"data": {"train": market.sessions[[0, 99]].date.tolist()}, "agent": {}}
    tables["compare"] = {"baselines": ["buy-and-hold"]}
    inputs = inputs_on(market, late_rows(market, 0.06), market={"cost_bps": 0}, **tables)

    def entries(inputs):
        return baseline_entries(inputs) + stand_ins(inputs, "ppo", "agent", reader_of("tone"), [0])

    results = write_results(tmp_path, inputs, entries(inputs), retrade=entries)
    warning = results.verdict.warnings[0]
    first, later, sharpe = map(float, re.findall(r"(?:correlates|and|of) (-?\d\.\d+)", warning))
    assert (first > 0.1, abs(later) < 0.03) == (True, True)
    assert sharpe < results.metrics.set_index("strategy").loc["ppo", "sharpe"] - 1
