"""From news and prices to the ticker-days that each decision may see."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from primogpt.datasets.companies import facts_at, read_companies
from primogpt.datasets.moves import bars_around, read_bars
from primogpt.prompts.days import Article, TickerDay, move_bin
from qtcore.clock import MAX_SESSIONS_BEYOND_NEWS, Clock, Day, Fill, first_decision
from qtcore.errors import InputError, unknown_name
from qtcore.progress import console
from qtcore.reading import Source, read_news
from qtcore.reading.sources import source_name

Hours = Literal["outside", "all"]

# The outlets that the paper lists, and the press releases that it adds to them.
PAPER_OUTLETS = (
    *("Fintel", "InvestorPlace", "Seeking Alpha", "Yahoo", "CNBC", "TipRanks", "MarketWatch"),
    *("The Fly", "Benzinga", "TalkMarkets", "Stock Options Channel", "Press release"),
)


@dataclass(frozen=True)
class Selection:
    """Ticker-days before any token budget, and how they were chosen.

    `rows` has `ticker`, `session`, `available_at` and `next_move` for each of `days`. The next
    move lies after the decision: it is for a teacher alone, and no TickerDay holds it.
    """

    rows: pd.DataFrame
    days: list[TickerDay]
    settings: dict[str, Any]
    counts: dict[str, int]

    def summary(self, fitted: Sequence[TickerDay]) -> dict[str, int]:
        """The counts, with what the token budget made of the articles that passed the filters."""
        used = sum(len(day.articles) for day in fitted)
        pairs = zip(self.days, fitted, strict=True)
        return self.counts | {
            "sessions": len(fitted),
            "sessions_with_news": sum(bool(day.articles) for day in fitted),
            "sessions_without_move": sum(bool(day.articles) and not day.move for day in fitted),
            "articles_used": used,
            "articles_shortened": sum(
                whole != kept
                for day, cut in pairs
                for whole, kept in zip(day.articles, cut.articles, strict=False)
            ),
            "articles_cut": sum(len(day.articles) for day in self.days) - used,
        }


def select_days(
    news: Source,
    prices: Source,
    *,
    tickers: Sequence[str] | None = None,
    start: Day | None = None,
    end: Day | None = None,
    fill: Fill = "next-open",
    exchange: str = "XNYS",
    timezone: str | None = None,
    hours: Hours = "outside",
    outlets: Sequence[str] | None = None,
    keep_duplicates: bool = False,
    companies: Source | None = None,
) -> Selection:
    """One ticker-day for each ticker and session, with the news since the decision before.

    Parameters
    ----------
    tickers, start, end
        By default, every ticker in the news, for as long as it has both news and prices.
    hours
        "outside" drops articles published while the exchange was open, as the paper does.
    outlets
        Keep only sources whose names start with one of these. "paper" stands for the paper's list.
    keep_duplicates
        Keep a headline that the same ticker-day already has.
    companies
        A table of `ticker`, `as_of` and any facts about the company.
    """
    if hours not in get_args(Hours):
        raise unknown_name("hours", hours, get_args(Hours))
    clock = Clock(exchange, fill)
    first, last = check_period(start, end)
    articles = read_news(news, tickers=tickers, timezone=timezone, exchange=exchange)
    since = first or articles["published_at"].min().tz_localize(None).normalize()
    bars, clock = read_bars(prices, sorted(articles["ticker"].unique()), clock, timezone, since)
    facts = None if companies is None else read_companies(companies, timezone, exchange)

    articles["session"] = clock.first_session(articles["published_at"])
    filters = _filters(articles, clock, hours, outlets, keep_duplicates)

    tables, days = [], []
    counts = Counter(dict.fromkeys(filters, 0))
    for ticker, own in articles.groupby("ticker"):
        sessions = _sessions(own, bars[ticker], first, last, clock, source_name(news))
        decisions = clock.decision_times(sessions)
        own = own[own["session"].between(sessions[0], sessions[-1])]
        counts.update(own["dropped"].dropna())
        news_by_session = _newest_first(own[own["dropped"].isna()], decisions)

        known, coming = bars_around(bars[ticker], sessions, clock)
        about = [""] * len(sessions) if facts is None else facts_at(facts, ticker, decisions)
        if companies is not None and not any(about):
            console.print(
                f"{source_name(companies)} has no facts about {ticker} from before "
                f"{sessions[-1]:%Y-%m-%d}, so its prompts have none. Check ticker and as_of."
            )
        for move, items, company in zip(known["move"], news_by_session, about, strict=True):
            days.append(TickerDay(ticker, move_bin(move), tuple(items), company))
        columns = {
            "session": sessions,
            "available_at": decisions,
            "next_move": coming["move"].array,
        }
        tables.append(pd.DataFrame({"ticker": ticker} | columns))

    rows = pd.concat(tables, ignore_index=True).sort_values(["session", "ticker"])
    settings = {
        "exchange": exchange,
        "fill": fill,
        "hours": hours,
        "outlets": outlets,
        "keep_duplicates": keep_duplicates,
        "companies": facts is not None,
    }
    return Selection(
        rows.reset_index(drop=True), [days[n] for n in rows.index], settings, dict(counts)
    )


def check_period(
    start: Day | None, end: Day | None
) -> tuple[pd.Timestamp | None, pd.Timestamp | None]:
    first, last = _day("start", start), _day("end", end)
    if first and last and first > last:
        raise InputError(
            f"The start, {first:%Y-%m-%d}, is after the end, {last:%Y-%m-%d}. Swap them."
        )
    return first, last


def _day(name: str, day: Day | None) -> pd.Timestamp | None:
    if day is None:
        return None
    try:
        moment = datetime.fromisoformat(day) if isinstance(day, str) else day
        return pd.Timestamp(pd.Timestamp(moment).date()).as_unit("ns")
    except ValueError:
        raise InputError(f"The {name}, {day!r}, is not a day. Write it like 2024-01-31.") from None


def _filters(
    articles: pd.DataFrame,
    clock: Clock,
    hours: Hours,
    outlets: Sequence[str] | None,
    keep_duplicates: bool,
) -> list[str]:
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
    return list(failed)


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
    noise = re.compile(r"(?![-+.]\d)[\W_]")
    return texts.map(lambda text: noise.sub("", text[:1_000].casefold())).astype("str")


def _sessions(
    articles: pd.DataFrame,
    bars: pd.DataFrame,
    start: pd.Timestamp | None,
    end: pd.Timestamp | None,
    clock: Clock,
    name: str,
) -> pd.DatetimeIndex:
    """The sessions to score for one ticker. Those that its data says nothing about are refused."""
    ticker = articles["ticker"].iloc[0]
    oldest, newest = articles["session"].min(), articles["session"].max()
    if pd.isna(oldest):
        raise InputError(f"{name}: all news of {ticker} lies beyond the calendar. Check its dates.")
    last_priced = clock.shift(bars.index[-1], clock.bar_lag)
    first = start or max(oldest, bars.index[0])
    last = end or min(newest, last_priced)
    sessions = clock.sessions(first, last)
    spans = (
        f"{ticker} has news from {oldest:%Y-%m-%d} to {newest:%Y-%m-%d} in {name}, and prices "
        f"from {bars.index[0]:%Y-%m-%d} to {bars.index[-1]:%Y-%m-%d}"
    )
    if sessions.empty:
        raise InputError(f"There is no session from {first:%Y-%m-%d} to {last:%Y-%m-%d}. {spans}.")
    margin = MAX_SESSIONS_BEYOND_NEWS
    if sessions[0] < clock.shift(oldest, -margin) or sessions[-1] > clock.shift(newest, margin):
        raise InputError(
            f"{spans}. Sessions more than {margin} beyond the news would read as days without "
            "any. Narrow --start and --end, or add the news."
        )
    if sessions[-1] > last_priced or sessions[-1] < bars.index[0]:
        raise InputError(
            f"{spans}, so its last move before {sessions[-1]:%Y-%m-%d} is unknown. "
            "Change --end, or add the prices."
        )
    return sessions


def _newest_first(articles: pd.DataFrame, decisions: pd.DatetimeIndex) -> list[list[Article]]:
    """The articles of each decision. The order does not depend on that of the file."""
    ordered = articles.sort_values(
        ["published_at", "headline", "summary"], ascending=[False, True, True]
    )
    news: list[list[Article]] = [[] for _ in decisions]
    positions = first_decision(decisions, ordered["published_at"])
    for position, headline, summary in zip(
        positions, ordered["headline"].tolist(), ordered["summary"].tolist(), strict=True
    ):
        news[position].append(Article(headline, summary))
    return news
