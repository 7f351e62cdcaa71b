"""How well scores agree with labels."""

from collections.abc import Collection
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Unpack, cast

import numpy as np
import pandas as pd

from primogpt.datasets.alpaca import (
    Example,
    ExampleSource,
    anonymised,
    is_plain_table,
    read_examples,
    schema_of,
)
from primogpt.grading.scope import Scope, clock_of, features_in, period_of
from primogpt.grading.sentiments import grade_sentiments, read_sentiments
from primogpt.inference.backend import Backend
from primogpt.inference.scoring import as_scorer, score_days
from qtcore.arrays import Flags
from qtcore.data.universe import membership
from qtcore.errors import InputError, unknown_name
from qtcore.reading import Source, read_universe
from qtcore.reading.sources import source_name
from qtcore.schema import SchemaSource


def agreement(scores: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    """For each feature and their `mean`: `accuracy`, `majority`, `correlation` and `days`.

    Soft scores are rounded for the accuracy. `majority` is the accuracy of always giving these
    labels' commonest value. A constant has no correlation, and adds zero to the mean.
    """
    names = [name for name in labels if name in scores]
    table = pd.DataFrame(
        {
            "accuracy": (scores[names].round() == labels[names]).mean(),
            "majority": labels[names].agg(lambda column: column.value_counts(normalize=True).max()),
            "correlation": {name: _correlation(scores[name], labels[name]) for name in names},
        }
    )
    table.loc["mean"] = table.fillna(0).mean()
    return table.assign(days=len(labels)).rename_axis("feature")


def grade_model(
    model: str | Path | Backend,
    labels: ExampleSource,
    *,
    schema: SchemaSource | None = None,
    soft: bool = False,
    day_tokens: int | None = None,
    cache: str | Path | bool = True,
    allow_unknown_prompt: bool = False,
    **scope: Unpack[Scope],
) -> pd.DataFrame:
    """Score the articles of labelled examples, and measure the agreement with their labels.

    Parameters
    ----------
    model
        A hub name, the folder of a model, an adapter or a reader, or a scorer.
    labels
        Instruction data as files or records, or a plain table of texts and sentiments.
    schema, soft, day_tokens, allow_unknown_prompt
        As for `Scorer`.
    cache
        The folder in which scores are kept, True for the default one, or False for none.
    **scope
        `tickers`, `universe`, `start` and `end` choose among the examples.

    Returns
    -------
    DataFrame
        The table of `grade_labels`. For a plain table, it has the accuracy and the macro F1 of each
        feature that can be negative.
    """
    scorer_of = partial(
        as_scorer, model, soft, day_tokens, allow_unknown_prompt=allow_unknown_prompt
    )
    if is_plain_table(labels):
        if any(scope.get(name) is not None for name in ("tickers", "universe", "start", "end")):
            raise InputError("A plain table is graded whole. Leave out the tickers and dates.")
        sentiments = read_sentiments(cast(Source, labels))
        return grade_sentiments(scorer_of(schema), sentiments, cache)
    examples = _labelled(labels, scope)
    schema = schema_of(examples, schema)
    scorer = scorer_of()
    # A classifier of sentiment alone can be held to the paper's seven. Others must have the schema.
    if not scorer.schema.features.items() <= schema.features.items():
        scorer = scorer_of(schema)
    if scorer.provenance.anonymised:
        examples = anonymised(examples)
    days = [scorer.fit(example.day) for example in examples if example.day]
    scores, _ = score_days(days, scorer, cache)
    truth = pd.DataFrame([example.scores for example in examples], columns=schema.names)
    return agreement(scorer.table(days, scores), truth)


def grade_labels(
    features: Source,
    labels: ExampleSource,
    *,
    schema: SchemaSource | None = None,
    **scope: Unpack[Scope],
) -> pd.DataFrame:
    """Measure how well a feature file agrees with the labels of the same tickers and sessions.

    Parameters
    ----------
    features
        A file, a folder or a DataFrame.
    labels
        Instruction data, as files or records.
    schema
        The schema that the labels must have. The default is the one in their instruction.
    **scope
        `tickers`, `universe`, `start`, `end`, `fill`, `exchange` and `timezone`, as for
        `select_days`.

    Returns
    -------
    DataFrame
        One row for each feature, and one for their `mean`. It has the `accuracy`, the accuracy of
        always giving the `majority` label, the `correlation`, and the number of `days`.
    """
    if is_plain_table(labels):
        raise InputError("A table of texts has no sessions to match with features. Give --model.")
    scores = _by_session(features, scope)
    examples = _labelled(labels, {})
    schema = schema_of(examples, schema)
    if not set(schema.names) & set(scores):
        raise InputError(f"{source_name(features)} has none of the labels' scores: {schema}.")
    rows = [(item.ticker, pd.Timestamp(item.date), *(item.scores or ())) for item in examples]
    truth = pd.DataFrame(rows, columns=["ticker", "session", *schema.names]).set_index(
        ["ticker", "session"]
    )
    truth = truth[truth.index.isin(scores.index)]
    if truth.empty:
        raise InputError(
            f"{source_name(features)} and the labels have no ticker and session in common. "
            "To score the labels' own articles, give --model instead."
        )
    return agreement(scores.reindex(truth.index).reset_index(), truth.reset_index(drop=True))


def _by_session(features: Source, scope: Scope) -> pd.DataFrame:
    """The features that reach each decision, indexed by ticker and session."""
    clock = clock_of(scope)
    sessions = clock.sessions(*period_of(scope))
    table = features_in(features, scope)
    table["session"] = clock.first_session(table.pop("available_at"))
    table = table[table["session"].isin(sessions)]
    table = table[_in_universe(table["ticker"], table["session"], scope)]
    if table.empty:
        raise InputError(
            f"{source_name(features)} has no row in that period. Widen --start and --end."
        )
    return table.drop(columns="articles", errors="ignore").groupby(["ticker", "session"]).mean()


def _labelled(labels: ExampleSource, scope: Scope) -> list[Example]:
    examples = [example for example in read_examples(labels) if example.day]
    first, last = period_of(scope)
    if examples and (tickers := scope.get("tickers")) is not None:
        wanted = {ticker.upper() for ticker in tickers}
        known = {str(example.ticker) for example in examples}
        if absent := wanted - known:
            raise unknown_name("ticker of the labels", min(absent), known)
        examples = [example for example in examples if example.ticker in wanted]
    if first:
        examples = [example for example in examples if pd.Timestamp(example.date) >= first]
    if last:
        examples = [example for example in examples if pd.Timestamp(example.date) <= last]
    members = _in_universe(
        [each.ticker for each in examples], [each.date for each in examples], scope
    )
    examples = list(compress(examples, members))
    if not examples:
        raise InputError(
            "The labels hold no day of news with its scores, for these tickers and dates. "
            "Give data from `primo label`, or PrimoGPT's own."
        )
    return examples


def _in_universe(tickers: Collection[object], days: Collection[object], scope: Scope) -> Flags:
    """Whether each ticker was a member on its day."""
    columns, names = pd.factorize(pd.Index(tickers))
    if (universe := scope.get("universe")) is None:
        return np.ones(len(columns), bool)
    rows, sessions = pd.factorize(pd.DatetimeIndex(days), sort=True)
    return membership(read_universe(universe), sessions, names)[rows, columns]


def _correlation(first: pd.Series, second: pd.Series) -> float:
    both = first.notna() & second.notna()
    constant = min(first[both].nunique(), second[both].nunique()) < 2
    return np.nan if constant else first.corr(second)
