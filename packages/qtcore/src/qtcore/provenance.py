"""Where a feature file's scores came from, kept in a JSON file beside it."""

from datetime import date
from pathlib import Path

from pydantic import BaseModel, ValidationError

from qtcore.errors import invalid_settings

SUFFIX = ".meta.json"


class Provenance(BaseModel):
    """The model behind a feature file, and the last dates that it can know about."""

    format_version: int = 1
    model: str
    prompt_version: str
    trained_from: date | None = None
    trained_through: date | None = None
    knowledge_cutoff: date | None = None


def provenance_path(features: Path) -> Path:
    return features.with_name(features.name + SUFFIX)


def read_provenance(features: Path) -> list[Provenance]:
    """The records beside a feature file, or in a folder of them. Users' own files have none."""
    paths = features.glob(f"*{SUFFIX}") if features.is_dir() else [provenance_path(features)]
    records = []
    for path in sorted(filter(Path.exists, paths)):
        try:
            records.append(Provenance.model_validate_json(path.read_bytes()))
        except ValidationError as error:
            raise invalid_settings(path, error) from None
    return records
