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
    """Score news into the feature table, with one row for each ticker and session.

    Parameters
    ----------
    news, prices
        Files, folders or DataFrames.
    model
        A hub name, the folder of a model, adapter or reader, or a scorer that is already set up.
    schema, soft, day_tokens
        As for `Scorer`.
    cache
        A folder, True for the default one, or False for none.
    **selection
        The options of `select_days`.

    Returns
    -------
    FeatureTable
        A DataFrame whose `provenance` holds the model's record and the counts of articles.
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
    """The scores of the fitted days that have news, and how many the scorer was asked for.

    Each batch is stored as it arrives. Chunks are cut before the cache is consulted, so a resumed
    run computes exactly what the interrupted one would have.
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
    """The rows of a selection with their scores, in the form of the feature file."""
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
    """Write a table from `score`, with its provenance in `<path>.meta.json`."""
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
