"""Labels from the market: how each ticker's price reacted to its news."""

import numpy as np
import pandas as pd

from qtcore.clock import Clock
from qtcore.data.adjustment import adjusted
from qtcore.data.schedule import fit_clock
from qtcore.data.universe import membership
from qtcore.errors import InputError
from qtcore.evaluation.signal.returns import CLIPPED_AT, CROSS_SECTION, LARGEST_RETURN
from qtcore.reading import Source, read_universe, screen_prices
from qtcore.reading.sources import source_name
from qtcore.schema import Schema

MARKET_SCHEMA = Schema.of(
    direction=(-8, 8, "the stock against the market, in half standard deviations"),
    size=(0, 4, "how far it moves either way"),
)
VOLATILITY_SESSIONS = 60
VOLATILITY_WARM_UP = 20


class MarketMoves:
    """The moves that label news, from the prices up to `end` and no later ones.

    Parameters
    ----------
    prices
        Daily bars, as files, folders or a DataFrame.
    universe
        Dated members, whose mean is the market. By default, all the tickers in `prices`.
    end
        The last day whose prices may be used.
    exchange, timezone
        As for `select_days`.
    """

    def __init__(
        self,
        prices: Source,
        universe: Source | None = None,
        end: pd.Timestamp | None = None,
        exchange: str = "XNYS",
        timezone: str | None = None,
    ) -> None:
        bars = screen_prices(prices, timezone=timezone, exchange=exchange).bars
        if "date" not in bars:
            raise InputError(f"{source_name(prices)} holds intraday bars. Give daily prices.")
        if end is not None:
            bars = bars[bars["date"] <= end]
        if bars.empty:
            raise InputError(f"{source_name(prices)} has no prices up to --end. Add them.")
        clock = fit_clock(Clock(exchange), bars)
        self.sessions = clock.sessions(bars["date"].min(), bars["date"].max())
        wide = adjusted(bars).pivot(index="date", columns="ticker", values=["open", "close"])
        self._opens, self._closes = (wide[at].reindex(self.sessions) for at in ("open", "close"))
        self._members = np.ones(self._opens.shape, bool)
        if universe is not None:
            self._members = membership(read_universe(universe), self.sessions, list(self._opens))

    def of(self, rows: pd.DataFrame, horizon: int = 0) -> pd.DataFrame:
        """Each `ticker` and `session`'s `move`, in standard deviations, and its `known_on` day.

        With a `horizon` of 0, the move runs from the last close to the session's open. With any
        other, it runs from that open to the open so many sessions later. A move that lacks a price
        or a volatility is NaN.
        """
        opens, closes = self._opens, self._closes
        returns = (opens.shift(-horizon) / opens if horizon else opens / closes.shift()) - 1
        members = returns.clip(-LARGEST_RETURN, LARGEST_RETURN).where(self._members)
        market = members.mean(axis=1).where(members.count(axis=1) >= CROSS_SECTION, 0)
        daily = (closes / closes.shift() - 1).rolling(VOLATILITY_SESSIONS, VOLATILITY_WARM_UP).std()
        volatility = daily.where(daily > 1e-9).shift() * np.sqrt(max(horizon, 1))
        moves = (returns.sub(market, axis=0) / volatility).clip(-CLIPPED_AT, CLIPPED_AT)
        places = pd.MultiIndex.from_frame(rows[["session", "ticker"]])
        last_days = self.sessions.to_series().shift(-horizon)
        return pd.DataFrame(
            {
                "move": moves.stack().reindex(places).array,
                "known_on": last_days.reindex(rows["session"]).array,
            },
            rows.index,
        )


def market_scores(move: float) -> tuple[int, int]:
    """The `direction` and `size` of a move that is in standard deviations, and clipped."""
    # Adjusting for a later dividend changes a ratio's last digits, which must not tip a label.
    halves = round(2 * move, 8)
    return round(halves), min(int(abs(halves)), MARKET_SCHEMA.features["size"].scale[1])
