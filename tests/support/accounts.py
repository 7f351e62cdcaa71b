"""Runs of rules for paper accounts, and ways to step them and look into their journals."""

import sqlite3
from contextlib import closing

import pandas as pd

from primolab import step_account
from qtcore import Clock, write_table
from support.runs import run_here


def rule_run(folder, prices, test, baselines, market="", name="run", data=""):
    folder.mkdir(exist_ok=True)
    write_table(prices, folder / f"{name}.csv")
    study = folder / f"{name}.toml"
    study.write_text(
        f"[data]\nprices = '{name}.csv'\ntest = {[str(day)[:10] for day in test]}\n{data}\n"
        f"[market]\n{market}\n[compare]\nbaselines = {baselines}\n"
    )
    run_here(study, folder / name)
    return folder / name


def as_known(prices, session, clock=Clock()):  # noqa: B008
    """The prices of that morning, adjusted back from their last bar as a vendor sends them."""
    known = prices[prices["date"] <= clock.shift(session, -clock.bar_lag)]
    last = (known["adj_close"] / known["close"]).groupby(known["ticker"]).transform("last")
    return known.assign(adj_close=known["adj_close"] / last)


def walk(account, prices, sessions, clock=Clock(), **options):  # noqa: B008
    """Step with each morning's prices. Gives the value at the close before each session."""
    return [
        step_account(account, as_known(prices, day, clock), session=day, **options).value
        for day in sessions
    ]


def backtested(run, strategy):
    """A strategy's equity, summed over its accounts."""
    equity = pd.read_csv(run / "equity.csv", parse_dates=["date"])
    return equity[equity["strategy"] == strategy].groupby("date")["value"].sum()


def query(account, sql):
    with closing(sqlite3.connect(account / "journal.sqlite")) as connection:
        return pd.read_sql_query(sql, connection)


def dump(account):
    with closing(sqlite3.connect(account / "journal.sqlite")) as connection:
        return list(connection.iterdump())
