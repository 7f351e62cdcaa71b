"""Share counts that stay right when a vendor re-adjusts its prices.

A count is stored with the closes that it was measured by. If today's files show those bars at half
the price, there has been a split, and the count doubles.
"""

import warnings
from fractions import Fraction

import numpy as np
import pandas as pd

from primolab.live.refusals import some
from qtcore.arrays import Floats, Integers
from qtcore.data.panel import Panel
from qtcore.errors import InputError

# The median of three bars tells an adjustment, which moves them all, from one bar's correction.
CLOSES = ["price", "price_1", "price_2"]
# A smaller adjustment is a dividend.
SMALLEST_SPLIT = 1.2


class Marks:
    """The closes of a panel whose last row is the session to be decided."""

    def __init__(self, panel: Panel) -> None:
        self.panel, self.tickers = panel, pd.Index(panel.tickers)
        self.sessions = pd.Index(panel.schedule["session"].dt.strftime("%Y-%m-%d"))
        rows = np.arange(len(panel))[:, None]
        self.last_bar = np.maximum.accumulate(np.where(np.isfinite(panel.candles.close), rows, -1))

    def row_of(self, session: str) -> int:
        """The row that holds a session."""
        if session < self.sessions[0]:
            raise InputError(
                f"The prices start on {self.sessions[0]}, and the account needs them from "
                f"{session}. Give earlier prices."
            )
        return int(self.sessions.searchsorted(session))

    def stamp(self, row: int, shares_in_one: Floats | float = 1.0) -> pd.DataFrame:
        """For each ticker, its last bar by `row`, and the closes to store with a count."""
        last = self.last_bar[row]
        closes = self._closes(last, np.arange(len(last))) / np.reshape(shares_in_one, (-1, 1))
        days = np.where(last >= 0, self.sessions[last], None)
        return pd.DataFrame(closes, self.tickers.rename("ticker"), CLOSES).assign(priced_on=days)

    def factors(self, stamped: pd.DataFrame) -> pd.Series:
        """For each row of a table by ticker, the panel's shares in one that was counted then."""
        columns = self.tickers.get_indexer(stamped.index)
        rows = np.where(columns >= 0, self.sessions.get_indexer(stamped["priced_on"]), -1)
        ratios = stamped[CLOSES].to_numpy(float) / self._closes(rows, columns)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            factors = pd.Series(np.nanmedian(ratios, axis=1), stamped.index, float)
        if len(lost := stamped[factors.isna() & stamped["priced_on"].notna()]):
            raise InputError(
                f"The account has {some(list(lost.index))}, and the prices no longer hold the bar "
                f"of {lost['priced_on'].min()}, by which it was last valued. Give prices that do."
            )
        return factors.fillna(1)

    def align(self, amounts: pd.Series) -> Floats:
        """Amounts by ticker, in the order of the panel's tickers."""
        return amounts.reindex(self.tickers, fill_value=0).to_numpy(float, copy=True)

    def _closes(self, rows: Integers, columns: Integers) -> Floats:
        rows = rows[:, None] - np.arange(len(CLOSES))
        found = self.panel.candles.close[rows.clip(0), columns[:, None]]
        return np.where(rows >= 0, found, np.nan)


def splits_in(factors: Floats) -> Floats:
    """The part of each adjustment that changes a broker's count: 1, or a split such as 3/2."""
    splits = np.ones(len(factors))
    sizes = np.maximum(factors, 1 / factors)
    for place in np.flatnonzero(sizes >= SMALLEST_SPLIT):
        size = float(Fraction(sizes[place]).limit_denominator(4 if sizes[place] < 3 else 1))
        splits[place] = size if factors[place] > 1 else 1 / size
    return splits
