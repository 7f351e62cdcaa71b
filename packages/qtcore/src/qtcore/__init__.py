"""The market: data, the clock, indicators, the ledger, strategies and statistics."""

import os

import lazy_loader

# By default torch's idle threads spin for milliseconds. When another job takes a core, they starve
# the thread that they wait for, and training slows tenfold. OpenMP reads this when torch loads.
os.environ.setdefault("GOMP_SPINCOUNT", "1000")

# The public names are listed in __init__.pyi, and each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
