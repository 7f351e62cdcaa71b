"""Small markets for tests: written out by hand, or drawn by hypothesis."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from qtcore import Clock, backtest, read_features, simulate_market, write_table


def prices_of(start="2024-01-02", **tickers):
    """Daily prices from lists of closes or (open, close) pairs, with None for a missing bar."""
    rows = []
    for ticker, bars in tickers.items():
        for day, bar in zip(Clock().sessions(start), bars, strict=False):
            if bar is not None:
                open_, close = bar if isinstance(bar, tuple) else (bar, bar)
                rows.append((day, ticker, open_, max(open_, close), min(open_, close), close))
    table = pd.DataFrame(rows, columns=["date", "ticker", "open", "high", "low", "close"])
    return table.assign(adj_close=table["close"], volume=0).sort_values(["date", "ticker"])


def trade(prices, rules, orders, first=0):
    """Back-test fixed orders, one list for each session from row `first`."""
    panel = rules.build_panel(prices).period(range(first, first + len(orders)))
    return backtest(panel, rules, lambda ledger: np.array([orders[ledger.accounts.row[0]]]))


@st.composite
def ragged_markets(draw, days=90, max_tickers=3):
    """Simulated prices and features in which later tickers list late, skip days and end early."""
    seed = draw(st.integers(0, 10_000))
    market = simulate_market(draw(st.integers(1, max_tickers)), days, seed, start="2023-09-01")
    prices, random = market.prices, np.random.default_rng(seed)
    kept = np.ones(len(prices), bool)
    for ticker in prices["ticker"].unique()[1:]:
        first, last = draw(st.integers(0, 8)), draw(st.integers(days - 20, days - 1))
        listed = prices["date"].between(market.sessions[first], market.sessions[last])
        kept &= (prices["ticker"] != ticker) | (listed & (random.random(len(prices)) > 0.03))
    return prices[kept], market.features, market.sessions


def replay(trades, prices, cash, dates):
    """Equity and cash at each close, from a table of trades alone."""
    closes = prices.pivot(index="date", columns="ticker", values="close")
    closes = closes.reindex(closes.index.union(dates)).ffill().fillna(0)
    held, equity, balances = dict.fromkeys(closes.columns, 0), [], []
    for day in dates:
        for fill in trades[trades["date"] == day].itertuples():
            cash -= fill.shares * fill.price + fill.cost
            if fill.shares:
                held[fill.ticker] += fill.shares
        equity.append(cash + sum(count * closes.loc[day, name] for name, count in held.items()))
        balances.append(cash)
    return np.array(equity), np.array(balances)


def write_study(folder, tables="", *, tickers=2, data="", features=True):
    """A study on 300 simulated days, with `data` added to [data] and `tables` after it."""
    market = simulate_market(tickers, 300, seed=1, start="2023-01-03")
    write_table(market.prices, folder / "prices.csv")
    write_table(market.features, folder / "features.parquet")
    path = folder / "study.toml"
    path.write_text(
        '[data]\nprices = "prices.csv"\n'
        + ('features = "features.parquet"\n' if features else "")
        + "train = [2023-01-03, 2023-10-31]\ntest = [2024-01-02, 2024-02-29]\n"
        + f"{data}\n{tables}\n"
    )
    return path


def late_rows(market, noise=0.12):
    """A sentiment file whose row for each date knows a little of the next session's move."""
    closes = market.prices.groupby("ticker")["close"]
    tone = (closes.shift(-1) / closes.shift(0) - 1).fillna(0)
    tone += np.random.default_rng(0).normal(0, noise, len(tone))
    return read_features(market.prices[["ticker", "date"]].assign(tone=tone / noise))
