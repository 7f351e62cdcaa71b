"""Day by day, with only each morning's data, an account has the back-test's equity."""

import numpy as np
import pandas as pd
import pytest

from primolab import report_account, start_account, step_account
from primolab.store.saved import SavedRun
from qtcore import Clock, read_features, read_prices, write_table
from support.accounts import as_known, backtested, query, rule_run, walk
from support.runs import UNRESTRAINED, quick_run

TEST = ["2024-01-02", "2024-01-12"]
SESSIONS = Clock().sessions("2024-01-02", "2024-01-16")
CENT = 0.005
slow = pytest.mark.slow


def with_actions(prices):
    """As traded: SIM1 splits four for one, SIM2 pays 3%, and SIM3 is halted for two days."""
    prices = prices.copy()
    for ticker, day, fall in [("SIM1", "2024-01-08", 4), ("SIM2", "2024-01-05", 1.03)]:
        before = (prices["ticker"] == ticker) & (prices["date"] < day)
        prices.loc[before, ["open", "high", "low", "close"]] *= fall
    prices["volume"] //= np.where(
        (prices["ticker"] == "SIM1") & (prices["date"] < "2024-01-08"), 4, 1
    )
    return prices[
        ~((prices["ticker"] == "SIM3") & prices["date"].between("2024-01-09", "2024-01-10"))
    ]


@pytest.mark.parametrize(
    ("strategy", "market"),
    [
        ("momentum", ""),
        ("equal-weight", "lot = 1\ncost_per_order = 1\nfill = 'close'"),
        # So much money takes several days to invest, which the rule has to remember.
        ("buy-and-hold", "cash = 2e8\nmax_volume_share = 0.05"),
        pytest.param("macd", "per_ticker = true\nlot = 10", marks=slow),
        pytest.param("random", "max_weight = 0.2\nno_trade_band = 0.01", marks=slow),
        pytest.param("equal-weight", "volatility_target = 0.3\nmax_exposure = 2", marks=slow),
        pytest.param("mean-variance", "", marks=slow),
    ],
)
def test_a_rule_through_a_split_a_dividend_and_a_halt(tmp_path, prices, strategy, market):
    prices = with_actions(prices)
    run = rule_run(tmp_path, prices, TEST, [strategy], market)
    seed = 42 if strategy == "random" else None
    start_account(run, tmp_path / "account", seed=seed)
    values = walk(tmp_path / "account", prices, SESSIONS, SavedRun(run).rules.clock)
    expected = backtested(run, strategy)
    if seed:
        expected = pd.read_csv(run / "equity.csv").query("seed == @seed")["value"]
    assert values[1:] == pytest.approx(list(expected), abs=CENT, rel=1e-10)
    days = query(tmp_path / "account", "SELECT DISTINCT session FROM orders WHERE shares")
    assert len(days) > 1 or strategy == "mean-variance"


def test_weekly_bars(tmp_path, prices, time):
    run = rule_run(tmp_path, prices, ["2024-01-01", "2024-02-02"], ["momentum"], "interval = '1w'")
    start_account(run, account := tmp_path / "account")
    mondays = ["2024-01-02", "2024-01-08", "2024-01-16", "2024-01-22", "2024-01-29", "2024-02-05"]
    expected = list(backtested(run, "momentum"))
    assert walk(account, prices, mondays)[1:] == pytest.approx(expected, abs=CENT)
    time.set("2024-02-07 09:00")
    assert step_account(account).decision is None
    equity = report_account(account, tmp_path / "out", prices=tmp_path / "run.csv").equity
    assert list(equity.query("strategy == 'paper'")["value"]) == pytest.approx(expected, abs=CENT)


@pytest.mark.parametrize(
    ("agent", "strategy", "days"),
    [
        ("algorithm = 'forecast'\nrestraint = false\n[market]\nshorts = true", "forecast", 6),
        pytest.param(f"steps = 1_024\nseeds = 2\n{UNRESTRAINED}", "ppo-ensemble", 42, marks=slow),
        pytest.param(
            f"steps = 1_024\nseeds = 2\n{UNRESTRAINED}[walk_forward]\nevery = 25\n"
            "[market]\nenv = 'rl4fin'\nper_ticker = true",
            None,
            42,
            marks=slow,
        ),
    ],
)
def test_an_agent_that_reads_news(tmp_path, agent, strategy, days):
    run = quick_run(tmp_path, f"[agent]\n{agent}", tickers=3)
    strategy = strategy or next(iter(SavedRun(run).contestants.values())).ensemble_name
    prices, features = (
        read_prices(tmp_path / "prices.csv"),
        read_features(tmp_path / "features.parquet"),
    )
    start_account(run, tmp_path / "account")
    clock, values = Clock(), []
    for day in clock.sessions("2024-01-02")[:days]:
        news = features[features["available_at"] <= clock.decision_times([day])[0]]
        values.append(
            step_account(tmp_path / "account", as_known(prices, day), news, session=day).value
        )
    assert values[1:] == pytest.approx(list(backtested(run, strategy))[: days - 1], abs=CENT)
    assert len(set(values)) > days / 2


@pytest.mark.slow
@pytest.mark.parametrize("lot", [0, 1])
@pytest.mark.parametrize("vendor", ["as traded", "splits in the close", "all in the close"])
def test_real_prices_that_are_adjusted_again_each_day(tmp_path, real_data, lot, vendor):
    """Apple paid a dividend on 2020-08-07 and split four for one on 2020-08-31."""
    files = [real_data / "as-traded" / f"{ticker}.csv" for ticker in ("AAPL", "KO", "MSFT")]
    prices = read_prices(files).query("'2020-01-01' < date < '2020-10-01'")
    run = rule_run(tmp_path, prices, ["2020-08-03", "2020-09-04"], ["buy-and-hold"], f"lot = {lot}")
    start_account(run, account := tmp_path / "account")
    values = []
    for day in Clock().sessions("2020-08-03", "2020-09-08"):
        known = as_known(prices, day)
        later = known.groupby("ticker")["split"].transform(lambda s: s[::-1].cumprod()[::-1] / s)
        scale = {"as traded": 1, "splits in the close": 1 / later}.get(
            vendor, known["adj_close"] / known["close"]
        )
        known[["open", "high", "low", "close"]] = known[["open", "high", "low", "close"]].mul(
            scale, axis=0
        )
        known["volume"] *= 1 if vendor == "as traded" else later
        write_table(known.drop(columns=["split", "dividend"]), tmp_path / "latest.csv")
        values.append(step_account(account, tmp_path / "latest.csv", session=day).value)
    assert values[1:] == pytest.approx(list(backtested(run, "buy-and-hold")), abs=CENT)
    assert np.abs(np.diff(np.log(values))).max() < 0.07
    apple = query(account, "SELECT shares FROM positions WHERE ticker = 'AAPL' ORDER BY book")
    assert apple["shares"].iloc[-1] / apple["shares"].iloc[0] == pytest.approx(4 * 1.0018, rel=1e-3)
