"""Downloads from Yahoo, Alpha Vantage, Finnhub and PrimoGPT's authors.

Each ticker gets one file in Primo's own form, checked by the same readers as any other file.
"""

from qtcore.vendors.calls import VendorError
from qtcore.vendors.news import fetch_news
from qtcore.vendors.prices import fetch_prices
from qtcore.vendors.primogpt import fetch_primogpt

__all__ = ["VendorError", "fetch_news", "fetch_prices", "fetch_primogpt"]
