"""Which tickers made an account's money, and on which side."""

import numpy as np
import pandas as pd

from qtcore.execution.backtesting import CASH, Backtest


def attribute(record: Backtest) -> pd.DataFrame:
    """The `profit` after costs of each ticker that was traded, its two sides, and its `costs`.

    The ticker "cash" has the interest, and the debt that a ruined account never paid. With that
    row, the profits add up to the change in equity.
    """
    columns = np.flatnonzero(record.traded.any(axis=0))
    shares, close, traded, prices, fees = (
        table[:, columns]
        for table in (record.shares, record.close, record.traded, record.prices, record.fees)
    )
    before, close_before = (np.pad(table[:-1], [(1, 0), (0, 0)]) for table in (shares, close))
    after = before + traded  # unlike `shares`, this still holds what a ruin writes off
    profit = (after * close - before * close_before - traded * prices - fees).sum(axis=0)

    before, after = np.maximum(before, 0), np.maximum(after, 0)
    bought = after - before
    # A fill through zero shares its fee between the sides. A fee without a fill is a short's.
    long_fees = fees * np.divide(bought, traded, out=np.zeros_like(fees), where=traded != 0)
    long = (after * close - before * close_before - bought * prices - long_fees).sum(axis=0)
    was_short = (shares < 0).any(axis=0) | (record.equity[-1] == 0)
    long = np.where(was_short, long, profit)
    table = {
        "ticker": [record.tickers[column] for column in columns],
        "profit": profit,
        "long_profit": long,
        "short_profit": profit - long,
        "costs": fees.sum(axis=0),
    }
    ruined = record.equity[-1] == 0
    on_cash = -record.starting_cash - profit.sum() if ruined else record.interest.sum()
    if on_cash:
        row = [CASH, on_cash, 0.0, 0.0, 0.0]
        table = {name: [*table[name], cell] for name, cell in zip(table, row, strict=True)}
    return pd.DataFrame(table)
