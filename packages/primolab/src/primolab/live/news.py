"""The latest news for a decision: features that are checked, or articles that are scored."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from primolab.live.refusals import some
from primolab.store.manifest import Manifest
from qtcore.clock import first_decision
from qtcore.data.coverage import refuse_uncovered
from qtcore.data.loading import Tables
from qtcore.data.panel import Panel
from qtcore.errors import InputError
from qtcore.reading import Source, read_news
from qtcore.storage.provenance import Provenance, provenance_of, read_provenance

if TYPE_CHECKING:
    from primogpt import Backend


@dataclass(frozen=True)
class Articles:
    """Raw news, which is chosen and scored as it was for training.

    `scored` has the features of earlier sessions, for an account that keeps them. Only later
    sessions are scored then, and a ticker may be without news for any length of time.
    """

    news: Source
    scorer: "Backend"
    companies: Source | None
    manifest: Manifest
    scored: pd.DataFrame | None = None

    def score(self, tables: Tables, tickers: list[str], first: Any, last: Any) -> pd.DataFrame:
        """The features of `tickers` for the sessions from `first` to `last`."""
        if self.scored is None:
            return self._score(self.news, tables, tickers, first, last)
        clock, zone = self.manifest.study.market.clock, tables.sources.timezone
        news = read_news(self.news, timezone=zone, exchange=clock.exchange)
        earlier = self.scored[self.scored["available_at"] < clock.decision_times([last])[0]]
        first = min(clock.first_session([news["published_at"].min()])[0], last)
        if len(earlier):
            # Its last session is scored again, as news went on arriving after that decision.
            first = max(first, clock.first_session([earlier["available_at"].max()])[0])
            sessions = clock.first_session(news["published_at"])
            news = news[sessions >= sessions[sessions <= first].max()]
        if tables.universe is None:
            always = {"ticker": tickers, "start_date": tables.prices["date"].min()}
            tables = replace(tables, universe=pd.DataFrame(always).assign(end_date=None))
        features = pd.concat([earlier, self._score(news, tables, tickers, first, last)])
        return features.drop_duplicates(["ticker", "available_at"], keep="last", ignore_index=True)

    def _score(
        self, news: Source, tables: Tables, tickers: list[str], first: Any, last: Any
    ) -> pd.DataFrame:
        from primogpt import score

        rules, origins = self.manifest.study.market, self.manifest.features_from
        selection: dict[str, Any] = {"fill": rules.fill, "exchange": rules.exchange}
        selection |= origins[0].selection if origins else {}
        selection |= {"companies": self.companies, "timezone": tables.sources.timezone}
        if tables.universe is not None:
            selection["universe"] = tables.universe
        features = score(
            news,
            tables.prices,
            self.scorer,
            tickers=tickers,
            start=first,
            end=last,
            **selection,
        )
        self.manifest.check_origin(origins_of(features))
        return features


def open_scorer(model: "str | Path | Backend", manifest: Manifest) -> "Backend":
    """The scorer, with the settings that made the training features if it is named by path."""
    from primogpt.inference.scoring import as_scorer

    if manifest.features_from and isinstance(model, str | Path):
        trained = manifest.features_from[0]
        # Whatever its prompt, it is checked later to be the model of the run's features.
        return as_scorer(
            model,
            trained.soft,
            trained.day_tokens,
            trained.feature_schema,
            allow_unknown_prompt=True,
        )
    return as_scorer(model)


def origins_of(features: Any) -> list[Provenance]:
    if isinstance(features, pd.DataFrame):
        record = provenance_of(features)
        return [record] if record else []
    if isinstance(features, Collection) and not isinstance(features, str):
        return [record for source in features for record in origins_of(source)]
    return read_provenance(Path(features).expanduser())


def check_features(features: pd.DataFrame, panel: Panel, window: int) -> list[str]:
    """Refuse features that stop short of the session, and give notes on those that only may."""
    refuse_uncovered(features, replace(panel, first=max(len(panel) - window, 0)))
    sessions = panel.clock.sessions()
    decisions = panel.clock.decision_times(sessions)
    today = first_decision(decisions, panel.schedule["decided_at"].iloc[-1:])[0]
    traded = features[features["ticker"].isin(np.array(panel.tickers)[panel.eligible[-1]])]
    names = np.full(len(traded), "the universe") if panel.dated_universe else traded["ticker"]
    reached = pd.Series(first_decision(decisions, traded["available_at"]), names)
    spans = reached.groupby(level=0).agg(["min", "max", "nunique"])
    behind = spans[spans["max"] < today]
    # Where every earlier session has a row, a missing one does not mean a day without news.
    stale = behind[behind["nunique"] > behind["max"] - behind["min"]]
    if len(stale):
        raise InputError(
            f"The features of {some(list(stale.index))} are stale: they end with the session "
            f"{sessions[stale['max'].max()].date()}, and this one is {sessions[today].date()}. "
            "Score the latest news, or add a row of zeros if there was none."
        )
    if len(behind):
        return [
            f"The features of {some(list(behind.index))} end before this session, which counts as "
            "no news."
        ]
    return []
