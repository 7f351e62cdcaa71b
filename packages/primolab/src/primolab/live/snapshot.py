"""The latest data, laid out as one session's decision may see it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from primolab.live.news import Articles, check_features, open_scorer, origins_of
from primolab.live.prices import absent_tickers, known_tables, price_faults
from primolab.live.refusals import TooEarly, about, some
from primolab.live.seats import Seat
from primolab.live.session import check_session, first_session_seen
from primolab.store.manifest import Manifest
from primolab.study.acceptance import AuditSettings
from primolab.study.inputs import index_tables
from qtcore.arrays import Flags
from qtcore.clock import Day
from qtcore.data.indicators import Indicators
from qtcore.data.loading import Tables, read_feeds, read_tables
from qtcore.data.panel import Panel
from qtcore.data.schedule import fit_clock
from qtcore.errors import InputError, invalid_settings, unknown_name

SESSIONS_KEPT = 4
FILES = {"prices", "features", "universe", "context", "timezone"}
ARTICLES = {"news", "model", "companies", "scored"}


@dataclass(frozen=True)
class Briefing:
    """All of a decision that does not depend on the account. `panel` ends with the session."""

    session: date
    panel: Panel
    seen: dict[str, dict[str, float | None]]
    notes: list[str]
    unsound: dict[int, InputError]  # by column, why a ticker's last price cannot be trusted
    tables: Tables  # what the panel was laid out from
    seats: dict[tuple[Any, ...], dict[str, Seat]] = field(default_factory=dict)

    def refuse_unsound(self, held: Flags) -> None:
        """Refuse bad prices of any ticker that can be bought, or that is `held`."""
        for column, refusal in self.unsound.items():
            if held[column] or self.panel.eligible[-1, column]:
                raise InputError(str(refusal))


class LatestData:
    """Reads the files that are `given`, and the study's own in place of the others."""

    def __init__(
        self,
        manifest: Manifest,
        given: dict[str, Any],
        indicators: Indicators | None,
        accept: Sequence[str],
    ) -> None:
        if strangers := given.keys() - FILES - ARTICLES:
            raise TypeError(f"Desk has no option {min(strangers)!r}.")
        given = {name: source for name, source in given.items() if source is not None}
        study, self.manifest, self._indicators = manifest.study, manifest, indicators
        with about("accept"):
            try:
                self._audit = AuditSettings.model_validate(
                    {"accept": [*study.audit.accept, *accept]}
                )
            except ValidationError as error:
                raise invalid_settings("--accept", error) from None
        files = {name: given[name] for name in FILES & given.keys()}
        self._notes: list[str] = []
        self._articles: Articles | None = None
        with about("prices"):
            manifest.refuse_moved({"prices", "universe", "context"} - given.keys())
            sources = study.data.model_copy(update=files | {"features": None})
            self._tables = read_tables(
                sources, study.market.exchange, study.compare.risk_free, study.compare.index
            )
            self.clock = fit_clock(study.market.clock, self._tables.prices)
        with about("features"):
            self._take_news(given)
        self._index_tables = cache(lambda ticker: index_tables(study, ticker, **files))
        self.brief = lru_cache(SESSIONS_KEPT)(self._brief)

    def without_a_bar(self, session: pd.Timestamp, index: str | None) -> list[str]:
        """The tickers that lack the session's last bar, because they are halted or delisted."""
        with about("prices"):
            tables = self._index_tables(index) if index else self._tables
            return absent_tickers(tables, session, self.clock)

    def _take_news(self, given: dict[str, Any]) -> None:
        manifest, study = self.manifest, self.manifest.study
        features, news = given.get("features"), given.get("news")
        if features is not None and news is not None:
            raise InputError("Give either features or news, not both.")
        if study.data.features is None:
            if features is not None or news is not None:
                self._notes = ["The agents were trained on prices alone, so no news was used."]
            return
        if features is None and news is None and "prices" not in given:
            manifest.refuse_moved(["features"])
            features = study.data.features
        if features is not None:
            sources = self._tables.sources.model_copy(update={"features": features})
            feeds = read_feeds(sources, study.market.exchange, self._tables.tickers)
            self._tables = replace(self._tables, feeds=feeds)
            self._notes = manifest.check_origin(origins_of(features))
        elif news is not None and "model" in given:
            scorer = open_scorer(given["model"], manifest)
            self._articles = Articles(
                news, scorer, given.get("companies"), manifest, given.get("scored")
            )
            self._notes = manifest.check_origin([scorer.provenance])

    def _brief(self, day: Day, skip: frozenset[str], news_bars: int, index: str | None) -> Briefing:
        study, rules = self.manifest.study, self.manifest.study.market
        with about("prices"):
            tables = self._index_tables(index) if index else self._tables
        with about("skip"):
            if strangers := skip.difference(tables.tickers):
                raise unknown_name("ticker", min(strangers), tables.tickers)
        try:
            with about("session"):
                session = check_session(day, rules, self.clock)
        except TooEarly as early:
            with about("prices"):  # waiting is no remedy for prices that are stale already
                known_tables(tables, pd.Timestamp(early.latest), self.clock, skip)
            raise
        with about("prices"):
            tables = known_tables(tables, session, self.clock, skip)
        reads_news = news_bars > 0 and study.data.features is not None
        notes = list(self._notes) if reads_news else []
        if reads_news and not tables.feeds:
            tables = self._scored(tables, session, news_bars, skip, notes)

        with about("prices"):
            panel = rules.lay_out(tables, self._indicators, through=session)
            skipped, listed = np.isin(panel.tickers, list(skip)), panel.listed.copy()
            listed[-1] &= ~skipped
            panel = replace(panel, listed=listed, first=len(panel) - 1)
            today = replace(panel, member=panel.eligible)
            tables.refuse_faulty_bars(
                today, rules.window, self.clock.shift(session, -self.clock.bar_lag)
            )
            faults = price_faults(tables, panel, rules.window, self._audit)
        unsound = {panel.tickers.index(ticker): refusal for ticker, refusal in faults.items()}
        for column in np.flatnonzero(~listed[-1] & ~skipped):
            unsound[int(column)] = InputError(
                f"The prices of {panel.tickers[column]} are stale, so the holding cannot be "
                "traded. Update them, or skip the ticker."
            )
        if reads_news and not self._articles:
            with about("features"):
                notes += [
                    n for feed in tables.feeds for n in check_features(feed, panel, news_bars)
                ]
        expired = np.isnan(panel.context[-1]).all(axis=0)
        if names := [name for name, gone in zip(panel.context_names, expired, strict=True) if gone]:
            notes.append(
                f"The context has no current {some(names)}, so it is treated as unknown. Update it."
            )
        return Briefing(session.date(), panel, _seen(panel), notes, unsound, tables)

    def _scored(
        self,
        tables: Tables,
        session: pd.Timestamp,
        bars: int,
        skip: frozenset[str],
        notes: list[str],
    ) -> Tables:
        if self._articles is None:
            with about("features"):
                raise InputError("The agents need news. Give features, or news and a model.")
        first = first_session_seen(session, bars, self.manifest.study, self.clock)
        tickers = [ticker for ticker in tables.tickers if ticker not in skip]
        with about("news"):
            features = self._articles.score(tables, tickers, first, session)
        if (oldest := self.clock.first_session([features["available_at"].min()])[0]) > first:
            notes.append(
                f"The agents remember news back to {first.date()}, and there is none before "
                f"{oldest.date()}."
            )
        today = features.groupby("ticker")["articles"].last().reindex(tickers)
        if quiet := list(today.index[today == 0]):
            notes.append(f"No article about {some(quiet)} reached this session.")
        return replace(tables, feeds=[features])


def _seen(panel: Panel) -> dict[str, dict[str, float | None]]:
    names = [*panel.indicator_names, *panel.news_names, *panel.context_names]
    columns = np.hstack([panel.indicators[-1], panel.news[-1], panel.context[-1]])
    return {
        ticker: {"last_price": float(f"{price:.10g}")}
        | {
            name: None if np.isnan(value) else float(f"{value:.6g}")
            for name, value in zip(names, values, strict=True)
        }
        for ticker, price, values in zip(panel.tickers, panel.last_price[-1], columns, strict=True)
    }
