"""No result depends on what one share costs."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from primorl import market_rules
from qtcore import Rules, backtest, follow, simulate_market
from qtcore.execution.ledger import Ledger
from qtcore.strategies import buy_and_hold, equal_weight, macd, momentum
from support.markets import prices_of, ragged_markets, trade

PRICES = ["open", "high", "low", "close", "adj_close"]
STRATEGIES = st.sampled_from([buy_and_hold, equal_weight, momentum, macd])
FACTORS = st.sampled_from([1e-4, 0.3, 1e4])


def returns_of(prices, strategy, **terms):
    rules = Rules(**terms)
    panel = rules.build_panel(prices)
    return backtest(panel.period(range(40, len(panel))), rules, follow(strategy())).returns


def scaled(prices, columns, factor):
    prices = prices.copy()
    prices.loc[prices["ticker"] == "SIM1", columns] *= factor
    return prices


@given(ragged_markets(), STRATEGIES, FACTORS, FACTORS)
def test_with_ample_volume_neither_prices_nor_cash_change_a_return(market, strategy, price, cash):
    prices = market[0].assign(volume=1e30)
    changed = returns_of(scaled(prices, PRICES, price), strategy, cash=1e5 * cash)
    assert changed == pytest.approx(returns_of(prices, strategy), abs=1e-8)


@given(ragged_markets(), STRATEGIES, FACTORS, st.sampled_from([0, 1, 100]))
def test_later_splits_change_no_return_with_any_lot_and_volume(market, strategy, factor, lot):
    prices = market[0].assign(volume=market[0]["volume"] / 500)
    changed = returns_of(scaled(prices, ["adj_close"], factor), strategy, lot=lot)
    assert changed == pytest.approx(returns_of(prices, strategy, lot=lot), abs=1e-8)


@pytest.mark.parametrize(
    "market",
    [{}, {"preset": "paper"}, {"env": "qtmrl"}, {"env": "qtmrl", "lot": 1}, {"env": "rl4fin"}],
)
def test_later_splits_change_nothing_that_an_action_does(market):
    rules, prices = market_rules(**market), simulate_market(1, 120).prices
    space, equities = rules.action_rule.space(1), []
    for factor in (1, 1e4, 1 / 3):
        ledger = Ledger(rules.build_panel(scaled(prices, ["adj_close"], factor)).warmed_up(), rules)
        ready = ledger.panel.ready(slice(ledger.panel.first, None))
        space.seed(0)
        for _ in range(ledger.length):
            ledger.step(rules.action_rule.orders(np.array([space.sample()]), ledger, ready))
        equities.append(ledger.accounts.equity[0])
    assert equities[0] != rules.cash
    assert equities == pytest.approx([equities[0]] * 3)


def test_a_unit_dearer_than_the_account_is_held_in_full():
    prices = prices_of(COIN=[60_000] * 41 + [34_200])
    assert returns_of(prices, buy_and_hold, cash=10_000, cost_bps=0)[-1] == pytest.approx(-0.43)


def test_lots_are_counted_in_the_shares_of_the_days_own_close():
    # A split of 4 for 1 comes on the third day, so the first two days' shares are 4 adjusted ones.
    prices = prices_of(A=[100, 100, 25, 25]).assign(adj_close=25.0)
    rules = Rules(cash=1_050, cost_bps=0, lot=1)
    record = backtest(rules.build_panel(prices).period(range(1, 4)), rules, follow(equal_weight()))
    assert record.shares.ravel().tolist() == [40, 40, 42]
    assert trade(prices, Rules(lot=100), [[0], [790], [0], [790]]).traded.max(1).tolist() == [
        0,
        400,
        0,
        700,
    ]


def test_a_split_moves_no_indicator_and_no_limit_on_volume():
    adjusted = simulate_market(1, 120).prices
    traded, before = adjusted.copy(), adjusted["date"] < "2000-05-15"
    traded.loc[before, PRICES[:4]] *= 10
    traded.loc[before, "volume"] /= 10
    ours, theirs = (market_rules("qtmrl").build_panel(table) for table in (traded, adjusted))
    np.testing.assert_allclose(ours.indicators, theirs.indicators, rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(ours.usual_volume, theirs.usual_volume)


def test_a_row_without_articles_dilutes_no_score():
    weekend = pd.to_datetime(["2024-01-06 12:00Z", "2024-01-07 12:00Z", "2024-01-08 12:00Z"])
    features = pd.DataFrame(
        {"ticker": "A", "available_at": weekend, "sentiment": [1, 0, 0], "articles": [2, 0, 1]}
    )
    assert Rules().build_panel(prices_of(A=[10] * 5), features).news[4].item() == 0.5
