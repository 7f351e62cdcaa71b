import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from primolab import move_account, report_account, start_account, step_account
from qtcore import Clock, InputError
from support.accounts import as_known, backtested, dump, query, rule_run, walk

SESSIONS = Clock().sessions("2024-01-02", "2024-02-09")


@pytest.fixture
def account(rules, tmp_path):
    start_account(rules, tmp_path / "account", strategy="buy-and-hold")
    return tmp_path / "account"


def test_the_commands_start_step_and_report(rules, tmp_path, primo):
    account, out = tmp_path / "account", tmp_path / "out"
    start = ["paper", "start", rules, "--cash", 100000, "--strategy", "momentum", "--out", account]
    assert primo(*start).status == 0
    assert "already exists" in primo(*start).err
    first = primo("paper", "step", account, "--session", "2024-01-02")
    assert all(word in first.out for word in ("order", "target_weight", "position", "replayed"))
    assert "no finished session" in primo("paper", "report", account, "--out", out).err
    second = json.loads(primo("paper", "step", account, "--session", "2024-01-03", "--json").out)
    assert second["value"] == pytest.approx(backtested(rules, "momentum").iloc[0])
    assert {fill["session"] for fill in second["fills"]} == {"2024-01-02"}
    assert second["positions"].keys() == second["target_weights"].keys()
    assert "not a forward record" in primo("paper", "report", account, "--out", out).out
    assert set(pd.read_csv(out / "equity.csv")["strategy"]) == {"paper", "buy-and-hold"}


def test_steps_that_are_repeated_or_run_at_once_decide_once(account):
    step_account(account, session=SESSIONS[0])
    with ThreadPoolExecutor(2) as pool:
        one, other = pool.map(lambda _: step_account(account, session=SESSIONS[1]), range(2))
    assert (one.decision, one.value) == (other.decision, other.value)
    assert sorted([len(one.fills), len(other.fills)]) == [0, 4]
    journal = dump(account)
    assert "stands" in step_account(account, session=SESSIONS[0]).notes[0]
    step_account(account, session=SESSIONS[5], dry_run=True)
    with pytest.raises(InputError, match="cannot go back"):
        step_account(account, session="2023-12-29")
    assert dump(account) == journal


def test_the_journal_only_grows_and_knows_its_format(account):
    step_account(account, session=SESSIONS[0])
    with closing(sqlite3.connect(account / "journal.sqlite")) as connection:
        for change in ("UPDATE orders SET shares = 0", "DELETE FROM decisions"):
            with pytest.raises(sqlite3.IntegrityError, match="only grows"):
                connection.execute(change)
        connection.rollback()
        connection.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="later Primo"):
        step_account(account)
    (account / "journal.sqlite").write_text("not a database, though long enough to have a header")
    with pytest.raises(InputError, match="restore it"):
        step_account(account)


def test_a_decision_after_the_open_is_replayed(account, time):
    for moment in ["2024-01-01 20:00", "2024-01-03 09:29", "2024-01-04 09:31"]:
        time.set(moment)
        step_account(account)
    decisions = query(account, "SELECT * FROM decisions")
    assert list(decisions["session"]) == ["2024-01-02", "2024-01-03", "2024-01-04"]
    assert list(decisions["replayed"]) == [0, 0, 1]
    assert decisions["made_at"][0] == "2024-01-02T01:00:00+00:00"
    assert "last_price" in json.loads(decisions["seen"][0])["columns"]


def test_on_missed_days_the_account_holds_even_past_a_limit(tmp_path, prices):
    terms = "max_weight = 0.24\ncost_bps = 0\nimpact = 0"
    run = rule_run(tmp_path, prices, SESSIONS[[0, -1]], ["equal-weight"], terms)
    start_account(run, tmp_path / "account")
    value = walk(tmp_path / "account", prices, SESSIONS[[0, 20]])[-1]
    rows = query(tmp_path / "account", "SELECT * FROM positions JOIN books ON book = number")
    assert set(rows.query("traded != 0")["session"]) == {"2024-01-02"}
    bars = prices.set_index(["date", "ticker"])
    shares = rows.groupby("ticker")["traded"].sum()
    gain = shares @ (bars.loc[SESSIONS[19], "close"] - bars.loc[SESSIONS[0], "open"])
    assert value == pytest.approx(100_000 + gain)


