"""FinRL's own `StockTradingEnv`, which our copy of it is tested and timed against."""

import sys

import numpy as np
import pandas as pd

from primorl.learners.finrl import finrl_module


def stock_trading_env(tickers, close, columns, rules, hmax=1_000):
    """On (T, N) arrays, with the cash and the fee rate of `rules`."""
    days, width = close.shape
    day = np.arange(days).repeat(width)
    table = {"date": day, "tic": np.tile(tickers, days), "close": close.ravel()}
    costs = [rules.cost_bps * 1e-4] * width
    return finrl_module("meta.env_stock_trading.env_stocktrading").StockTradingEnv(
        df=pd.DataFrame(table | {name: grid.ravel() for name, grid in columns.items()}, index=day),
        stock_dim=width,
        hmax=hmax,
        initial_amount=rules.cash,
        num_stock_shares=[0] * width,
        buy_cost_pct=costs,
        sell_cost_pct=costs,
        reward_scaling=1e-4,
        state_space=1 + (2 + len(columns)) * width,
        action_space=width,
        tech_indicator_list=list(columns),
        print_verbosity=sys.maxsize,
    )
