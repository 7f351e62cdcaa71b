"""Daily prices laid out on the exchange's sessions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from qtcore.arrays import Floats
from qtcore.clock import Clock
from qtcore.data.schedule import fit_clock
from qtcore.errors import InputError
from qtcore.reading import Source, screen_prices
from qtcore.reading.sources import source_name


@dataclass(frozen=True)
class DailyMoves:
    """Each ticker's adjusted move from the close before, NaN where either bar is missing.

    `spans` has the sessions from each ticker's first bar to its last. The `clock` includes the
    sessions that only the prices know.
    """

    table: pd.DataFrame
    spans: dict[str, pd.DatetimeIndex]
    clock: Clock

    def around(self, rows: pd.DataFrame) -> tuple[Floats, Floats]:
        """The last move that the decision of each `ticker` and `session` knows, and the next."""
        sessions = self.clock.sessions()
        known = sessions.get_indexer(rows["session"]) - self.clock.bar_lag
        known -= sessions.get_loc(self.table.index[0])
        columns = self.table.columns.get_indexer(rows["ticker"])
        # A last row of NaN stands for every session beyond the table, on either side.
        moves = np.pad(self.table.to_numpy(float), [(0, 1), (0, 0)], constant_values=np.nan)
        last, coming = (moves[at.clip(-1, len(self.table)), columns] for at in (known, known + 1))
        return last, coming


def read_moves(
    prices: Source,
    tickers: list[str],
    clock: Clock,
    timezone: str | None,
    period: tuple[pd.Timestamp, pd.Timestamp | None],
    all_needed: bool = True,
) -> DailyMoves:
    """The moves of `tickers`. Unless `all_needed`, a ticker without prices is left out.

    A faulty row is refused, unless it is older than the move that the first decision of `period`
    sees, or later than its end.
    """
    frame, faults = screen_prices(
        prices, tickers=tickers if all_needed else None, timezone=timezone, exchange=clock.exchange
    )
    frame, faults = (table[table["ticker"].isin(tickers)] for table in (frame, faults))
    first, last = period
    used = faults[faults["date"].between(clock.shift(first, -2), last or pd.Timestamp.max)]
    if len(used):
        raise InputError(used["message"].iloc[0])
    if "date" not in frame:
        raise InputError(f"{source_name(prices)} holds intraday bars. Give daily prices.")
    if all_needed and (lost := set(tickers).difference(frame["ticker"].unique())):
        raise InputError(faults.loc[faults["ticker"].isin(lost), "message"].iloc[0])
    if frame.empty:
        raise InputError(
            f"{source_name(prices)} has no prices of the universe's members. Add them."
        )
    clock = fit_clock(clock, frame)
    ends = frame.groupby("ticker")["date"].agg(["min", "max"])
    spans = {ticker: clock.sessions(start, end) for ticker, start, end in ends.itertuples()}
    for ticker, sessions in spans.items():
        if sessions.empty:
            raise InputError(
                f"{source_name(prices)}: no bar of {ticker} is on a session. Check --exchange."
            )
    close = frame.pivot(index="date", columns="ticker", values="adj_close")
    close = close.reindex(clock.sessions(ends["min"].min(), ends["max"].max()))
    return DailyMoves(close / close.shift() - 1, spans, clock)
