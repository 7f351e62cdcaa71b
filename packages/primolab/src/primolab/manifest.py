"""run.json: what a run was made from, and which agents it holds."""

import json
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from primolab.jobs import AgentKey
from primolab.study import Study, parse_study
from qtcore.errors import InputError, invalid_settings
from qtcore.files import sha256
from qtcore.provenance import Provenance, read_provenance
from qtcore.reading import source_files

FORMAT_VERSION = 1
FILE_NAME, AGENTS = "run.json", "agents"
TABLES = ("metrics", "equity", "trades", "comparisons", "transfer")
CONTENTS = (FILE_NAME, AGENTS, "report.html", *(f"{name}.csv" for name in TABLES))
LIBRARIES = (
    "primo-trading",
    "numpy",
    "pandas",
    "numba",
    "ta-lib",
    "exchange-calendars",
    "gymnasium",
    "stable-baselines3",
    "torch",
)


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    study: dict[str, Any]  # with every default filled in
    inputs: dict[str, str]  # the SHA-256 of each file
    features_from: list[Provenance]
    versions: dict[str, str]
    agents: list[dict[str, Any]]
    fold_ends: list[datetime]  # the last decision that each fold trained or was validated on
    handovers: list[datetime] = []  # the last decision before each later fold took over
    intraday: bool = False
    # Agents that trained up to the last bar. They serve decisions, and are never back-tested.
    refit: list[dict[str, Any]] = []
    refit_end: datetime | None = None

    @classmethod
    def describe(cls, study: Study, agents: list[AgentKey], fold_ends: list[datetime]) -> Self:
        sources = filter(None, [study.data.prices, study.data.features])
        return cls(
            study=study.model_dump(mode="json"),
            inputs={str(path): sha256(path) for given in sources for path in source_files(given)},
            features_from=read_provenance(study.data.features) if study.data.features else [],
            versions={name: version(name) for name in LIBRARIES},
            agents=[key._asdict() for key in agents],
            fold_ends=fold_ends,
        )

    @classmethod
    def read(cls, run: Path) -> Self:
        path = run / FILE_NAME
        if not path.is_file():
            raise InputError(f"{run} has no {FILE_NAME}. Name a folder that `primo run` wrote.")
        try:
            manifest = cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise invalid_settings(path, error) from None
        if manifest.format_version > FORMAT_VERSION:
            raise InputError(f"{path} was written by a later Primo. Upgrade to open it.")
        return manifest

    def write(self, run: Path) -> None:
        (run / FILE_NAME).write_text(json.dumps(self.model_dump(mode="json"), indent=2))

    def resolved_study(self) -> Study:
        return parse_study(self.study)

    @property
    def waits(self) -> list[datetime]:
        """The moment after which each fold trades. A gap before the test period is kept."""
        return [*self.fold_ends[:1], *(self.handovers or self.fold_ends[1:])]

    @property
    def keys(self) -> list[AgentKey]:
        return [AgentKey(**agent) for agent in self.agents]
