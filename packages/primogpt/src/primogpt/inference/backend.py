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
    """The interface of every scorer: a local model, a model server, or a pool of either.

    A subclass sets `provenance`, and implements `fit` and `batches`.

    Attributes
    ----------
    provenance
        The record of the model, which feature files carry. Scores are cached under its
        `fingerprint`, and not at all if that is None.
    schema
        The features that are scored.
    """

    provenance: Provenance

    @property
    def schema(self) -> Schema:
        return self.provenance.feature_schema

    def shown(self, day: TickerDay) -> TickerDay:
        """Remove from a day what the model was not shown in training.

        Parameters
        ----------
        day
            The day.

        Returns
        -------
        TickerDay
            The day without its last move or its company's identity, if training left those out.
        """
        if not day.articles:
            return day
        day = day if self.provenance.shows_move else replace(day, move=WITHHELD)
        return anonymise(day) if self.provenance.anonymised else day

    @abstractmethod
    def fit(self, day: TickerDay) -> TickerDay:
        """Make a day fit into the model's prompt. Nothing is trained.

        Parameters
        ----------
        day
            The day, with all its articles.

        Returns
        -------
        TickerDay
            The day as the model will see it, cut to the limit on tokens.
        """

    @abstractmethod
    def batches(self, days: Sequence[TickerDay]) -> Iterator[dict[TickerDay, Scores]]:
        """Score days in any order, and hand out the scores as soon as they exist.

        Parameters
        ----------
        days
            Distinct days from `fit`, each of which has articles.

        Yields
        ------
        dict
            The scores of some of the days, in the order of the schema.
        """

    def score(self, days: Sequence[TickerDay]) -> pd.DataFrame:
        """Score days without the cache.

        Parameters
        ----------
        days
            The days, with all their articles.

        Returns
        -------
        DataFrame
            One row for each day, with the features and the number of `articles` that were read. A
            day without articles gets zeros.
        """
        fitted = [self.fit(day) for day in days]
        scores: dict[TickerDay, Scores] = {}
        for batch in self.batches(list(dict.fromkeys(day for day in fitted if day.articles))):
            scores |= batch
        return self.table(fitted, scores)

    def table(self, days: Sequence[TickerDay], scores: dict[TickerDay, Scores]) -> pd.DataFrame:
        """Arrange scores as a table.

        Parameters
        ----------
        days
            Days from `fit`.
        scores
            The scores of those that have articles.

        Returns
        -------
        DataFrame
            The table that `score` returns.
        """
        names = self.schema.names
        no_news = (0,) * len(names)
        rows = [scores[day] if day.articles else no_news for day in days]
        table = pd.DataFrame(rows, columns=names).astype(float if self.provenance.soft else int)
        return table.assign(articles=[len(day.articles) for day in days])
