"""Downloads of prices, news, an index's members, and PrimoGPT's public files.

Each ticker gets one file in Primo's own form, checked by the same readers as any other file.
"""

from qtcore.vendors.calls import VendorError
from qtcore.vendors.members import fetch_members
from qtcore.vendors.news import fetch_news
from qtcore.vendors.prices import fetch_prices
from qtcore.vendors.primogpt import fetch_primogpt

__all__ = ["VendorError", "fetch_members", "fetch_news", "fetch_prices", "fetch_primogpt"]
