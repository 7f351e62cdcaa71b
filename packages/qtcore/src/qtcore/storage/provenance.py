"""Where a feature file's scores came from, kept in a JSON file beside it."""

from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel, ValidationError

from qtcore.errors import invalid_settings
from qtcore.schema import PAPER_SCHEMA, Schema

SUFFIX = ".meta.json"
# The teacher whose labels are price moves.
MARKET = "market"


class Provenance(BaseModel):
    """The model behind a feature file, and the last dates that it can know about."""

    format_version: int = 2
    model: str
    prompt_version: str
    feature_schema: Schema = PAPER_SCHEMA
    trained_from: date | None = None
    trained_through: date | None = None
    knowledge_cutoff: date | None = None
    base_model: str | None = None
    # The tickers that the model was fine-tuned on, and how many of its examples had no date.
    tickers: list[str] = []
    undated_examples: int = 0
    teachers: list[str] = []
    # Whether its prompts state the last move, and whether it was trained on hidden companies.
    shows_move: bool = True
    anonymised: bool = False
    # If each year has its own reader, the last day of each one's labels. `model` is the latest.
    yearly_readers: dict[int, date] = {}
    validation: dict[str, Any] | None = None
    # A hash of the model's files, which is the same on every device.
    weights: str | None = None
    # The same model's `weights` in a record of format 1, which hashed its files in another way.
    version_1_weights: str | None = None
    # Differs between any two scorers that can answer the same prompt differently.
    fingerprint: str | None = None
    soft: bool = False
    day_tokens: int | None = None
    # The clock and the filters that chose each session's articles, and the counts that resulted.
    selection: dict[str, Any] = {}
    summary: dict[str, int] = {}

    def has_model_of(self, other: "Provenance") -> bool:
        """Weights tell a model that has moved from one that was retrained in place."""
        if not (self.weights and other.weights):
            return self.model == other.model
        earlier = other.weights == self.version_1_weights or self.weights == other.version_1_weights
        return self.weights == other.weights or earlier


class FeatureTable(pd.DataFrame):
    """Scores with the record of their model. A slice keeps the record, and a join has none."""

    _metadata = ["provenance"]  # noqa: RUF012
    provenance: Provenance | None = None

    @property
    def _constructor(self) -> "type[FeatureTable]":
        return FeatureTable


def provenance_of(features: pd.DataFrame) -> Provenance | None:
    """The record that a table from `primogpt.score` carries."""
    return features.provenance if isinstance(features, FeatureTable) else None


def provenance_path(features: Path) -> Path:
    return features.with_name(features.name + SUFFIX)


def read_provenance(features: Path | list[Path]) -> list[Provenance]:
    """The records beside a feature file, or in a folder of them. Users' own files have none."""
    if isinstance(features, list):
        return [record for path in features for record in read_provenance(path)]
    paths = features.glob(f"*{SUFFIX}") if features.is_dir() else [provenance_path(features)]
    records = []
    for path in sorted(filter(Path.exists, paths)):
        try:
            records.append(Provenance.model_validate_json(path.read_bytes()))
        except ValidationError as error:
            raise invalid_settings(path, error) from None
    return records
