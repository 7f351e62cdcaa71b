import pytest

from primorl import market_rules
from qtcore import backtest, follow, simulate_market
from qtcore.evaluation.capacity import capacity
from qtcore.evaluation.metrics import measure
from qtcore.strategies import buy_and_hold


def trend(history):
    """Its weights do not depend on what the account holds, so it does not adapt to its size."""
    return (history.close[-1] > history.close[-10]) / 4


@pytest.mark.parametrize(
    ("make", "terms"),
    [(lambda: trend, {}), (buy_and_hold, {"lot": 1, "cost_per_order": 20})],
)
def test_the_curve_is_close_to_back_tests_with_that_much_cash(make, terms):
    rules = market_rules(**terms)
    panel = rules.build_panel(simulate_market(4, 400).prices).period(range(80, 400))
    curve = capacity(backtest(panel, rules, follow(make())), panel, rules, 0).set_index("cash")
    assert curve.index.tolist() == [1e5, 1e6, 1e7, 1e8, 1e9, 1e10]
    shortfall = curve.pop("shortfall")
    assert shortfall.iloc[0] < 1e-6 < 0.25 < shortfall.iloc[-1]
    for cash, tolerance in [(1e5, 1e-9), (1e6, 0.02), (1e7, 0.02), (1e8, 0.1)]:
        again = measure(backtest(panel, market_rules(cash=cash, **terms), follow(make())), 252)
        assert curve.loc[cash].to_dict() == pytest.approx(
            {name: again[name] for name in curve}, abs=tolerance
        )
    assert curve["exposure"].iloc[-1] < 0.9 * curve["exposure"].iloc[0]
