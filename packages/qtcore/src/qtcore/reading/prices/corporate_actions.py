"""Splits and dividends beside the prices, and the adjusted close that follows from them."""

import numpy as np
import pandas as pd

from qtcore.arrays import Floats
from qtcore.reading.cells.numbers import is_numeric
from qtcore.reading.table import RawTable, as_text, is_missing

_NO_ACTION = {"split": 1.0, "dividend": 0.0}
ACTION_COLUMNS = (*_NO_ACTION, "already_adjusted")
# A smaller split cannot be told from an ordinary night's move.
_VISIBLE_SPLIT = np.log(1.2)
# A column that is filled on so many rows running holds a running total or a yearly rate.
_LONGEST_RUN = 5


def action_cells(table: RawTable) -> dict[str, pd.Series]:
    """The columns of splits and dividends. One of words, such as "train" and "test", is neither."""
    cells = {}
    for field in _NO_ACTION:
        if (column := table.find(field)) is None:
            continue
        text = as_text(column)
        if field == "split" and text.str.contains("[:/]").any():
            ratio = text.str.extract(r"^(\d+(?:\.\d+)?) *[:/] *(\d+(?:\.\d+)?)$").astype(float)
            column = (ratio[0] / ratio[1]).astype(object).fillna(column).rename(column.name)
        if is_missing(text).all() or is_numeric(column):
            cells[field] = column
    return cells


def take_actions(table: RawTable, values: dict[str, Floats]) -> dict[str, Floats]:
    """Take the splits and dividends out of a table's `values`, in Primo's form."""
    actions = {}
    # yfinance writes 0 for no split, and leaves out Adj Close just when it has adjusted all prices.
    is_yfinance = "stocksplits" in table.keys or 0 in values.get("split", [])
    for field, nothing in _NO_ACTION.items():
        if field in values:
            numbers = values.pop(field)
            numbers = np.where(numbers > 0, numbers, nothing)
            if len(numbers) < _LONGEST_RUN or (numbers != nothing).mean() <= 0.5:
                actions[field] = numbers
    if actions and ("adj_close" in values or is_yfinance):
        actions["already_adjusted"] = np.ones(len(table.cells))
    return actions


def with_adjusted_close(bars: pd.DataFrame) -> pd.DataFrame:
    """Sorted bars, with `adj_close` worked out for the tickers whose prices are as traded."""
    present = [field for field in _NO_ACTION if field in bars]
    if not present:
        return bars
    actions = bars.reindex(columns=ACTION_COLUMNS).fillna(_NO_ACTION)
    close, ticker = bars["close"], pd.factorize(bars["ticker"])[0]

    def of_ticker(values: pd.Series, way: str) -> pd.Series:
        return values.groupby(ticker).transform(way)

    # The prices have the last word: as traded, they fall overnight by the size of a split.
    fall = np.log(close.groupby(ticker).shift() / bars["open"].where(bars["open"] > 0))
    size = np.log(actions["split"])
    size = size.where((size.abs() >= _VISIBLE_SPLIT) & fall.notna())
    share_shown = of_ticker(fall * size, "sum") / of_ticker(size**2, "sum")
    said_adjusted = of_ticker(actions["already_adjusted"].notna(), "any")
    as_traded = (share_shown > 0.5).where(share_shown.notna(), ~said_adjusted)
    as_traded &= of_ticker(bars["adj_close"] == close, "all")

    growth = (actions["split"] * (1 + actions["dividend"] / close)).groupby(ticker).cumprod()
    adjusted = bars["adj_close"].mask(as_traded, close * (growth / of_ticker(growth, "last")))
    plain = bars.drop(columns=list(ACTION_COLUMNS), errors="ignore")
    return plain.assign(adj_close=adjusted, **{field: actions[field] for field in present})
