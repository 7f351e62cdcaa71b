"""Daily prices laid out on the exchange's sessions."""

import pandas as pd

from qtcore.clock import Clock
from qtcore.errors import InputError
from qtcore.reading import Source, read_prices
from qtcore.reading.sources import source_name


def read_bars(
    prices: Source, tickers: list[str], clock: Clock, timezone: str | None = None
) -> dict[str, pd.DataFrame]:
    """Each ticker's adjusted `open` and `close`, and its `move` from the close before.

    There is a row for every session from its first bar to its last, NaN where a bar is missing.
    """
    frame = read_prices(prices, tickers=tickers, timezone=timezone, exchange=clock.exchange)
    if "date" not in frame:
        raise InputError(f"{source_name(prices)} holds intraday bars. Give daily prices.")
    bars = {}
    for ticker, rows in frame.set_index("date").groupby("ticker"):
        rows = rows.reindex(clock.sessions(rows.index[0], rows.index[-1]))
        if rows.empty:
            raise InputError(
                f"{source_name(prices)}: no bar of {ticker} is on a session. Check --exchange."
            )
        close = rows["adj_close"]
        opens = rows["open"] * close / rows["close"]
        bars[ticker] = pd.DataFrame(
            {"open": opens, "close": close, "move": close / close.shift() - 1}
        )
    return bars


def bars_around(
    bars: pd.DataFrame, sessions: pd.DatetimeIndex, clock: Clock
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The last bar that each session's decision knows, and the next; NaN where there is none."""
    known = bars.reindex(clock.sessions()).shift(clock.bar_lag)
    return known.reindex(sessions), known.shift(-1).reindex(sessions)
