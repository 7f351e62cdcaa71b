"""Which tickers a download is for, and working through them."""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import date

import pandas as pd

from qtcore.errors import InputError
from qtcore.progress import console, progress_bar
from qtcore.reading import read_universe
from qtcore.reading.sources import Source
from qtcore.vendors.calls import Blocked, NoData, VendorError
from qtcore.vendors.periods import DAY, Span

_TICKER = re.compile(r"([A-Z]+:|\^)?[A-Z0-9][A-Z0-9.=&_-]{0,23}")
_MOST_NAMED = 20


def chosen_tickers(
    tickers: Sequence[str] | None, universe: Source | None, period: Span
) -> dict[str, date | None]:
    """The named tickers, or else the members of the period, each with its last day if it left."""
    if universe is None:
        names = [tickers] if isinstance(tickers, str) else tickers
        chosen = dict.fromkeys(name.strip().upper() for name in names or [])
        if not chosen:
            raise InputError("No tickers were named. Give --tickers CRM,NFLX or --universe FILE.")
    elif tickers:
        raise InputError("Give either --tickers or --universe, not both.")
    else:
        spells, (first, last) = read_universe(universe), map(pd.Timestamp, period)
        spells = spells[(spells["start_date"] <= last) & ~(spells["end_date"] <= first)]
        chosen = {
            spell.ticker: None if pd.isna(spell.end_date) else spell.end_date.date() - DAY
            for spell in spells.sort_values(["ticker", "start_date"]).itertuples()
        }
        if not chosen:
            raise InputError(
                f"The universe has no members from {period[0]} to {period[1]}. "
                "Check --start and --end."
            )
    for name in chosen:
        if not _TICKER.fullmatch(name):
            raise InputError(f"{name!r} is not a ticker. Write them like CRM, BRK-B or ^DJI.")
    return chosen


def file_stem(ticker: str) -> str:
    """The ticker as a file's name, which on Windows cannot hold the colon of CRYPTO:BTC."""
    return ticker.replace(":", "_")


def run_downloads(downloads: Mapping[str, Callable[[], str]], *, absent_ok: bool = False) -> None:
    """Run each named download and report it. One that fails does not stop the others.

    With `absent_ok`, it is no failure that the vendor has nothing for some of them.
    """
    failures, absent, waiting = [], [], list(downloads)
    with progress_bar() as bar:
        for name in bar.track(downloads, description="Fetching"):
            waiting.remove(name)
            try:
                console.print(f"{name}: {downloads[name]()}")
            except InputError as error:
                if absent_ok and isinstance(error, NoData):
                    absent.append(name)
                    continue
                failures.append(f"{name}: {error}")
                if isinstance(error, Blocked):
                    more = len(waiting) - _MOST_NAMED
                    named = ", ".join(waiting[:_MOST_NAMED]) + f" and {more} more" * (more > 0)
                    failures += [f"Not tried: {named}."] * bool(waiting)
                    break
    if absent:
        console.print(
            f"The vendor has nothing for these members ({len(absent)}): {', '.join(absent)}."
        )
    if failures:
        advice = "Their files are unchanged. Running the command again continues from here."
        raise VendorError("\n".join(["Some downloads failed.", *failures, advice]))
