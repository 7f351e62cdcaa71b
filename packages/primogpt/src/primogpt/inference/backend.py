"""What `score` needs from anything that scores ticker-days."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from primogpt.datasets.anonymity import anonymise
from primogpt.prompts.answers import Scores
from primogpt.prompts.days import WITHHELD, TickerDay
from qtcore.schema import Schema
from qtcore.storage.provenance import Provenance


class Backend(ABC):
    """A local model, a model server, or a pool of either.

    Scores are cached under `provenance.fingerprint`, and not at all if it is None.
    """

    provenance: Provenance

    @property
    def schema(self) -> Schema:
        return self.provenance.feature_schema

    def shown(self, day: TickerDay) -> TickerDay:
        """The day without what the model's training left out: the last move, or the company."""
        if not day.articles:
            return day
        day = day if self.provenance.shows_move else replace(day, move=WITHHELD)
        return anonymise(day) if self.provenance.anonymised else day

    @abstractmethod
    def fit(self, day: TickerDay) -> TickerDay:
        """The day as the model will see it, cut to the token budget."""

    @abstractmethod
    def batches(self, days: Sequence[TickerDay]) -> Iterator[dict[TickerDay, Scores]]:
        """Score distinct, fitted days in any order, yielding results as soon as they exist."""

    def score(self, days: Sequence[TickerDay]) -> pd.DataFrame:
        """One row for each day: the features and `articles`. Nothing is cached."""
        fitted = [self.fit(day) for day in days]
        scores: dict[TickerDay, Scores] = {}
        for batch in self.batches(list(dict.fromkeys(day for day in fitted if day.articles))):
            scores |= batch
        return self.table(fitted, scores)

    def table(self, days: Sequence[TickerDay], scores: dict[TickerDay, Scores]) -> pd.DataFrame:
        """The rows of fitted days. Those without articles get zeros."""
        names = self.schema.names
        no_news = (0,) * len(names)
        rows = [scores[day] if day.articles else no_news for day in days]
        table = pd.DataFrame(rows, columns=names).astype(float if self.provenance.soft else int)
        return table.assign(articles=[len(day.articles) for day in days])
