"""Limits, liquidity, halts, interest and the overlay."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from qtcore import (
    Clock,
    InputError,
    Rules,
    backtest,
    follow,
    measure,
    read_context,
    simulate_market,
)
from qtcore.data.loading import Tables
from qtcore.data.sources import Sources
from qtcore.data.trailing import turbulence
from qtcore.strategies import buy_and_hold, equal_weight, momentum
from support.markets import prices_of, ragged_markets, replay, trade

FREE = {"cash": 1_000, "cost_bps": 0, "borrow_bps": 0}
DEAR_SHORTS = {"borrow_bps": 2_520}  # 0.1% a day


def run(prices, strategy, first=1, *, universe=None, context=(), risk_free=0.0, **terms):
    rules, tickers = Rules(**terms), sorted(prices["ticker"].unique())
    tables = Tables(
        Sources(prices=prices), tickers, prices, [], None, universe, list(context), risk_free
    )
    panel = rules.lay_out(tables)
    return backtest(panel.period(range(first, len(panel))), rules, follow(strategy))


def spells(**tickers):
    rows = [(name, *map(pd.Timestamp, days)) for name, days in tickers.items()]
    return pd.DataFrame(rows, columns=["ticker", "start_date", "end_date"])


def daily(sessions, **columns):
    return pd.DataFrame({"available_at": Clock().closes(sessions), **columns})


def test_130_30_and_market_neutral_accounts_hold_what_they_ask_for():
    prices, shorts = prices_of(A=[10] * 2, B=[10] * 2), FREE | {"shorts": True}
    extended = run(prices, lambda _: [1.3, -0.3], max_exposure=1.6, net_exposure=[1, 1], **shorts)
    assert extended.weights[0] == pytest.approx([1.3, -0.3])
    neutral = run(prices, lambda _: [0.7, -0.2], net_exposure=[-0.05, 0.05], **shorts)
    assert neutral.weights[0] == pytest.approx([0.25, -0.2])


@pytest.mark.parametrize("trim", [True, False])
def test_a_130_30_account_without_cash_still_pays_the_borrow_fee(trim):
    terms = FREE | {"shorts": True, "max_exposure": 1.6, "net_exposure": [0.95, 1], "trim": trim}
    record = run(prices_of(A=[10] * 2, B=[10] * 2), lambda _: [1.3, -0.3], **terms | DEAR_SHORTS)
    assert record.fees.sum() == pytest.approx(0.3, rel=0.01)


@pytest.mark.parametrize(("trim", "shares"), [(True, 37.5), (False, 50)])
def test_a_position_that_has_risen_past_its_limit_is_trimmed(trim, shares):
    record = run(prices_of(A=[10, 10, 20]), buy_and_hold(), max_weight=0.5, trim=trim, **FREE)
    assert record.shares.ravel() == pytest.approx([50, shares])


def test_the_band_drops_small_orders_but_not_a_closing_one():
    record = trade(prices_of(A=[10] * 4), Rules(no_trade_band=0.05, **FREE), [[4], [8], [-5], [-3]])
    assert record.traded.ravel().tolist() == [0, 8, -5, -3]


def test_limits_that_contradict_each_other_are_refused():
    for net, cause in [([1, 0], "low, high"), ([1.3, 1.5], "beyond"), ([0, 0], "needs shorts")]:
        with pytest.raises(ValidationError, match=cause):
            Rules(net_exposure=net)


def test_a_fill_is_capped_by_the_median_volume_and_moves_its_price_by_the_square_root():
    prices = prices_of(A=[100, 102, 99.96, (100, 100)]).assign(volume=[900, 1_000, 9_000, 5])
    record = trade(prices, Rules(cash=1e6, cost_bps=0), [[5_000]], first=3)
    # Returns of 2% and -2% have a standard deviation of 2.83%, and 100 is a tenth of the median.
    assert record.traded.item() == 100
    assert record.prices.item() == pytest.approx(100 * (1 + 0.02 * 2**0.5 * 0.1**0.5))


def test_an_order_too_large_for_one_fill_goes_on_in_the_next_bars():
    record = run(prices_of(A=[10] * 5).assign(volume=400), buy_and_hold(), **FREE)
    assert record.traded.ravel().tolist() == [40, 40, 20, 0]


def test_a_halt_fills_nothing_but_a_series_without_volume_trades():
    prices = prices_of(A=[10, 11, (11, 12), 12, 12, (6, 6.5)])
    halted = run(prices.assign(volume=[1e30] * 3 + [0, 0, 1e30]), momentum(), **FREE)
    assert halted.trades()["price"].tolist() == pytest.approx([11, 6])
    assert run(prices, momentum(), **FREE).trades()["price"].tolist() == [11, 12]


def test_a_leaver_is_sold_at_the_first_chance_with_costs_and_a_stranger_is_never_bought():
    prices = prices_of(A=[10] * 6, B=[10, 10, 10, None, 20, 20], C=[10] * 6)
    universe = spells(A=["2020", None], B=["2020", "2024-01-05"])
    record = run(prices, lambda _: [np.nan, 0.5, 0.5], universe=universe, cash=1_000, cost_bps=100)
    sale = record.trades().iloc[-1]
    assert set(record.trades()["ticker"]) == {"B"}
    assert (str(sale["date"].date()), record.shares[-1, 1]) == ("2024-01-08", 0)
    assert sale["cost"] == pytest.approx(-0.2 * sale["shares"])


def test_buy_and_hold_gives_a_leavers_cash_to_a_ticker_that_joined_before():
    prices = prices_of(A=[10, (9.99, 10), *[10] * 4], B=[10] * 6, C=[10] * 6)
    universe = spells(A=["2020", None], B=["2020", "2024-01-08"], C=["2024-01-04", None])
    record = run(prices, buy_and_hold(), universe=universe, **FREE)
    assert record.weights[-1] == pytest.approx([0.5, 0, 0.5], abs=1e-3)


def test_cash_earns_the_rate_and_borrowed_cash_pays_it_plus_the_margin():
    prices = prices_of(A=[10] * 253)
    idle = run(prices, lambda _: None, risk_free=0.05, **FREE)
    assert idle.equity[-1] == pytest.approx(1_050)
    assert measure(idle, 252, 0.05)["sharpe"] == 0
    levered = run(
        prices[:2], lambda _: [1.5], risk_free=0.05, max_exposure=2, margin_bps=252, **FREE
    )
    assert levered.cash[0] == pytest.approx(-500 * (1.05 ** (1 / 252) + 1e-4))


def test_a_file_of_rates_is_in_percent_unless_it_says_otherwise():
    prices = prices_of(A=[10] * 3)

    def earned(**column):
        rates = read_context(daily(prices["date"], **column))
        return run(prices, lambda _: None, risk_free=rates, **FREE).interest[0]

    five = 1_000 * (1.05 ** (1 / 252) - 1)
    assert [earned(rate=5.0), earned(fraction=0.05)] == pytest.approx([five, five])
    signed = [earned(**{name: "5.0%"}) for name in ("percent", "dtb3", "fraction")]
    assert signed == pytest.approx([five] * 3)
    assert earned(dtb3=0.05) == pytest.approx(1_000 * (1.0005 ** (1 / 252) - 1))
    with pytest.raises(InputError, match="may be fractions or percent"):
        earned(rate=0.05)
    for wrong in ({"rate": 525.0}, {"fraction": 5.0}):
        with pytest.raises(InputError, match="100% a year or more"):
            earned(**wrong)


def test_the_overlay_holds_cash_while_the_known_level_is_too_high():
    prices = prices_of(A=[10] * 6)
    vix = daily(prices["date"], vix=[20, 50, 50, 20, 20, 90])
    off = {"column": "VIX", "above": 40}
    record = run(prices, buy_and_hold(), context=[vix], risk_off=off, **FREE)
    assert record.shares.ravel().tolist() == [100, 0, 0, 100, 100]
    with pytest.raises(InputError, match="Choose from: turbulence"):
        run(prices, buy_and_hold(), risk_off=off)
    with pytest.raises(InputError, match="risk_off has no current vix on 2024-01-11"):
        run(prices_of(A=[10] * 9), buy_and_hold(), context=[vix[:2]], risk_off=off)


@pytest.mark.parametrize(("target", "most"), [(0.05, 1), (0.3, 3)])
def test_the_overlay_reaches_its_volatility_target(target, most):
    prices = simulate_market(3, 1_500).prices
    record = run(prices, equal_weight(), 100, volatility_target=target, max_exposure=most)
    assert measure(record, 252)["volatility"] == pytest.approx(target, rel=0.07)


@pytest.mark.parametrize("target", [0.05, 0.6])
def test_the_overlay_changes_a_rules_exposure_and_not_its_mix(target):
    market = simulate_market(4, 160, seed=1)
    prices = market.prices.query("ticker != 'SIM4' or date >= @market.sessions[120]")
    terms = FREE | {"fill": "close", "shorts": True, "max_exposure": 3, "impact": 0}
    for rule in (buy_and_hold, momentum):
        plain = run(prices, rule(), 100, **terms).weights
        scaled = run(prices, rule(), 100, volatility_target=target, **terms).weights
        assert scaled * plain.sum(axis=1)[:, None] == pytest.approx(
            plain * scaled.sum(axis=1)[:, None], abs=1e-6
        )


def test_a_rule_that_named_its_weights_once_gets_them_after_risk_off_or_a_halt():
    def once(history):
        return None if history.step else [1]

    prices, off = prices_of(A=[10] * 6), {"column": "vix", "above": 40}
    vix = daily(prices["date"], vix=[20, 50, 50, 20, 20, 20])
    record = run(prices, once, context=[vix], risk_off=off, **FREE)
    assert record.traded.ravel().tolist() == [100, -100, 0, 100, 0]
    halted = run(prices.assign(volume=[1e9, 0, 0, 1e9, 1e9, 1e9]), once, **FREE)
    assert halted.traded.ravel().tolist() == [0, 0, 100, 0, 0]


def test_the_overlay_does_not_scale_up_a_rounding_error():
    record = trade(simulate_market(1, 90).prices, Rules(volatility_target=0.1), [[1e-13]], 80)
    assert not record.traded.any()


def test_a_week_does_not_open_at_the_price_of_a_halted_monday():
    prices = prices_of("2024-01-22", A=[10] * 7 + [(5, 6)] * 3)
    record = run(
        prices.assign(volume=[1e9] * 5 + [0, 0] + [1e9] * 3), equal_weight(), interval="1w"
    )
    assert record.prices.item() == pytest.approx(5)


def test_turbulence_is_the_mahalanobis_distance_from_the_past_year():
    close = simulate_market(3, 300).prices.pivot(index="date", columns="ticker", values="close")
    returns = close.pct_change()
    past, gap = returns.iloc[-253:-1], returns.iloc[-1] - returns.iloc[-253:-1].mean()
    index = turbulence(close.to_numpy(), np.ones(close.shape, bool))
    assert index[-1] == pytest.approx(gap @ np.linalg.inv(past.cov()) @ gap)
    assert np.isnan(index).sum() == 253


TERMS = st.fixed_dictionaries(
    {
        "fill": st.sampled_from(["next-open", "close"]),
        "lot": st.sampled_from([0, 1]),
        "cost_bps": st.sampled_from([0, 50]),
        "cost_per_order": st.sampled_from([0, 3]),
        "shorts": st.booleans(),
        "max_exposure": st.sampled_from([0.5, 1, 2]),
        "max_weight": st.sampled_from([None, 0.3]),
        "net_exposure": st.sampled_from([None, (-0.1, 0.1), (0, 1.3)]),
        "no_trade_band": st.sampled_from([0, 0.02]),
        "risk_off": st.sampled_from([None, {"column": "level", "above": 1}]),
        "volatility_target": st.sampled_from([None, 0.1]),
    }
)


def whole_market(prices, sessions, seed):
    """A changing universe, a context column and changing rates."""
    random, days = np.random.default_rng(seed), len(sessions)
    later = {
        name: sessions[[random.integers(days // 2), random.integers(days // 2, days)]]
        for name in sorted(prices["ticker"].unique())[1:]
    }
    return {
        "universe": spells(SIM1=["2020", None], **later),
        "context": [daily(sessions, level=random.normal(size=days))],
        "risk_free": daily(sessions, percent=random.uniform(0, 9, days)),
    }


def restless(seed):
    """Wants far more than any limit allows, and now and then lets its positions drift."""
    random = np.random.default_rng(seed)

    def strategy(history):
        tilt = np.nan_to_num(history.context["level"][-1])
        weights = random.normal(0.2, 0.6, len(tilt)) + 0.1 * tilt
        return weights if random.random() < 0.6 else None

    return strategy


@settings(max_examples=80)
@given(ragged_markets(days=40), TERMS, st.integers(0, 99), st.sampled_from([1, 1e-3]))
def test_replaying_the_trades_gives_the_equity_on_any_terms(market, terms, seed, depth):
    prices, sessions = market[0].assign(volume=market[0]["volume"] * depth), market[2]
    inputs = whole_market(prices, sessions, seed)
    record = run(prices, restless(seed), **inputs, **terms)
    trades = record.trades()
    assert replay(trades, prices, 100_000, record.dates)[0] == pytest.approx(
        record.equity, abs=0.005
    )
    grown = np.abs(record.shares) > np.abs(record.shares - record.traded) + 1e-9
    for spell in inputs["universe"].dropna().itertuples():
        days = record.dates[grown[:, record.tickers.index(spell.ticker)]]
        assert ((days >= spell.start_date) & (days < spell.end_date)).all()


@settings(max_examples=120)
@given(st.integers(1, 6), TERMS, st.integers(0, 99))
def test_the_limits_hold_after_every_fill(tickers, terms, seed):
    market = simulate_market(tickers, 40, seed, start="2023-09-01")
    inputs = whole_market(market.prices, market.sessions, seed) | {"risk_free": 0.0}
    record = run(market.prices, restless(seed), **inputs, **terms, margin_bps=0)
    column = "open" if terms["fill"] == "next-open" else "close"
    marks = market.prices.pivot(index="date", columns="ticker", values=column).to_numpy()[1:]
    values = record.shares * marks
    weights = values / (record.cash + values.sum(axis=1))[:, None]
    most = terms["max_exposure"]
    low, high = terms["net_exposure"] or (-most, most)
    # A sale that would not pay its own fee is not made.
    slack = 1e-6 + tickers * terms["cost_per_order"] / record.equity.min()
    assert np.abs(weights).max() <= (terms["max_weight"] or most) + slack
    assert np.abs(weights).sum(axis=1).max() <= most + slack
    # A whole share can overshoot, where a cut of one side takes the net toward its other limit.
    slack += terms["lot"] * tickers * marks.max() / record.equity.min()
    assert low - slack <= weights.sum(axis=1).min() <= weights.sum(axis=1).max() <= high + slack


@given(ragged_markets(days=60), TERMS, st.integers(0, 99), st.integers(15, 38))
def test_nothing_later_changes_an_earlier_trade(market, terms, seed, row):
    prices, sessions = market[0].assign(volume=market[0]["volume"] / 500), market[2]
    inputs, day = whole_market(prices, sessions, seed), sessions[row]
    honest = run(prices, restless(seed), **inputs, **terms)

    later = prices["date"] > day
    prices.loc[later, ["open", "high", "low", "close", "volume"]] *= [3, 3, 3, 3, 0.01]
    prices.loc[later, "adj_close"] *= 1.2
    moment = Clock(fill=terms["fill"]).decision_times([day])[0]
    for table in (inputs["context"][0], inputs["risk_free"]):
        table.iloc[(table["available_at"] > moment).to_numpy(), 1] += 5
    universe = inputs["universe"]
    universe.loc[universe["end_date"] > day, "end_date"] = sessions[row + 1]
    changed = run(prices, restless(seed), **inputs, **terms)
    assert changed.traded[:row].tolist() == honest.traded[:row].tolist()
    assert changed.equity[:row].tolist() == honest.equity[:row].tolist()
