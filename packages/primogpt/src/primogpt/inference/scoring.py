"""From news to a feature file: select the days, score them, assemble the table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from primogpt.cache import open_cache
from primogpt.datasets.selection import Selection, select_days
from primogpt.inference.backend import Backend
from primogpt.prompts.answers import Scores
from primogpt.prompts.days import TickerDay
from primogpt.prompts.template import day_text, instruction
from qtcore.errors import InputError
from qtcore.progress import progress_bar
from qtcore.reading import Source
from qtcore.schema import SchemaSource
from qtcore.storage.files import refuse_overwrite, written_whole
from qtcore.storage.provenance import FeatureTable, provenance_of, provenance_path
from qtcore.storage.writing import check_suffix, write_table

# A backend gets this many days at a time, so its memory does not grow with the news.
CHUNK_DAYS = 2_048


def score(
    news: Source,
    prices: Source,
    model: str | Path | Backend,
    *,
    schema: SchemaSource | None = None,
    soft: bool = False,
    day_tokens: int | None = None,
    cache: str | Path | bool = True,
    **selection: Any,
) -> FeatureTable:
    """Score news into a feature table, with one row for each ticker and session.

    Parameters
    ----------
    news, prices
        Files, folders or DataFrames.
    model
        A hub name, the folder of a model, an adapter or a reader, or a scorer.
    schema, soft, day_tokens
        As for `Scorer`.
    cache
        The folder in which scores are kept, True for the default one, or False for none. With a
        cache, an interrupted call goes on where it stopped.
    **selection
        The options of `select_days`.

    Returns
    -------
    DataFrame
        The columns are `ticker`, `available_at` (the time of the decision, in UTC), the features,
        and the number of `articles`. A session without articles gets zeros. The attribute
        `provenance` holds the model's record and the counts of articles.

    Examples
    --------
    >>> features = primogpt.score("news/", "prices/", "adapter/", start="2025-02-03")
    >>> primogpt.write_features(features, "february.parquet")
    """
    scorer = as_scorer(model, soft, day_tokens, schema)
    if scorer.provenance.anonymised:
        selection["anonymise"] = True
    return score_selection(select_days(news, prices, **selection), scorer, cache)


def score_selection(selected: Selection, scorer: Backend, cache: str | Path | bool) -> FeatureTable:
    fitted = [scorer.fit(day) for day in selected.days]
    scores, asked = score_days(fitted, scorer, cache)
    counts = {"prompts_scored": asked, "prompts_cached": len(scores) - asked}
    return feature_table(selected, fitted, scores, scorer, counts)


def as_scorer(
    model: str | Path | Backend,
    soft: bool = False,
    day_tokens: int | None = None,
    schema: SchemaSource | None = None,
    **options: Any,
) -> Backend:
    if isinstance(model, str | Path):
        from primogpt.inference.local import Scorer

        return Scorer(model, schema=schema, soft=soft, day_tokens=day_tokens, **options)
    if soft and not model.provenance.soft:
        raise InputError("This scorer gives no soft scores. Give soft=True to the scorer.")
    if day_tokens not in (None, model.provenance.day_tokens):
        raise InputError("A scorer has its own token budget. Give day_tokens to the scorer.")
    model.schema.require(schema, model.provenance.model)
    return model


def score_days(
    days: Sequence[TickerDay], scorer: Backend, cache: str | Path | bool = True
) -> tuple[dict[TickerDay, Scores], int]:
    """Score days through the cache. This is the middle step of `score`.

    Each batch is stored as it arrives. The days are split into chunks before the cache is
    consulted, so a resumed run computes exactly what the interrupted one would have.

    Parameters
    ----------
    days
        Days from the scorer's `fit`.
    scorer
        The model.
    cache
        The folder in which scores are kept, True for the default one, or False for none.

    Returns
    -------
    tuple
        The scores of each day that has articles, and the number that were not in the cache.
    """
    distinct = list(dict.fromkeys(day for day in days if day.articles))
    fingerprint = scorer.provenance.fingerprint
    scores: dict[TickerDay, Scores] = {}
    asked = 0
    with (
        open_cache(
            cache if fingerprint else False, f"{fingerprint} {instruction(scorer.schema)}"
        ) as store,
        progress_bar() as bar,
    ):
        task = bar.add_task(f"Scoring {len(distinct):,} prompts", total=len(distinct))
        for start in range(0, len(distinct), CHUNK_DAYS):
            chunk = distinct[start : start + CHUNK_DAYS]
            scores |= {day: found for day in chunk if (found := store.get(day_text(day)))}
            missing = [day for day in chunk if day not in scores]
            bar.update(task, completed=len(scores))
            for batch in scorer.batches(missing) if missing else ():
                store.put({day_text(day): values for day, values in batch.items()})
                scores |= batch
                asked += len(batch)
                bar.update(task, completed=len(scores))
    return scores, asked


def feature_table(
    selected: Selection,
    fitted: Sequence[TickerDay],
    scores: dict[TickerDay, Scores],
    scorer: Backend,
    counts: dict[str, int] | None = None,
) -> FeatureTable:
    """Assemble the feature table. This is the last step of `score`.

    Parameters
    ----------
    selected
        The result of `select_days`.
    fitted
        Its days, as the scorer's `fit` returns them.
    scores
        The scores from `score_days`.
    scorer
        The model that gave them.
    counts
        More counts for the summary in the table's record.

    Returns
    -------
    DataFrame
        The table that `score` returns.
    """
    table = FeatureTable(
        selected.rows[["ticker", "available_at"]].join(scorer.table(fitted, scores))
    )
    summary = selected.summary(fitted) | (counts or {})
    table.provenance = scorer.provenance.model_copy(
        update={"selection": selected.settings, "summary": summary}
    )
    return table


def check_features_path(path: Path, force: bool) -> None:
    """Refuse a name that `write_features` would, before any work is done."""
    check_suffix(path)
    refuse_overwrite(path, force)


def write_features(features: pd.DataFrame, path: str | Path, force: bool = False) -> None:
    """Write a feature table, with the record of its model in a `.meta.json` file beside it.

    Parameters
    ----------
    features
        The result of `score` or `score_yearly`, or some of its rows. A table that was joined from
        several has no record, and is refused.
    path
        The file, whose name ends in .csv, .jsonl or .parquet.
    force
        Replace an existing file.
    """
    path = Path(path)
    check_features_path(path, force)
    record = provenance_of(features)
    if record is None:
        raise InputError(
            "This table has no record of its model, which pandas drops when tables are joined. "
            "Write each table from `score` into one folder, or use qtcore.write_table."
        )
    # The record lands first, so that a feature file never stands without one.
    with written_whole(path) as table, written_whole(provenance_path(path)) as beside:
        write_table(features, table)
        beside.write_text(record.model_dump_json(indent=2) + "\n", encoding="utf-8")
