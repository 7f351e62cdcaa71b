import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qtcore import InputError, Rules, backtest, follow
from qtcore.execution.ledger import Ledger
from support.markets import prices_of, ragged_markets, replay, trade

FREE = {"cash": 1_000, "cost_bps": 0}


def test_a_round_trip_with_every_cost():
    rules = Rules(cash=1_000, cost_bps=100, cost_per_order=1, slippage_bps=50)
    record = trade(prices_of(A=[(100, 110), (120, 130)]), rules, [[5], [-5]])
    # 5 at 100.50 is 502.50, with a fee of 6.025; 5 at 119.40 is 597, with a fee of 6.97.
    assert record.trades()["price"].tolist() == pytest.approx([100.5, 119.4])
    assert record.trades()["cost"].tolist() == pytest.approx([6.025, 6.97])
    assert record.equity == pytest.approx([491.475 + 550, 491.475 + 590.03])


def test_the_close_fill_trades_at_the_close():
    record = trade(prices_of(A=[(100, 110), (120, 130)]), Rules(fill="close", **FREE), [[5], [0]])
    assert record.equity.tolist() == [1_000, 1_100]


def test_sales_pay_for_purchases_in_the_same_step():
    record = trade(prices_of(A=[50, 50], B=[100, 100]), Rules(**FREE), [[0, 10], [20, -10]])
    assert record.shares.tolist() == [[0, 10], [20, 0]]


def test_purchases_that_cash_cannot_cover_shrink_in_proportion():
    record = trade(prices_of(A=[10], B=[20]), Rules(**FREE), [[100, 50]])
    assert record.shares.tolist() == [[50, 25]]


def test_only_what_is_held_is_sold_unless_shorts_are_allowed():
    assert trade(prices_of(A=[10, 10]), Rules(**FREE), [[3], [-9]]).traded.tolist() == [[3], [-3]]


def test_a_missing_bar_is_marked_at_the_last_close_and_does_not_trade():
    record = trade(prices_of(A=[(10, 12), None, 15], B=[1, 1, 1]), Rules(**FREE), [[10, 0]] * 3)
    assert record.traded[:, 0].tolist() == [10, 0, 10]
    assert record.equity.tolist() == [1_020, 1_020, 1_050]


def test_a_holding_whose_history_has_ended_becomes_cash():
    orders = [[10, 0], [0, 0], [5, 0]]
    record = trade(prices_of(A=[(10, 12)], B=[1, 1, 1]), Rules(**FREE), orders)
    assert record.trades()[["shares", "price"]].to_numpy().tolist() == [[10, 10], [-10, 12]]
    assert record.cash.tolist() == [900, 1_020, 1_020]


def test_a_short_position_matches_a_worked_example():
    rules = Rules(cash=1_000, cost_bps=10, shorts=True, borrow_bps=2_520)  # 0.1% a day
    record = trade(prices_of(A=[(100, 90), (95, 80), (85, 70)]), rules, [[-8], [0], [8]])
    # Sell 800 for a fee of 0.80; borrow 800 for 0.80 and 760 for 0.76; cover 680 for 0.68.
    assert record.cash == pytest.approx([1_798.4, 1_797.64, 1_116.96])
    assert record.equity == pytest.approx([1_078.4, 1_157.64, 1_116.96])
    assert record.trades()["shares"].tolist() == [-8, 0, 8]


@pytest.mark.parametrize(("conventions", "longs"), [(None, 150), ("0.1.0", 100)])
def test_the_proceeds_of_a_short_fund_longs_except_in_a_migrated_run(conventions, longs):
    rules = Rules(shorts=True, max_exposure=10, borrow_bps=0, conventions=conventions, **FREE)
    assert trade(prices_of(A=[10], B=[10]), rules, [[-50, 150]]).shares.tolist() == [[-50, longs]]


def test_exposure_is_capped_but_closing_is_never_blocked():
    rules = Rules(shorts=True, borrow_bps=0, **FREE)
    record = trade(prices_of(A=[10, 10], B=[10, 10]), rules, [[-100, 100], [100, -50]])
    assert record.shares.tolist() == [[-50, 50], [50, 0]]


def test_an_account_at_or_below_zero_is_closed():
    rules = Rules(shorts=True, borrow_bps=0, **FREE)
    record = trade(prices_of(A=[10, (10, 25), 5]), rules, [[-100], [0], [10]])
    assert record.equity.tolist() == [1_000, 0, 0]
    assert record.returns.tolist() == [0, -1, 0]


def test_rewards_run_from_fill_to_fill_and_the_last_ends_at_its_own_close():
    rules = Rules(**FREE)
    panel = rules.build_panel(prices_of(A=[(100, 105), (110, 121), (500, 500)]))
    ledger, returns = Ledger(panel.period(range(2)), rules), []
    for order in (10.0, 0.0):
        ledger.step(np.array([[order]]))
        returns.append(ledger.accounts.returns[0])
    assert returns == pytest.approx([0.1, 0.1])


def test_orders_are_sized_on_the_last_known_price():
    rules = Rules(**FREE)
    panel = rules.build_panel(prices_of(A=[100, (50, 60)])).period(range(1, 2))
    assert backtest(panel, rules, follow(lambda history: {"A": 1})).shares.tolist() == [[10]]


def test_an_order_that_is_not_a_number_is_refused():
    with pytest.raises(InputError, match="2024-01-02"):
        trade(prices_of(A=[10]), Rules(), [[np.nan]])


terms = st.builds(
    Rules,
    fill=st.sampled_from(["next-open", "close"]),
    cash=st.sampled_from([500, 100_000]),
    cost_bps=st.sampled_from([0, 5, 200]),
    cost_per_order=st.sampled_from([0, 3]),
    slippage_bps=st.sampled_from([0, 20]),
    shorts=st.booleans(),
    max_exposure=st.sampled_from([1, 2]),
)


@given(ragged_markets(days=40), terms, st.integers(0, 99))
def test_replaying_the_trades_gives_the_equity_and_cash_is_never_negative(market, rules, seed):
    prices, random = market[0], np.random.default_rng(seed)
    shape = (prices["date"].nunique(), prices["ticker"].nunique())
    record = trade(prices, rules, np.round(random.normal(0, rules.cash / 60, shape)))
    equity, cash = replay(record.trades(), prices, rules.cash, record.dates)
    assert np.count_nonzero(record.traded) > 0
    assert equity == pytest.approx(record.equity, abs=0.005)
    assert rules.max_exposure > 1 or cash.min() > -1e-6
    assert rules.shorts or record.shares.min() >= 0


@given(ragged_markets(days=30), terms)
def test_accounts_in_a_batch_do_not_touch_each_other(market, rules):
    panel = rules.build_panel(market[0])
    orders = np.round(np.random.default_rng(0).normal(0, 300, (len(panel), 3, len(panel.tickers))))
    batch = Ledger(panel, rules, copies=3)
    for step in orders:
        batch.step(step)
    alone = [trade(market[0], rules, orders[:, copy]).equity[-1] for copy in range(3)]
    assert batch.accounts.equity.tolist() == alone
