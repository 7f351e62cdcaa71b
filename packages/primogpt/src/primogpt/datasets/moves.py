"""Daily prices laid out on the exchange's sessions."""

import pandas as pd

from qtcore.clock import Clock
from qtcore.data.adjustment import adjusted
from qtcore.data.schedule import fit_clock
from qtcore.errors import InputError
from qtcore.reading import Source, screen_prices
from qtcore.reading.sources import source_name


def read_bars(
    prices: Source,
    tickers: list[str],
    clock: Clock,
    timezone: str | None,
    period: tuple[pd.Timestamp, pd.Timestamp | None],
    all_needed: bool = True,
) -> tuple[dict[str, pd.DataFrame], Clock]:
    """Each ticker's adjusted `open`, `close` and `move` from the close before, and their clock.

    There is a row for every session from its first bar to its last, NaN where a bar is missing.
    The clock has the sessions that only the prices know. A faulty row is refused, unless it is
    older than the move that the first decision of `period` sees, or later than its end. Unless
    `all_needed`, a ticker without prices is left out.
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
    bars = {}
    for ticker, rows in frame.set_index("date").groupby("ticker"):
        rows = rows.reindex(clock.sessions(rows.index[0], rows.index[-1]))
        if rows.empty:
            raise InputError(
                f"{source_name(prices)}: no bar of {ticker} is on a session. Check --exchange."
            )
        opens, close = adjusted(rows)["open"], rows["adj_close"]
        bars[ticker] = pd.DataFrame(
            {"open": opens, "close": close, "move": close / close.shift() - 1}
        )
    return bars, clock


def bars_around(
    bars: pd.DataFrame, sessions: pd.DatetimeIndex, clock: Clock
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The last bar that each session's decision knows, and the next; NaN where there is none."""
    known = bars.reindex(clock.sessions()).shift(clock.bar_lag)
    return known.reindex(sessions), known.shift(-1).reindex(sessions)
