"""Scores that an agent can train on: each year's come from a reader that ended before it."""

from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from primogpt.datasets.alpaca import Example, ExampleSource, read_examples, schema_of
from primogpt.datasets.selection import select_days
from primogpt.inference.scoring import as_scorer, score_selection
from primogpt.models.cards import ModelCard
from primogpt.prompts.days import ANONYMOUS
from primogpt.training.finetuning import finetune, fingerprint
from primogpt.training.recipe import RecipeSource
from qtcore.errors import InputError
from qtcore.progress import console
from qtcore.reading import Source
from qtcore.schema import SchemaSource
from qtcore.storage.provenance import FeatureTable, Provenance


def score_yearly(
    news: Source,
    prices: Source,
    model: str | Path,
    labels: ExampleSource,
    readers: str | Path,
    *,
    recipe: RecipeSource | None = None,
    schema: SchemaSource | None = None,
    soft: bool = False,
    cache: str | Path | bool = True,
    force: bool = False,
    **selection: Any,
) -> FeatureTable:
    """Score each calendar year with a model that was fine-tuned on earlier years' labels alone.

    Parameters
    ----------
    news, prices, soft, cache, **selection
        As for `score`.
    model, recipe, schema
        As for `finetune`.
    labels
        Instruction data with dates.
    readers
        The folder for each year's reader. One that is already trained is used again.
    force
        Replace readers that were trained on other labels or settings.

    Returns
    -------
    FeatureTable
        The features, from the year after the first label on. The record is the latest reader's.
    """
    examples = read_examples(labels)
    schema = schema_of(examples, schema)
    if undated := sum(not example.date for example in examples):
        raise InputError(f"{undated:,} of the labels have no date. Add it, or leave them out.")
    if any(example.day and example.day.ticker == ANONYMOUS for example in examples):
        selection["anonymise"] = True
    selected = select_days(news, prices, **selection)
    trainer = _YearlyTrainer(model, recipe, selection.get("anonymise", False), force)
    years = selected.rows["session"].dt.year
    last_label = max(map(_known_on, examples)).year

    tables, records = [], {}
    for year in map(int, years.unique()):
        # The years after the labels share one reader.
        first_unseen = min(year, last_label + 1)
        if earlier := examples_before(examples, first_unseen):
            folder = trainer.reader(earlier, Path(readers) / str(first_unseen))
            part = selected.only((years == year).to_numpy())
            tables.append(score_selection(part, as_scorer(folder, soft), cache))
            records[year] = tables[-1].provenance
    if not tables:
        raise InputError(
            f"The labels start in {min(map(_known_on, examples)).year}, and no later year has "
            "sessions to score. Label earlier years, or move --end."
        )
    table = FeatureTable(pd.concat(tables, ignore_index=True))
    table.provenance = _joint_record(records, selected.counts)
    return table


def examples_before(examples: list[Example], year: int) -> list[Example]:
    """The examples whose labels were known before `year`, as if the labelling had ended then."""
    eve = date(year - 1, 12, 31)
    return [
        example.model_copy(
            update={"labels_end": example.labels_end and min(example.labels_end, eve)}
        )
        for example in examples
        if _known_on(example) <= eve
    ]


def _known_on(example: Example) -> date:
    return example.known_on or example.date or date.max


class _YearlyTrainer:
    def __init__(
        self, model: str | Path, recipe: RecipeSource | None, anonymise: bool, force: bool
    ) -> None:
        from primogpt.models.source import ModelSource

        self._source = ModelSource(model)
        self._recipe, self._anonymise, self._force = recipe, anonymise, force
        is_file = isinstance(recipe, str | Path) and Path(recipe).is_file()
        settings = Path(str(recipe)).read_bytes() if is_file else repr(recipe)
        self._method = fingerprint(self._source.fingerprint, settings, anonymise)

    def reader(self, examples: list[Example], folder: Path) -> Path:
        """The folder, once it holds a reader that was trained on just these examples."""
        seen = self._source.card.trained_through
        if seen and seen.year >= int(folder.name):
            raise InputError(
                f"{self._source.name} was already fine-tuned through {seen}, so it has seen "
                f"{folder.name}. Give the model that it was made from."
            )
        work = fingerprint(self._method, [example.model_dump() for example in examples])
        card = ModelCard.read(folder)
        if not (card and card.training and card.training.get("work") == work):
            console.print(f"Training the reader for {folder.name}.")
            card = finetune(
                examples,
                self._source.name,
                folder,
                self._recipe,
                self._force,
                anonymise=self._anonymise,
            )
            card.training = (card.training or {}) | {"work": work}
            card.write(folder)
        return folder


def _joint_record(records: dict[int, Any], shared: dict[str, int]) -> Provenance:
    """The latest reader's record, without its dates, since no score comes from within them."""
    counts = pd.DataFrame([record.summary for record in records.values()]).sum()
    changes = {
        "trained_from": None,
        "trained_through": None,
        "yearly_readers": {year: record.trained_through for year, record in records.items()},
        "summary": {name: int(count) for name, count in counts.items()} | shared,
    }
    return records[max(records)].model_copy(update=changes)
