"""Prices, news and features, from files as people save them: read rightly, or refused.

Every source takes one path: `sources` opens each file as a `Table` of raw cells, `names`
finds its columns, `numbers` and `times` interpret them, and `merging` joins the checked tables.
"""

from qtcore.reading.converting import convert
from qtcore.reading.features import read_features
from qtcore.reading.news import read_news
from qtcore.reading.prices import ImpossibleBars, read_prices
from qtcore.reading.request import DateOrder, DecimalMark
from qtcore.reading.sources import Source, source_files

__all__ = [
    "DateOrder",
    "DecimalMark",
    "ImpossibleBars",
    "Source",
    "convert",
    "read_features",
    "read_news",
    "read_prices",
    "source_files",
]
