import backtrader
import numpy as np
import pandas as pd
import pytest
import talib
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from qtcore import Rules, backtest, follow, measure, read_prices, simulate_market
from qtcore.execution.terms import PAPERS_TERMS
from qtcore.strategies import rule_based as strategies
from support.markets import prices_of, ragged_markets

RULES = {
    "buy-and-hold": strategies.buy_and_hold,
    "equal-weight": strategies.equal_weight,
    "momentum": strategies.momentum,
    "ma-10": lambda: strategies.moving_average(10),
    "macd": strategies.macd,
    "random": lambda: strategies.random_trades(0),
}


def run(strategy, prices, first=0, **terms):
    rules = Rules(**PAPERS_TERMS | terms)
    panel = rules.build_panel(prices)
    return backtest(panel.period(range(first, len(panel))), rules, follow(strategy))


class AboveAverage(backtrader.Strategy):
    """All in above the 10-day average: sized on the last close, trimmed to the cash at the open."""

    def __init__(self):
        self.average, self.fills = backtrader.indicators.SMA(period=10), []

    def next_open(self):
        # Here the day's open is known, and the indicator still stands on the day before.
        close, cash = self.data.close[-1], self.broker.getcash()
        if close > self.average[0] and not self.position:
            self.buy(size=min(cash // close, cash // (self.data.open[0] * 1.0005)))
        elif close <= self.average[0] and self.position:
            self.close()

    def notify_order(self, order):
        if order.status == order.Completed:
            done = order.executed
            self.fills.append((backtrader.num2date(done.dt), done.size, done.price, done.comm))


def test_a_rules_trades_agree_with_backtrader():
    prices = simulate_market(1, 400, seed=3).prices
    engine = backtrader.Cerebro(cheat_on_open=True, stdstats=False, runonce=False)
    engine.adddata(backtrader.feeds.PandasData(dataname=prices.set_index("date")))
    engine.broker.setcash(100_000)
    engine.broker.setcommission(commission=0.0005)
    engine.broker.set_checksubmit(False)
    engine.addstrategy(AboveAverage)
    theirs = pd.DataFrame(engine.run()[0].fills, columns=["date", "shares", "price", "cost"])

    record = run(strategies.moving_average(10), prices)
    ours = record.trades().drop(columns="ticker")
    assert len(ours) > 40
    pd.testing.assert_frame_equal(ours, theirs, check_dtype=False, rtol=1e-9)
    assert record.equity[-1] == pytest.approx(engine.broker.getvalue())


@pytest.mark.parametrize(("fill", "lag"), [("next-open", 1), ("close", 0)])
def test_rules_hold_exactly_when_their_signal_is_on(fill, lag):
    prices = simulate_market(1, 900, seed=4).prices
    close = prices["close"]
    line, signal, _ = talib.MACD(close, 12, 26, 9)
    signals = {
        "momentum": close > close.shift(),
        "ma-10": close > talib.SMA(close, 10),
        "macd": line > signal,
    }
    for name, on in signals.items():
        held = run(RULES[name](), prices, first=600, fill=fill).shares[:, 0] > 0
        assert held.tolist() == on.shift(lag)[600:].tolist(), name


@settings(max_examples=12)
@given(ragged_markets(), st.sampled_from(list(RULES)), st.integers(45, 65))
def test_later_prices_change_no_earlier_trade(market, name, cut):
    prices, _, sessions = market
    changed = prices.copy()
    later = changed["date"] > sessions[cut]
    changed.loc[later, ["open", "high", "low", "close", "adj_close"]] *= 1.7
    changed.loc[changed["date"] == sessions[cut], ["close", "adj_close"]] *= 0.6
    before, after = (run(RULES[name](), table).traded[: cut + 1] for table in (prices, changed))
    assert before.tolist() == after.tolist()


def test_buy_and_hold_keeps_a_part_for_each_ticker_without_a_first_bar():
    prices = prices_of(
        A=[10] * 12,
        HALTED=[20] * 7 + [None] + [20] * 4,
        LATE=[None] * 9 + [50] * 3,
        GONE=[5],
    )
    trades = run(strategies.buy_and_hold(), prices, first=7, cash=3_000, cost_bps=0).trades()
    assert trades[["ticker", "shares"]].to_numpy().tolist() == [
        ["A", 100],
        ["HALTED", 50],
        ["LATE", 20],
    ]


def test_equal_weight_sells_what_rose():
    prices = prices_of(A=[10, 10, 30, 30], B=[10] * 4)
    record = run(strategies.equal_weight(), prices, cash=1_200, cost_bps=0)
    assert record.shares.tolist() == [[0, 0], [60, 60], [60, 60], [40, 120]]


def test_an_unchanged_price_is_not_above_its_average():
    for price in (0.1, 33.33, 101.7):
        for name in ("momentum", "ma-10", "macd"):
            assert not run(RULES[name](), prices_of(A=[price] * 60)).traded.any()


def test_random_trades_are_in_the_market_half_the_time_and_switch_one_bar_in_five():
    record = run(strategies.random_trades(1), simulate_market(4, 1_000).prices)
    assert (record.shares > 0).mean() == pytest.approx(0.5, abs=0.05)
    assert (record.traded != 0).mean() == pytest.approx(0.2, abs=0.03)


def test_mean_variance_holds_the_best_mix_of_the_past_year_and_moves_monthly():
    prices = simulate_market(5, 350, seed=2).prices
    record = run(strategies.mean_variance(), prices, first=300, cash=1e9, cost_bps=0, fill="close")
    past = prices.pivot(index="date", columns="ticker", values="close").pct_change()[49:301]
    best = minimize(
        lambda weights: -sharpe(past @ weights),
        np.full(5, 0.2),
        bounds=[(0, 0.5)] * 5,
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
        tol=1e-12,
    )
    assert record.weights[0] == pytest.approx(best.x, abs=0.05)
    assert np.flatnonzero(record.traded.any(axis=1)).tolist() == [0, 21, 42]


def test_mean_variance_stays_invested_when_every_ticker_has_fallen():
    prices = simulate_market(3, 100, seed=2).prices
    fall = 0.99 ** prices.groupby("ticker").cumcount()
    prices = prices.assign(adj_close=prices["close"] * fall)
    weights = run(strategies.mean_variance(), prices, first=90).weights[0]
    assert weights.sum() == pytest.approx(1, abs=0.02)


def sharpe(returns):
    return returns.mean() / returns.std()


@pytest.mark.parametrize(
    ("ticker", "published"),
    [("NFLX", [0.5812, 2.62, 0.3282, -0.1090]), ("AMZN", [0.1535]), ("DJI", [0.0635])],
)
def test_buy_and_hold_gives_the_primo_papers_rows(real_data, ticker, published):
    # The paper's "close" is the day's open.
    prices = read_prices(real_data / "prices", tickers=[ticker])
    prices = prices[prices["date"].between("2024-08-01", "2025-02-27")]
    prices = prices.assign(close=prices["open"], adj_close=prices["open"])
    record = run(strategies.buy_and_hold(), prices, fill="close", cost_bps=0, cash=1e10)
    measured = list(measure(record, 252).values())
    assert measured[: len(published)] == pytest.approx(published, rel=0.005)


@pytest.mark.parametrize("late", [[None] * 4 + [10] * 26, [10, None, None, None] + [10] * 26])
def test_buy_and_hold_keeps_the_cash_of_orders_that_are_still_filling(late):
    prices = prices_of(THIN=[10] * 30, LATE=late, DEEP=[10] * 30)
    prices["volume"] = np.where(prices["ticker"] == "THIN", 100, 1e6)
    terms = {"cash": 3_000, "cost_bps": 0, "lot": 0, "max_volume_share": 0.1}
    record = run(strategies.buy_and_hold(), prices, first=1, **terms)
    np.testing.assert_allclose(record.shares[-1], [100, 100, 100])


@pytest.mark.parametrize(("conventions", "held"), [(None, [50, 50, 0]), ("0.1.0", [50, 50, 50])])
def test_an_order_that_meets_a_missing_bar_goes_on_as_after_a_halt(conventions, held):
    def sell_once(history):
        return {0: {"A": 0.5}, 1: {}}.get(history.step)

    prices = prices_of(A=[10, 10, None, 10], B=[10] * 4)
    record = run(sell_once, prices, first=1, cash=1_000, cost_bps=0, conventions=conventions)
    assert record.shares[:, 0].tolist() == held


def test_an_unfilled_order_ends_with_the_membership():
    prices = prices_of(A=[10] * 8).assign(volume=100)
    days = prices["date"].tolist()
    spells = {"ticker": "A", "start_date": [days[0], days[5]], "end_date": [days[3], pd.NaT]}
    rules = Rules(cash=1_000, cost_bps=0, impact=0)
    panel = rules.build_panel(prices, universe=pd.DataFrame(spells)).between(days[1])
    record = backtest(panel, rules, follow(lambda history: None if history.step else [1]))
    assert record.shares[:, 0].tolist() == [10, 20, 10, 0, 0, 0, 0]


def test_a_signal_that_turns_back_calls_off_a_sale_that_is_still_filling():
    def out_for_one_bar(history):
        out = np.array([history.step == 4])
        return strategies.in_or_out(history, buy=~out, sell=out)

    prices = prices_of(A=[10] * 9).assign(volume=250)
    record = run(out_for_one_bar, prices, first=1, cash=1_000, cost_bps=0, max_volume_share=0.1)
    assert record.shares[:, 0].tolist() == [25, 50, 75, 100, 75, 100, 100, 100]
