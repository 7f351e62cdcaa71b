"""From news and prices to the ticker-days that each decision may see."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress, pairwise
from typing import Any, get_args

import numpy as np
import pandas as pd
import pyarrow as pa

from primogpt.datasets import anonymity
from primogpt.datasets.companies import facts_at, read_companies
from primogpt.datasets.filters import Hours, mark_dropped
from primogpt.datasets.moves import read_moves
from primogpt.datasets.periods import RequestedPeriod, check_period
from primogpt.prompts.days import Article, TickerDay, move_bin
from qtcore import read_universe
from qtcore.arrays import Flags
from qtcore.clock import Clock, Day, Fill
from qtcore.errors import InputError, unknown_name
from qtcore.progress import console
from qtcore.reading import Source, read_news
from qtcore.reading.sources import source_name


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

    def only(self, kept: Flags) -> "Selection":
        """Some of the days. The counts stay those of the whole."""
        rows = self.rows[kept].reset_index(drop=True)
        return replace(self, rows=rows, days=list(compress(self.days, kept)))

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
                if cut.articles is not day.articles
                for whole, kept in zip(day.articles, cut.articles, strict=False)
            ),
            "articles_cut": sum(len(day.articles) for day in self.days) - used,
        }


def select_days(
    news: Source,
    prices: Source,
    *,
    tickers: Sequence[str] | None = None,
    universe: Source | None = None,
    start: Day | None = None,
    end: Day | None = None,
    fill: Fill = "next-open",
    exchange: str = "XNYS",
    timezone: str | None = None,
    hours: Hours = "outside",
    outlets: Sequence[str] | None = None,
    keep_duplicates: bool = False,
    companies: Source | None = None,
    anonymise: bool = False,
) -> Selection:
    """Collect, for each ticker and session, the news since the decision before.

    Parameters
    ----------
    news, prices
        Files, folders or DataFrames. The prices must be daily bars.
    tickers
        The default is every ticker in the news.
    universe
        The dated members. Only their sessions are taken, and a member may lack news or prices.
    start, end
        The first and the last session. By default each ticker is taken for as long as it has both
        news and prices.
    fill
        "next-open" decides five minutes before the open, and "close" decides at the close.
    exchange
        The name of the exchange's calendar.
    timezone
        The time zone of times that have none.
    hours
        "outside" drops the articles that were published while the exchange was open, as the paper
        does. "all" keeps them, as a market that trades round the clock always does.
    outlets
        Keep only the sources whose names start with one of these. "paper" stands for the paper's
        list.
    keep_duplicates
        Keep a headline that the same ticker and session already has.
    companies
        A table of `ticker`, `as_of` and any facts about the company.
    anonymise
        Replace the ticker and the company's names, and leave out its facts.

    Returns
    -------
    Selection
        Its `days` are the `TickerDay`s, before any limit on tokens. Its `rows` has the `ticker`,
        `session` and `available_at` of each, and the `next_move`, which lies after the decision and
        is only for a teacher.
    """
    if hours not in get_args(Hours):
        raise unknown_name("hours", hours, get_args(Hours))
    clock = Clock(exchange, fill)
    first, last = check_period(start, end)
    spells = None if universe is None else _spells(universe, tickers)
    wanted = tickers if spells is None else None
    articles = read_news(news, tickers=wanted, timezone=timezone, exchange=exchange)
    since = first or articles["published_at"].min().tz_localize(None).normalize()
    names = sorted(set((articles if spells is None else spells)["ticker"]))
    moves = read_moves(prices, names, clock, timezone, (since, last), all_needed=spells is None)
    clock = moves.clock
    if clock.round_the_clock:  # such a market has no hours outside trading
        hours = "all"
    facts = None if companies is None else read_companies(companies, timezone, exchange)

    articles["session"] = clock.first_session(articles["published_at"])
    mark_dropped(articles, clock, hours, outlets, keep_duplicates)
    period = RequestedPeriod(first, last, clock, source_name(news))
    if spells is None:
        chosen = {
            name: period.sessions(name, sessions, moves.spans[name])
            for name, sessions in articles.groupby("ticker")["session"]
        }
    else:
        chosen = period.members_sessions(spells, articles["session"], moves.spans)

    rows = _rows(chosen, clock)
    last_moves, rows["next_move"] = moves.around(rows)
    keys = ["session", "ticker"]
    places = pd.MultiIndex.from_frame(rows[keys])
    inside = articles.assign(row=places.get_indexer(pd.MultiIndex.from_frame(articles[keys])))
    counts = inside.loc[inside["row"] >= 0, "dropped"].value_counts(sort=False).to_dict()
    stories = _newest_first(inside[(inside["row"] >= 0) & inside["dropped"].isna()], len(rows))
    quiet = cache(TickerDay)  # most days of a large universe have no news, and so are alike
    days = [
        (TickerDay if items else quiet)(ticker, move_bin(move), items, company)
        for ticker, move, items, company in zip(
            rows["ticker"].tolist(), last_moves.tolist(), stories, _about(rows, facts), strict=True
        )
    ]
    if spells is not None:
        counts |= _coverage(chosen, days)
    if companies is not None:
        _name_tickers_without_facts(days, source_name(companies))

    if anonymise:
        days = _anonymised(days, rows["session"], articles)
    settings = {
        "exchange": exchange,
        "fill": fill,
        "hours": hours,
        "outlets": outlets,
        "keep_duplicates": keep_duplicates,
        "companies": facts is not None,
        "anonymise": anonymise,
    }
    return Selection(rows, days, settings, counts)


def _spells(universe: Source, tickers: Sequence[str] | None) -> pd.DataFrame:
    spells = read_universe(universe)
    if tickers is None:
        return spells
    wanted = {name.strip().upper() for name in ([tickers] if isinstance(tickers, str) else tickers)}
    if strangers := sorted(wanted.difference(spells["ticker"])):
        raise InputError(
            f"{strangers[0]} is never a member in {source_name(universe)}. Leave it out."
        )
    return spells[spells["ticker"].isin(wanted)]


def _rows(sessions: dict[str, pd.DatetimeIndex], clock: Clock) -> pd.DataFrame:
    tickers = pd.Index(list(sessions)).repeat([len(own) for own in sessions.values()])
    rows = pd.DataFrame({"ticker": tickers, "session": np.concatenate(list(sessions.values()))})
    rows = rows.sort_values(["session", "ticker"], ignore_index=True)
    return rows.assign(available_at=clock.decision_times(rows["session"]))


def _about(rows: pd.DataFrame, facts: pd.DataFrame | None) -> list[str]:
    about = np.full(len(rows), "", object)
    if facts is not None:
        for ticker, times in rows.groupby("ticker")["available_at"]:
            about[times.index] = facts_at(facts, ticker, pd.DatetimeIndex(times))
    return about.tolist()


def _anonymised(
    days: list[TickerDay], sessions: pd.Series, articles: pd.DataFrame
) -> list[TickerDay]:
    """Names are learned from all earlier articles, whatever the period and the filters."""
    known = articles[["session", "ticker", "headline"]].dropna().sort_values("session")
    columns = known["session"].astype("int64"), known["ticker"], known["headline"]
    names = anonymity.learn_names(zip(*(column.tolist() for column in columns), strict=True))
    quiet = cache(anonymity.anonymise)
    return [
        anonymity.anonymise(day, names[session, day.ticker]) if day.articles else quiet(day)
        for session, day in zip(sessions.astype("int64").tolist(), days, strict=True)
    ]


def _coverage(sessions: dict[str, pd.DatetimeIndex], days: list[TickerDay]) -> dict[str, int]:
    priced = sum(len(own) > 0 for own in sessions.values())
    return {
        "members": len(sessions),
        "members_without_prices": len(sessions) - priced,
        "members_without_news": priced - len({day.ticker for day in days if day.articles}),
    }


def _name_tickers_without_facts(days: list[TickerDay], companies: str) -> None:
    known = {day.ticker for day in days if day.company}
    if unknown := sorted({day.ticker for day in days} - known):
        shown = ", ".join(unknown[:20]) + f" and {len(unknown) - 20} more" * (len(unknown) > 20)
        console.print(
            f"{companies} has no facts about {shown} from before the last decision, so those "
            "prompts have none. Check ticker and as_of."
        )


def _newest_first(articles: pd.DataFrame, rows: int) -> list[tuple[Article, ...]]:
    """The articles of each `row`. The order does not depend on that of the file."""
    keys = ["row", "published_at", "headline", "summary"]
    table = pa.Table.from_pandas(articles[keys], preserve_index=False)
    # Arrow compares the texts only where the times are equal, and pandas ranks them all.
    order = [(key, "descending" if key == "published_at" else "ascending") for key in keys]
    table = table.sort_by(order)
    items = tuple(map(Article, *(table[name].to_numpy() for name in ("headline", "summary"))))
    bounds = table["row"].to_numpy().searchsorted(np.arange(rows + 1))
    return [items[start:end] for start, end in pairwise(bounds.tolist())]
