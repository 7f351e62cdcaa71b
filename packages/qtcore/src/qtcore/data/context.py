"""Context on the clock: values that hold until their next row, or until they are stale."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from qtcore.arrays import Floats
from qtcore.clock import first_decision
from qtcore.errors import InputError
from qtcore.reading.context import IN_PERCENT

# A value expires after twice the usual gap between its series' rows, or a week if that is longer.
SHORTEST_LIFE = pd.Timedelta(days=7)
# A series' first row has no gap to go by, and may be a quarterly figure.
FIRST_LIFE = pd.Timedelta(days=100)


def context_columns(table: pd.DataFrame) -> list[str]:
    return list(table.columns.drop(["available_at", "ticker"], errors="ignore"))


def arrange_context(
    table: pd.DataFrame, tickers: Sequence[str], decisions: pd.DatetimeIndex, days: int | None
) -> Floats:
    """The values (T, N, C) that hold at each decision, NaN before the first and once expired.

    A table without tickers applies to all of them. `days` is how long a value holds, if it is set.
    """
    names = context_columns(table)
    values = np.full((len(decisions), len(tickers), len(names)), np.nan, np.float32)
    columns: dict[str | None, slice] = {None: slice(None)}
    columns |= {ticker: slice(column, column + 1) for column, ticker in enumerate(tickers)}
    parts = table.groupby("ticker") if "ticker" in table else [(None, table)]
    for ticker, rows in parts:
        if ticker in columns:
            for number, name in enumerate(names):
                values[:, columns[ticker], number] = _held(rows, name, decisions, days)[:, None]
    return values


def arrange_rates(table: pd.DataFrame, decisions: pd.DatetimeIndex) -> Floats:
    """The yearly interest rate (T,) at each decision, as a fraction, and NaN where none holds."""
    names = context_columns(table)
    if len(names) != 1 or "ticker" in table:
        raise InputError(
            f"The file of risk_free must hold dates and one rate, but it has {', '.join(names)}. "
            "Remove the other columns."
        )
    [name] = names
    largest, whole = table[name].abs().max(), 1 if "fraction" in name else 100
    if largest >= whole:
        raise InputError(
            f"The rates of risk_free reach {largest:g}, which is 100% a year or more. "
            'Give them in percent, or as fractions in a column named "fraction".'
        )
    if whole > 1 and largest < 1 and not pd.Index(names).str.match(IN_PERCENT)[0]:
        raise InputError(
            f"The rates of risk_free are all below 1, so they may be fractions or percent. "
            f'Rename the column {name} to "fraction" or to "percent".'
        )
    return _held(table, name, decisions, None) / whole


def _held(rows: pd.DataFrame, name: str, decisions: pd.DatetimeIndex, days: int | None) -> Floats:
    known = rows[name].notna()
    times, values = rows["available_at"][known], rows[name].to_numpy(float)[known]
    if days:
        lives = pd.Timedelta(days=days)
    else:  # only earlier gaps count, so that later rows change nothing
        gaps = times.diff().dt.total_seconds().expanding().median()
        lives = pd.to_timedelta(2 * gaps, "s").clip(SHORTEST_LIFE).fillna(FIRST_LIFE)
    rows_of = np.arange(len(decisions))
    latest = first_decision(decisions, times).searchsorted(rows_of, side="right") - 1
    # Position -1 stands for the time before the first row.
    expiries = np.append(first_decision(decisions, times + lives + pd.Timedelta(1)), 0)
    return np.where(rows_of < expiries[latest], np.append(values, np.nan)[latest], np.nan)
