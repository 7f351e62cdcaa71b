"""Articles, each with the moment at which it became known."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from qtcore.errors import InputError
from qtcore.reading.cells.tickers import ticker_in_name, with_tickers
from qtcore.reading.cells.times import NEW_YORK, read_stamps
from qtcore.reading.formats.records import parse_json
from qtcore.reading.merging import merge
from qtcore.reading.names import NEWS
from qtcore.reading.options import ReadingOptions, option
from qtcore.reading.outlets import PRESS_RELEASE, later_reading
from qtcore.reading.sources import Source, read_tables, source_name
from qtcore.reading.table import RawTable, as_text, as_words


def read_news(source: Source, **options: Any) -> pd.DataFrame:
    """Read news articles.

    Parameters
    ----------
    source
        A file, a folder, a list of either, or a DataFrame.
    **options
        The options of `read_prices`.

    Returns
    -------
    DataFrame
        The columns are `published_at` in UTC, `ticker`, `headline`, `summary` and `source`. The
        oldest article comes first, and missing text is "". An article that has only a date counts
        as published when that day ends.
    """
    asked = ReadingOptions(NEWS, **options)
    tables = (part for table in read_tables(source, asked) for part in _unpacked(table))
    return merge(tables, _articles, asked, source_name(source), unique=False)


def _unpacked(table: RawTable) -> Iterator[RawTable]:
    """A vendor's layout as plain tables of articles."""
    cells, keys = table.cells, set(table.keys)
    if "headline" not in keys and {"news", "pressreleases"} <= keys:
        # PrimoGPT's inputs, which came from Finnhub. Its news is in the downloader's own zone.
        table = replace(table, ticker=table.options.ticker or ticker_in_name(table.name))
        articles = _embedded(table, "news")
        if len(articles) and table.options.timezone is None:
            raise InputError(
                f"{table.place(articles.index[0])}: the articles have no time zone. Name that of "
                "the computer that fetched them, which for the authors' files is "
                f"{option('timezone', 'Europe/Berlin')}."
            )
        yield replace(table, cells=articles, finnhub=True)
        releases = _embedded(table, "press_releases").assign(source=PRESS_RELEASE)
        yield replace(table, cells=releases, zone=NEW_YORK)
    elif keys == {"symbol", "datetime", "headline", "description", "url"}:
        yield replace(table, cells=cells.assign(source=PRESS_RELEASE), zone=NEW_YORK)
    else:
        yield replace(table, finnhub={"datetime", "related", "source"} <= keys)


def _embedded(table: RawTable, field: str) -> pd.DataFrame:
    """The articles that a column holds as JSON lists, indexed by their row."""
    rows, articles = [], []
    for row, cell in as_text(table.column(field)).items():
        try:
            listed = [dict(article) for article in parse_json(cell or "[]")]
        except (ValueError, TypeError):
            raise InputError(
                f"{table.place(row)}: {field} is not a JSON list of articles. Correct it."
            ) from None
        rows += [row] * len(listed)
        articles += listed
    return pd.DataFrame(articles, index=rows)


def _articles(table: RawTable) -> pd.DataFrame | None:
    if len(table.cells) == 0:
        return None
    table.column("published_at"), table.column("headline")
    table, tickers = with_tickers(table, lists=True)
    if len(tickers) == 0:
        return None
    texts = {field: _text(table, field) for field in ("headline", "summary", "source")}
    stamps = read_stamps(table, "published_at")
    published = stamps.known_at()
    if table.finnhub:
        published = later_reading(published, texts["source"])
    # Read back, 00:00 UTC would pass for a date, so it is missed by a microsecond.
    nudge = np.where(stamps.dates.notna(), -1, 1) * (published == published.normalize())
    published += nudge.astype("timedelta64[us]")
    articles = {"published_at": published, "ticker": tickers.array}
    articles |= {field: text.array for field, text in texts.items()}
    return pd.DataFrame(articles, index=table.cells.index, copy=False)


def _text(table: RawTable, field: str) -> pd.Series:
    """Where vendors' files were joined, some articles have a `title` and others a `headline`."""
    if table.find(field) is None:
        return pd.Series("", index=table.cells.index, dtype="str")
    columns = map(_words, table.find_all(field))
    return reduce(lambda text, other: text.where(text != "", other.array), columns)


def _words(column: pd.Series) -> pd.Series:
    if column.dtype == object:  # NewsAPI and Polygon give the outlet as an object.
        column = column.map(lambda cell: cell.get("name") if isinstance(cell, dict) else cell)
    text = as_words(column)
    return text.fillna("") if text.hasnans else text