def test_a_ticker_that_stays_silent_becomes_cash_at_its_last_close(account, prices):
    ended = prices[(prices["ticker"] != "SIM2") | (prices["date"] <= SESSIONS[1])]
    step_account(account, ended, session=SESSIONS[0])
    assert (
        "SIM2: taken to be halted"
        in step_account(account, ended, session=SESSIONS[4]).decision.notes[0]
    )
    done = step_account(account, ended, session=SESSIONS[9])
    (sale,) = done.fills.query("ticker == 'SIM2'").itertuples()
    assert sale.fill_price == pytest.approx(ended.query("ticker == 'SIM2'")["close"].iloc[-1])
    assert "SIM2" not in done.decision.resulting


def test_prices_that_are_late_or_wrong_leave_the_journal_as_it_was(account, prices):
    step_account(account, session=SESSIONS[0])
    journal, wrong = dump(account), as_known(prices, SESSIONS[1])
    with pytest.raises(InputError, match="stale"):
        step_account(account, wrong, session=SESSIONS[2])
    last = wrong.index[-1]
    wrong.loc[last, ["open", "high", "low", "close", "adj_close"]] /= 10
    wrong.loc[last, "volume"] *= 10
    with pytest.raises(InputError, match="--accept"):
        step_account(account, wrong, session=SESSIONS[1])
    assert dump(account) == journal


def test_a_corrected_close_is_no_adjustment(account, prices, rules):
    step_account(account, session=SESSIONS[0])
    early = as_known(prices, SESSIONS[1])
    early.loc[early["date"] == SESSIONS[0], ["close", "adj_close"]] = early["open"]
    step_account(account, early, session=SESSIONS[1])
    expected = backtested(rules, "buy-and-hold")[SESSIONS[1]]
    assert step_account(account, session=SESSIONS[2]).value == pytest.approx(expected)


def test_an_account_moves_to_a_run_with_other_tickers(account, prices, rules, tmp_path):
    fewer = prices[prices["ticker"] != "SIM4"]
    newer = rule_run(tmp_path, fewer, SESSIONS[[0, 5]], ["equal-weight"], "cost_bps = 500", "new")
    step_account(account, session=SESSIONS[0])
    move_account(account, newer)
    shutil.rmtree(newer)
    done = step_account(account, session=SESSIONS[1])
    assert done.value == pytest.approx(backtested(rules, "buy-and-hold").iloc[0])
    assert done.decision.strategy == "equal-weight"
    assert np.allclose(list(done.decision.weights.values()), 1 / 3, atol=0.01)
    assert "SIM4" in done.decision.notes[0]
    assert list(query(account, "SELECT source FROM mandates")["source"]) == [str(rules), str(newer)]
    value = step_account(account, session=SESSIONS[3]).value
    results = report_account(account, tmp_path / "out")
    assert results.equity.query("strategy == 'paper'")["value"].iloc[-1] == pytest.approx(value)
    assert (
        results.notes[-1] == 'From 2024-01-03, the account followed equal-weight of the run "new".'
    )
    other = rule_run(tmp_path, fewer, SESSIONS[[0, 5]], ["macd"], "fill = 'close'", "other")
    with pytest.raises(InputError, match="another fill"):
        move_account(account, other)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"cash": 0}, "cash must be"),
        ({"cash": np.nan}, "cash must be"),
        ({"broker": "live"}, "Unknown broker"),
        ({"max_order_value": -1}, "above 0"),
        ({"strategy": None}, "--strategy"),
    ],
)
def test_a_bad_start_leaves_nothing(rules, tmp_path, options, complaint):
    with pytest.raises(InputError, match=complaint):
        start_account(rules, tmp_path / "account", **{"strategy": "momentum"} | options)
    assert not any(tmp_path.iterdir())
