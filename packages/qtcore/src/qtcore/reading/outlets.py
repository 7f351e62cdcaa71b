"""Outlets whose times, as Finnhub gives them, are earlier than the truth.

An early stamp lets a back-test trade on news before it was out, so the later reading is taken.
"""

import pandas as pd

from qtcore.clock import localize
from qtcore.reading.cells.times import NEW_YORK

PRESS_RELEASE = "Press release"

# These give New York's clock time as if it were UTC.
_NEW_YORK_CLOCK = ["SeekingAlpha", "CNBC", "MarketWatch"]
# These are often 1 or 13 hours early, and nothing in an article tells which.
_UP_TO_13_HOURS_EARLY = ["InvestorPlace", "Benzinga", "TalkMarkets", "Seeking Alpha"]


def later_reading(stamped: pd.DatetimeIndex, outlets: pd.Series) -> pd.DatetimeIndex:
    """The latest moment that each of Finnhub's stamps may stand for."""
    as_new_york = localize(stamped.tz_localize(None), NEW_YORK)
    moments = stamped.where(~outlets.isin(_NEW_YORK_CLOCK), as_new_york)
    return moments.where(~outlets.isin(_UP_TO_13_HOURS_EARLY), stamped + pd.Timedelta(hours=13))
