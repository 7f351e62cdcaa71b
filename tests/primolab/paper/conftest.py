import multiprocessing
from types import SimpleNamespace

import pandas as pd
import pytest

from primolab.live import session
from qtcore import simulate_market
from support.accounts import rule_run


@pytest.fixture
def time(monkeypatch):
    """A clock that moves only when it is `set` or slept on, also by a forked process."""
    seconds = multiprocessing.RawValue("d", pd.Timestamp("2025-01-06").timestamp())

    def set_to(moment):
        seconds.value = pd.Timestamp(moment, tz="America/New_York").timestamp()

    def sleep(duration):
        seconds.value += duration

    def now():
        return pd.Timestamp(round(seconds.value), unit="s", tz="UTC")

    monkeypatch.setattr(session, "now", now)
    return SimpleNamespace(set=set_to, sleep=sleep, now=now, monotonic=lambda: seconds.value)


@pytest.fixture(scope="session")
def prices():
    """Four tickers from 2023-10-02 to 2024-02-29."""
    return simulate_market(4, 104, seed=3, start="2023-10-02").prices


@pytest.fixture(scope="session")
def rules(prices, tmp_path_factory):
    names = ["momentum", "buy-and-hold", "equal-weight"]
    return rule_run(tmp_path_factory.mktemp("rules"), prices, ["2024-01-02", "2024-02-09"], names)
