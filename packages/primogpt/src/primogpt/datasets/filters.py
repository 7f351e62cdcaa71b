"""Which articles are left out of the prompts, and why."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qtcore.clock import Clock
from qtcore.errors import InputError

Hours = Literal["outside", "all"]

# The outlets that the paper lists, and the press releases that it adds to them.
PAPER_OUTLETS = (
    *("Fintel", "InvestorPlace", "Seeking Alpha", "Yahoo", "CNBC", "TipRanks", "MarketWatch"),
    *("The Fly", "Benzinga", "TalkMarkets", "Stock Options Channel", "Press release"),
)


def mark_dropped(
    articles: pd.DataFrame,
    clock: Clock,
    hours: Hours,
    outlets: Sequence[str] | None,
    keep_duplicates: bool,
) -> None:
    """Note in the column `dropped` which filter, if any, removes each article."""
    text = articles["headline"].str.strip()
    words = _letters(text.where(text != "", articles["summary"]))
    failed = {
        "filtered_empty": (words == "").to_numpy(),
        "filtered_hours": clock.in_trading_hours(articles["published_at"]) & (hours == "outside"),
        "filtered_outlet": ~_from_outlets(articles["source"], outlets),
    }
    passed = ~np.logical_or.reduce(list(failed.values()))
    repeats = articles[["ticker", "session"]].assign(words=words, passed=passed).duplicated()
    failed["filtered_duplicate"] = repeats.to_numpy() & (not keep_duplicates)
    reasons = np.select(list(failed.values()), range(len(failed)), default=-1)
    articles["dropped"] = pd.Categorical.from_codes(reasons, list(failed))


def _from_outlets(sources: pd.Series, outlets: Sequence[str] | None) -> np.ndarray:
    if outlets is None:
        return np.ones(len(sources), dtype=bool)
    listed = [outlets] if isinstance(outlets, str) else outlets
    names = [one for name in listed for one in (PAPER_OUTLETS if name == "paper" else [name])]
    spelled = _letters(sources)
    kept = _start_with(spelled, names)
    if not kept.any():
        known = ", ".join(map(repr, sources.value_counts().index[:10]))
        raise InputError(f"No article is from {', '.join(listed)}. The news is from {known}.")
    # An outlet may well have been silent, so only a near miss counts as a slip.
    dropped = {source.casefold(): source for source in sources[~kept].unique()}
    for name in listed:
        slip = get_close_matches(name.casefold(), dropped, n=1, cutoff=0.8)
        if slip and not _start_with(spelled, [name]).any():
            raise InputError(f"No article is from {name!r}. The news has {dropped[slip[0]]!r}.")
    return kept


def _start_with(spelled: pd.Series, names: Sequence[str]) -> np.ndarray:
    starts = tuple(filter(None, _letters(pd.Series(names, dtype="str"))))
    return spelled.str.startswith(starts).to_numpy()


def _letters(texts: pd.Series) -> pd.Series:
    """Texts without case, spaces and punctuation. The signs and points of numbers count."""
    folded = texts.str.slice(stop=1_000).str.casefold()
    # Only a sign or a point that comes right before a digit is left for the last step to keep.
    for noise, kept in [(r"[-+.]+(\P{Nd}|$)", r"\1"), (r"[^-+.\pL\pN]+", "")]:
        folded = pc.replace_substring_regex(pa.array(folded), noise, kept)
    return pd.Series(folded, texts.index, dtype="str")
