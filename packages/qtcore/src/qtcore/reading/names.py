"""What vendors call each column. Where a file has several of the names, the first one wins."""

import re
from functools import lru_cache

from qtcore.scales import FEATURES

Names = dict[str, tuple[str, ...]]

_TICKER = ("ticker", "symbol", "tic", "tickers", "symbols", "stock symbol", "stock", "code")
_LISTED = ("related", "ticker sentiment", "stocks", "related symbols", "related tickers")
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

_BAR_TIME = (
    *("trade date", "trading date", "session", "window start", "open time", "start time"),
    *("gmt time", "local time", "t"),
)


def _quoted(field: str) -> tuple[str, ...]:
    """A price as Polygon shortens it, and as OANDA gives it for the middle or the bid."""
    return field[0], *(f"{side} {name}" for side in ("mid", "bid") for name in (field[0], field))


PRICES: Names = {
    "date": (*_MOMENT, *_BAR_TIME),
    "time": ("time",),
    "ticker": (*_TICKER, "instrument", "T", "name"),
    "open": ("open", "open price", "opening price", *_quoted("open")),
    "high": ("high", "high price", *_quoted("high")),
    "low": ("low", "low price", *_quoted("low")),
    "close": (
        *("close", "close last", "close price", "closing price", "last", "last price", "price"),
        *_quoted("close"),
    ),
    "adj_close": _ADJUSTED,
    "volume": (
        *("volume", "vol", "v", "real volume", "shares traded", "total traded quantity"),
        *("traded quantity", "tottrdqty", "ttl trd qnty", "ttl tradg vol", "no of shares"),
    ),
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
    "published_at": (*_PUBLISHED, *_MOMENT, "created"),
    "time": ("time",),
    "ticker": (*_TICKER, *_LISTED),
    "headline": ("headline", "title", "article title"),
    "summary": ("summary", "description", "text", "teaser", "body", "content"),
    "source": (
        "source",
        "source name",
        "publisher",
        "publisher name",
        "outlet",
        "site",
        "provider",
    ),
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
# The sentiment that each word stands for.
MOODS = {"positive": "1", "bullish": "1", "neutral": "0", "negative": "-1", "bearish": "-1"}
MOODS |= {"somewhatbullish": "0.5", "somewhatbearish": "-0.5", "mixed": "0"}
MOODS |= {"verypositive": "1", "verynegative": "-1"}
# The keys of a column in which pandas has saved its index.
ROW_NUMBER = re.compile(r"|index|level0|unnamed\d+")
# The fields that a table cannot do without.
NEEDED = {"date", "open", "high", "low", "close", "published_at", "headline", "available_at"}


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """A name without its case, punctuation, number ("4. close") or unit ("Close (USD)")."""
    if len(name.strip()) == 1 and name.strip().isascii() and name.isupper():
        return name.strip()  # C, O and V are tickers, and Polygon's T is not its t.
    return re.sub(r"^\d+[a-z]?\. |[(\[](?!adj).*[)\]]\s*$|[\W_]", "", name.casefold())
