"""A vendor's reply through the readers, so that it meets the same checks as a file."""

from dataclasses import replace
from typing import Any

import pandas as pd

from qtcore.reading.names import NEWS, PRICES
from qtcore.reading.news import merge_articles
from qtcore.reading.options import ReadingOptions
from qtcore.reading.prices import merge_bars
from qtcore.reading.records import document_table
from qtcore.reading.table import frame_table


def bars_in(reply: pd.DataFrame | dict[str, Any], vendor: str, ticker: str) -> pd.DataFrame:
    name, options = f"{vendor}'s reply", ReadingOptions(PRICES, ticker=ticker)
    read = frame_table if isinstance(reply, pd.DataFrame) else document_table
    return merge_bars([replace(read(reply, name, options), ticker=ticker)], options, name)


def articles_in(
    records: list[dict[str, Any]], vendor: str, ticker: str, zone: str, *, finnhub: bool = False
) -> pd.DataFrame | None:
    """Articles as news of the ticker that was asked for, whichever others they mention."""
    if not records:
        return None
    name, options = f"{vendor}'s reply", ReadingOptions(NEWS, timezone=zone)
    cells = pd.DataFrame(records).drop(columns="ticker_sentiment", errors="ignore")
    table = frame_table(cells.assign(ticker=ticker), name, options)
    return merge_articles([replace(table, finnhub=finnhub)], options, name)
