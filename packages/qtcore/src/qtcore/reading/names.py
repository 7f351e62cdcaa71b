"""What vendors call each column. Where a file has several of the names, the first one wins."""

import re
from functools import lru_cache

from qtcore.scales import FEATURES

Names = dict[str, tuple[str, ...]]

_TICKER = ("ticker", "symbol", "tic", "tickers", "symbols", "stock symbol", "stock", "code")
_MOMENT = ("timestamp", "datetime", "date", "time")
_PUBLISHED = (
    *("published at", "time published", "published utc", "published date", "published"),
    *("publish date", "publication date", "pub date", "created at"),
)
_ADJUSTED = (
    *("adj close", "adjusted close", "adj close price", "adjusted close price", "close adj"),
    *("close adjusted", "adjusted closing price", "adj price", "adjusted price", "adjusted"),
    "adjcp",
)

PRICES: Names = {
    "date": (*_MOMENT, "trade date", "trading date", "session"),
    "time": ("time",),
    "ticker": (*_TICKER, "name"),
    "open": ("open", "open price", "opening price"),
    "high": ("high", "high price"),
    "low": ("low", "low price"),
    "close": ("close", "close last", "close price", "closing price", "last", "last price", "price"),
    "adj_close": _ADJUSTED,
    "volume": ("volume", "vol"),
    "split": (
        "split",
        "split coefficient",
        "stock splits",
        "split factor",
        "split ratio",
        "splits",
    ),
    "dividend": ("dividend", "dividend amount", "dividends", "div cash", "ex dividend"),
}
NEWS: Names = {
    "published_at": (*_PUBLISHED, *_MOMENT),
    "time": ("time",),
    "ticker": (*_TICKER, "related", "ticker sentiment"),
    "headline": ("headline", "title", "article title"),
    "summary": ("summary", "description", "text", "body", "content"),
    "source": ("source", "source name", "publisher", "outlet", "site"),
    # PrimoGPT's inputs hold each day's articles as JSON in these two.
    "news": ("news",),
    "press_releases": ("press releases",),
}
SCORES: Names = {
    "available_at": ("available at", *_PUBLISHED, *_MOMENT),
    "time": ("time",),
    "ticker": _TICKER,
    "articles": ("articles",),
} | {feature: (feature,) for feature in FEATURES}
CONTEXT: Names = {
    "available_at": (*SCORES["available_at"], "observation date"),
    "time": ("time",),
    "ticker": _TICKER,
}
MEMBERS: Names = {
    "ticker": (*_TICKER, "members", "constituents", "components"),
    "start_date": ("start date", "start", "from", "date added", "added", "entry date"),
    "end_date": ("end date", "end", "to", "date removed", "removed", "exit date"),
    "date": (*_MOMENT, "as of", "as of date"),
    "is_member": ("is member", "in index", "in universe"),
}
# The keys of a column in which pandas has saved its index.
ROW_NUMBER = re.compile(r"|index|level0|unnamed\d+")
# The fields that a table cannot do without.
NEEDED = {"date", "open", "high", "low", "close", "published_at", "headline", "available_at"}


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """A name without its case, punctuation, number ("4. close") or unit ("Close (USD)")."""
    return re.sub(r"^\d+[a-z]?\. |[(\[](?!adj).*[)\]]\s*$|[\W_]", "", name.casefold())
