import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from primorl import market_rules
from qtcore import backtest
from qtcore.evaluation.attribution import attribute
from support.markets import prices_of, ragged_markets, trade


def test_a_fill_through_zero_shares_its_fee_between_the_sides():
    rules = market_rules(cash=10_000, cost_bps=100, shorts=True, borrow_bps=0)
    prices = prices_of(A=[100, 100, 110, 90], B=[10, 10, 10, 12], C=[5, 5, 5, 5])
    record = trade(prices, rules, [[10, 0, 0], [-30, 50, 0], [0, 0, 0]], first=1)
    # Long: 10 x (110 - 100), less 10 and 11 in fees. Short: 20 x (110 - 90), less 22.
    assert attribute(record).to_numpy().tolist() == [
        ["A", *map(pytest.approx, [457, 79, 378, 43])],
        ["B", *map(pytest.approx, [95, 95, 0, 5])],
    ]


def test_a_ruin_leaves_its_unpaid_debt_on_the_cash():
    rules = market_rules(cash=1_000, cost_bps=0, shorts=True, borrow_bps=0)
    record = trade(prices_of(A=[10, 10, 40, 50]), rules, [[-100], [0], [0]], first=1)
    table = attribute(record).set_index("ticker")
    assert table["profit"].to_dict() == {"A": -3_000, "cash": 2_000}
    assert table.at["A", "short_profit"] == -3_000


@given(ragged_markets(), st.integers(0, 100), st.booleans())
def test_profits_add_up_to_the_equity_to_the_cent(market, seed, shorts):
    rules = market_rules(shorts=shorts, max_exposure=2, net_exposure=(-1, 1.5), cost_per_order=1)
    panel, random = rules.build_panel(market[0]), np.random.default_rng(seed)
    panel.schedule["risk_free"] = 0.05

    def trader(ledger):
        return ledger.orders_for(random.normal(0, 0.7, (1, len(panel.tickers))))

    record = backtest(panel.period(range(10, len(panel))), rules, trader)
    table = attribute(record).set_index("ticker")
    assert table["profit"].sum() == pytest.approx(record.equity[-1] - rules.cash, abs=0.005)
    assert table.at["cash", "profit"] == pytest.approx(record.interest.sum())
    assert shorts or not table["short_profit"].any()
