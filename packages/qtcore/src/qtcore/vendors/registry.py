"""The vendors, by the names that `--vendor` takes."""

from pkgutil import resolve_name
from typing import Any

from qtcore.errors import unknown_name
from qtcore.vendors.interface import NewsVendor, PriceVendor

VENDORS = {
    "alpaca": "qtcore.vendors.clients.alpaca:Alpaca",
    "alphavantage": "qtcore.vendors.clients.alphavantage:AlphaVantage",
    "finnhub": "qtcore.vendors.clients.finnhub:Finnhub",
    "yahoo": "qtcore.vendors.clients.yahoo:Yahoo",
}


def price_vendor(name: str) -> type[PriceVendor]:
    return _vendor(name, PriceVendor, "prices")


def news_vendor(name: str) -> type[NewsVendor]:
    return _vendor(name, NewsVendor, "news")


def _vendor(name: str, kind: type, goods: str) -> Any:
    classes = {known: resolve_name(place) for known, place in VENDORS.items()}
    fitting = [known for known in classes if issubclass(classes[known], kind)]
    if name not in fitting:
        raise unknown_name(f"vendor of {goods}", name, fitting)
    return classes[name]
