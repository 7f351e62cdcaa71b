"""The one place where prices and volume are adjusted for splits and dividends."""

import pandas as pd

PER_SHARE = ("open", "high", "low", "close", "dividend")


def adjustment(prices: pd.DataFrame) -> pd.Series:
    """For each row, the adjusted price over the traded one: the real shares in an adjusted one."""
    return prices["adj_close"] / prices["close"]


def adjusted(prices: pd.DataFrame) -> pd.DataFrame:
    """The table with its prices, and any dividends, scaled as `adj_close` is."""
    factor = adjustment(prices)
    return prices.assign(**{name: prices[name] * factor for name in PER_SHARE if name in prices})


def rebased(prices: pd.DataFrame) -> pd.DataFrame:
    """The table with `adj_close` scaled so that each ticker's last bar is at its real price."""
    last = adjustment(prices).groupby(prices["ticker"]).transform("last")
    return prices.assign(adj_close=prices["adj_close"] / last)
