import os
import shutil
import sqlite3
import threading
from copy import deepcopy
from http.server import HTTPServer

import pandas as pd
import pytest
import requests

from primolab import Extensions, report_account, start_account, step_account
from primolab.paper.alpaca import client, dispatch
from qtcore import InputError
from qtcore.vendors import calls
from qtcore.vendors.clients import alpaca
from support.accounts import as_known, dump, query, rule_run
from support.alpaca_broker import Brokerage, Handler
from support.runs import run_here

KEY = "SECRETKEY123"
DAYS = ["2024-01-02", "2024-01-03", "2024-01-04"]
MISHAPS = {"SIM1": ["throttle", "hang"], "SIM2": ["lose", "504"], "SIM3": ["hang"], "SIM4": ["504"]}


@pytest.fixture
def server(monkeypatch, prices, time):
    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        running.key, running.hangs, running.brokerage = KEY, 0, Brokerage(prices, time.now)
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("PRIMO_ALPACA_PAPER_URL", f"http://127.0.0.1:{running.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for variable in alpaca.KEYS:
            monkeypatch.setenv(variable, KEY)
        for module in (calls, dispatch):
            monkeypatch.setattr(module, "time", time)
        yield running
        running.shutdown()


@pytest.fixture
def broker(server):
    return server.brokerage


@pytest.fixture
def step(time, prices, server):
    def at(account, day, hour="09:20", **options):
        time.set(f"{day} {hour}")
        session = pd.Timestamp(day) + pd.Timedelta(days=int(hour > "16:00"))
        return step_account(account, as_known(server.brokerage.prices, session), **options)

    return at


@pytest.fixture
def account(rules, tmp_path, server):
    start_account(rules, tmp_path / "account", strategy="equal-weight", broker="alpaca")
    return tmp_path / "account"


def held(account):
    rows = query(account, "SELECT * FROM positions WHERE book = (SELECT MAX(number) FROM books)")
    return {row.ticker: row.shares for row in rows.itertuples() if row.shares}


def test_the_journal_follows_real_fills_and_the_report_sets_them_against_the_model(
    account, broker, step, tmp_path, rules
):
    broker.slippage, broker.whole_only = 0.002, {"SIM2"}
    first = step(account, DAYS[0])
    assert not first.replayed
    assert {name[-15:]: float(size) for name, _, size in broker.received} == {
        f"2024-01-02-{ticker}": size for ticker, size in first.decision.shares.items()
    }
    assert [size % 1 == 0 for size in first.decision.shares.values()] == [False, True, False, False]
    step(account, DAYS[1])
    closes = broker.prices[broker.prices["date"] == DAYS[1]].set_index("ticker")["close"]
    last = step(account, DAYS[2], "08:00", skip=list(closes.index))
    assert held(account) == broker.positions
    assert last.value == pytest.approx(broker.cash + closes @ pd.Series(broker.positions))
    assert broker.refusals == []

    results = report_account(account, tmp_path / "out", prices=rules.with_suffix(".csv"))
    fills = pd.read_csv(tmp_path / "out/fills.csv").dropna()
    opens = fills.merge(broker.prices.astype({"date": str}))["open"].to_numpy()
    assert list((fills["price"] / opens - 1).abs()) == pytest.approx([0.002] * len(fills))
    assert fills["shortfall_bps"].between(5, 20).all()
    assert any("basis points worse" in note for note in results.notes)


def test_purchases_wait_for_the_sales_that_pay_for_them(account, broker, step, monkeypatch):
    monkeypatch.setattr(client, "MOST_LISTED", 2)  # so that older orders are looked up singly
    step(account, DAYS[0])
    before = len(broker.orders)
    evening = step(account, DAYS[0], "19:30")
    assert {side for _, side, _ in broker.received[before:]} == {"sell"}
    assert "Step again once the session has opened" in evening.notes[-1]
    morning = step(account, DAYS[1], "09:45")
    assert (morning.decision, morning.replayed) == (evening.decision, False)
    assert len(broker.orders) - before == len(evening.decision.shares)
    assert broker.received[-1][1] == "buy"


def test_a_sale_that_fills_in_part_is_cancelled_and_the_purchases_shrink(account, broker, step):
    step(account, DAYS[0])
    step(account, DAYS[0], "12:00")
    broker.partial, before, cash = set(broker.positions), len(broker.orders), broker.cash
    done = step(account, DAYS[1])
    sent = list(broker.orders.values())[before:]
    assert {one["status"] for one in sent if one["side"] == "sell"} == {"canceled"}
    bought = {one["symbol"]: float(one["qty"]) for one in sent if one["side"] == "buy"}
    assert bought
    assert all(size < done.decision.shares[ticker] for ticker, size in bought.items())
    (proceeds,) = (
        float(o["filled_qty"]) * float(o["filled_avg_price"]) for o in sent if o["side"] == "sell"
    )
    cost = sum(size * done.decision.seen[ticker]["last_price"] for ticker, size in bought.items())
    assert cost == pytest.approx(cash + proceeds)
    step(account, DAYS[2], "08:00")
    assert held(account) == broker.positions


def test_a_rejection_is_recorded_and_never_sent_again(account, broker, step):
    broker.barred = {"SIM3"}
    assert any("SIM3 was rejected" in note for note in step(account, DAYS[0]).notes)
    step(account, DAYS[0], "10:00")
    assert broker.refusals == ["asset is not tradable"]


def test_an_order_whose_reply_times_out_is_looked_up(account, server, step, monkeypatch):
    monkeypatch.setattr(alpaca, "TIMEOUT_SECONDS", 0.5)
    server.hangs, server.brokerage.mishaps = 1, {"SIM1": ["hang"]}
    step(account, DAYS[0])
    assert list(server.brokerage.arrivals.values()) == [1, 1, 1, 1]


def test_a_position_that_changes_sides_goes_in_two_whole_legs(tmp_path, prices, server, step):
    def turning(history):
        return [0.4 * (-1) ** history.step, -0.4 * (-1) ** history.step, 0, 0]

    own = Extensions(strategies={"turning": turning})
    rule_run(tmp_path, prices, DAYS[::2], ["buy-and-hold"], "shorts = true")
    run_here(tmp_path / "run.toml", tmp_path / "own", extensions=own)
    account, broker = tmp_path / "account", server.brokerage
    start_account(tmp_path / "own", account, strategy="turning", broker="alpaca", extensions=own)
    step(account, DAYS[0], extensions=own)
    done = step(account, DAYS[1], extensions=own)
    step(account, DAYS[1], "12:00", extensions=own)
    assert broker.refusals == []
    assert len(broker.orders) == 6
    assert broker.positions == pytest.approx(done.decision.resulting)
    assert broker.positions["SIM1"] < 0 < broker.positions["SIM2"]


def test_a_difference_stops_the_step_until_it_is_accepted(account, broker, step):
    step(account, DAYS[0])
    value = step(account, DAYS[1], "08:00", dry_run=True).value
    broker.positions |= {"SIM1": 5, "OTHER": 7}
    sent = broker.received
    with pytest.raises(
        InputError, match=r"OTHER 0 in the journal and 7 at Alpaca, SIM1 .* and 5 at"
    ):
        step(account, DAYS[1])
    assert broker.received == sent
    done = step(account, DAYS[1], accept_positions=True)
    assert done.value == pytest.approx(value)
    assert done.decision.shares["SIM1"] + 5 == pytest.approx(done.decision.resulting["SIM1"])
    assert step(account, DAYS[2]).decision.notes == []


@pytest.mark.parametrize("missed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_a_split_at_the_broker_leaves_the_value_as_it_is(rules, tmp_path, server, step, missed):
    """The broker splits before the prices show it, or after a missed day they show it too."""
    days, plain, values = [*DAYS, "2024-01-05"], server.brokerage, []
    traded = plain.prices.copy()
    before = (traded["ticker"] == "SIM1") & (traded["date"] < days[1])
    traded.loc[before, ["open", "high", "low", "close"]] *= 4
    for name, prices in [("plain", plain.prices), ("split", traded)]:
        broker = server.brokerage = Brokerage(prices, plain.now)
        start_account(rules, tmp_path / name, strategy="equal-weight", broker="alpaca")
        step(tmp_path / name, days[0])
        step(tmp_path / name, days[0], "12:00")
        if name == "split":
            broker.positions["SIM1"] *= 4
            broker.quotes["SIM1"] = traded[before]["close"].iloc[-1] / 4
        if not missed:
            step(tmp_path / name, days[1], accept_positions=True)
        values.append([step(tmp_path / name, day).value for day in days[2:]])
    assert values[1] == pytest.approx(values[0], abs=0.05)


def test_a_dry_run_and_a_cap_send_and_record_nothing(account, broker, step):
    journal = dump(account)
    assert len(step(account, DAYS[0], dry_run=True).decision.shares) == 4
    with pytest.raises(InputError, match=r"above the cap of 20,000\.00"):
        step(account, DAYS[0], max_order_value=20_000)
    assert (dump(account), broker.received) == (journal, [])


def test_a_session_that_has_closed_is_not_sent(account, broker, step):
    with pytest.raises(InputError, match="has closed"):
        step(account, DAYS[1], session=DAYS[0])
    assert broker.received == []


def test_asking_for_tomorrow_too_early_leaves_todays_orders_open(account, broker, step):
    step(account, DAYS[0])
    with pytest.raises(InputError, match="needs the bar"):
        step(account, DAYS[0], "09:25", session=DAYS[1])
    assert {order["status"] for order in broker.orders.values()} == {"accepted"}


def test_keys_that_are_refused_stay_secret(account, server, step):
    server.key = "ANOTHER"
    with pytest.raises(InputError, match="refused the keys") as refusal:
        step(account, DAYS[0])
    assert KEY not in str(refusal.value)


def test_no_setting_leads_to_another_address(monkeypatch):
    """This reads the setting alone, and opens no connection."""
    from alpaca.common.enums import BaseURL

    monkeypatch.delenv("PRIMO_ALPACA_PAPER_URL", raising=False)
    assert client.paper_address() == BaseURL.TRADING_PAPER.value
    monkeypatch.setenv("PRIMO_ALPACA_PAPER_URL", BaseURL.TRADING_LIVE.value)
    with pytest.raises(InputError, match="may name only"):
        client.paper_address()


def killed_at(point, work):
    """Do `work` in a process that dies at its `point`th write or call. Says whether it did."""
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status in (0, -9)
        return bool(status)
    points = iter(range(point, -1, -1))
    connect, request = sqlite3.connect, requests.Session.request

    def tick(statement="INSERT"):
        if statement.startswith(("INSERT", "COMMIT")) and next(points) == 0:
            os.kill(os.getpid(), 9)

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(tick)
        return connection

    def called(*arguments, **options):
        tick()
        try:
            return request(*arguments, **options)
        finally:
            tick()

    sqlite3.connect, requests.Session.request = traced, called
    try:
        work()
        os._exit(0)
    finally:
        os._exit(1)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("stride", [29, pytest.param(1, marks=pytest.mark.slow)])
def test_a_step_killed_at_any_write_or_call_ends_as_an_unbroken_one(
    account, server, step, tmp_path, monkeypatch, stride
):
    monkeypatch.setattr(dispatch, "LOOKS", 2)
    server.brokerage.mishaps = MISHAPS
    step(account, DAYS[0])
    step(account, DAYS[0], "12:00")
    server.brokerage.partial = {"SIM2", "SIM4"}
    start = server.brokerage

    def ending(point):
        server.brokerage = deepcopy(start)
        twin = shutil.copytree(account, tmp_path / f"killed-{point}")
        killed = point >= 0 and killed_at(point, lambda: step(twin, DAYS[1]))
        step(twin, DAYS[1], "09:20" if len(server.brokerage.orders) == 4 else "09:30")
        step(twin, DAYS[2], "08:00", skip=["SIM1", "SIM2", "SIM3", "SIM4"])
        assert held(twin) == server.brokerage.positions
        return killed, (dump(twin), server.brokerage.received)

    _, unbroken = ending(-1)
    assert {"filled", "canceled"} <= set(
        query(tmp_path / "killed--1", "SELECT * FROM outcomes")["status"]
    )
    assert {side for _, side, _ in unbroken[1][4:]} == {"buy", "sell"}
    for point in range(0, 1_000, stride):
        killed, result = ending(point)
        assert result == unbroken, point
        if not killed:
            break
    assert 50 < point < 200
