"""Prices, news and features, from files as people save them: read rightly, or refused.

Every source takes one path. `sources` opens each file with one of the `formats` as a `RawTable`,
`names` finds its columns, `cells` interprets them, and `merging` joins the checked tables.
"""

from qtcore.reading.context import read_context
from qtcore.reading.converting import convert
from qtcore.reading.features import read_features
from qtcore.reading.members import read_universe
from qtcore.reading.news import read_news
from qtcore.reading.options import BarStamp, DateOrder, DecimalMark, Overlap
from qtcore.reading.prices.bars import ImpossibleBars, ScreenedPrices, read_prices, screen_prices
from qtcore.reading.sources import Source, source_files

__all__ = [
    "BarStamp",
    "DateOrder",
    "DecimalMark",
    "ImpossibleBars",
    "Overlap",
    "ScreenedPrices",
    "Source",
    "convert",
    "read_context",
    "read_features",
    "read_news",
    "read_prices",
    "read_universe",
    "screen_prices",
    "source_files",
]
