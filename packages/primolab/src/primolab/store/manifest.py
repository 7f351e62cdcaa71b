"""run.json: what a run was made from, and which agents it holds."""

import json
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, PlainSerializer, ValidationError, field_validator

from primolab.store.models import ModelKey
from primolab.study.definition import Study
from primolab.study.inputs import Inputs
from primolab.study.lineup import Contestant, Role
from primolab.study.migrations import migrate
from qtcore.arrays import Integers
from qtcore.data.panel import Panel
from qtcore.errors import InputError, invalid_settings
from qtcore.reading import source_files
from qtcore.storage.files import sha256
from qtcore.storage.provenance import Provenance, read_provenance

FORMAT_VERSION = 2
FILES = frozenset({"prices", "features", "universe", "context"})
FILE_NAME, AGENTS, REPORT, SUMMARY = "run.json", "agents", "report.html", "transfer.csv"
VERDICT = "verdict.json"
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

Key = Annotated[ModelKey, PlainSerializer(ModelKey._asdict, dict[str, Any])]


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    study: Study  # with every default filled in
    tickers: list[str]
    inputs: dict[str, str]  # the SHA-256 of each file
    features_from: list[Provenance]  # the models behind the features that the agents learned from
    versions: dict[str, str]
    intraday: bool
    bars_per_year: float
    ablations: list[str] = []  # the ways in which the agent is varied
    agents: list[Key] = []  # every trained model
    fold_ends: list[date] = []  # the last session that each fold trained or was validated on
    handovers: list[datetime] = []  # the last decision before each later fold took over
    # Agents that trained up to the last bar. They trade only the sessions after it.
    refit: list[Key] = []
    refit_end: date | None = None

    @field_validator("format_version")
    @classmethod
    def _readable(cls, number: int) -> int:
        if number > FORMAT_VERSION:
            raise ValueError("a later Primo wrote this run; upgrade to open it")
        return number

    @classmethod
    def describe(cls, inputs: Inputs, **of_the_agents: Any) -> Self:
        data = inputs.study.data
        files = source_files(inputs.study.files)
        of_the_inputs = {
            "study": inputs.study,
            "tickers": inputs.panel.tickers,
            "ablations": inputs.study.ablations if inputs.study.agent else [],
            "inputs": {str(path): sha256(path) for path in files},
            "features_from": read_provenance(data.features) if data.features else [],
            "versions": {name: version(name) for name in LIBRARIES},
            "intraday": "timestamp" in inputs.prices,
            "bars_per_year": inputs.panel.periods_per_year,
        }
        return cls.model_validate(of_the_inputs | of_the_agents)

    @classmethod
    def read(cls, run: Path) -> Self:
        path = run / FILE_NAME
        if not path.is_file():
            raise InputError(f"{run} has no {FILE_NAME}. Name a folder that `primo run` wrote.")
        try:
            return cls.model_validate(migrate(json.loads(path.read_bytes())))
        except ValidationError as error:
            raise invalid_settings(path, error) from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged ({error!r}). Restore it from a copy.") from None

    def write(self, run: Path) -> None:
        (run / FILE_NAME).write_text(json.dumps(self.model_dump(mode="json"), indent=2))

    def folds_on_duty(self, contestant: Contestant, panel: Panel) -> Integers:
        """For each row that `panel` trades, the latest fold whose models knew nothing of it."""
        schedule = panel.schedule.iloc[panel.first :]
        if not contestant.learner.trains:
            return np.zeros(len(schedule), np.int64)
        folds = (
            pd.to_datetime(self.handovers, utc=True)
            .as_unit("ns")
            .searchsorted(schedule["decided_at"])
        )
        if self.refit_end and contestant.role is Role.AGENT:
            folds[schedule["first_session"] > pd.Timestamp(self.refit_end)] = len(self.fold_ends)
        return folds

    def refit_notes(self, session: date) -> list[str]:
        """Says so if the refit is on duty by `session`."""
        if self.refit_end is None or session <= self.refit_end:
            return []
        return [
            f"After {self.refit_end} the agent is the refit, which was trained up to that day. "
            "Ablations and baselines keep their earlier training."
        ]

    def refuse_seen(self, session: date) -> None:
        if session <= self.fold_ends[0]:
            raise InputError(
                f"The agents have seen the market up to {self.fold_ends[0]}, in training or "
                f"validation, so they cannot trade on {session}. Choose a later day."
            )

    def refuse_moved(self, kinds: Iterable[Any]) -> None:
        """Refuse to read the run's own files of these kinds from where they no longer are."""
        for kind in sorted(kinds):
            for path in self.study.data.each(kind):
                if not path.exists():
                    verb = "are" if kind in ("prices", "features") else "is"
                    raise InputError(f"The run's {kind} {verb} no longer at {path}. Give --{kind}.")
        if isinstance(rates := self.study.compare.risk_free, Path) and not rates.exists():
            raise InputError(
                f"The run's rates are no longer at {rates}. Put the file back, or correct "
                f"risk_free in the run's {FILE_NAME}."
            )

    def check_origin(self, given: Sequence[Provenance]) -> list[str]:
        """Refuse features from another model or prompt than in training, and note if unknown."""
        trained = self.features_from
        if bool(trained) != bool(given):
            which = "These features" if trained else "The features used in training"
            return [f"{which} have no record of their model, so it was not checked."]
        for record in given:
            if differences := min((_differences(record, own) for own in trained), key=len):
                raise InputError(
                    f"These features are not the kind that the agents were trained on: "
                    f"{'; '.join(differences)}. Score the news as for training, or train again."
                )
        return []


def _differences(given: Provenance, trained: Provenance) -> list[str]:
    found = []
    if not given.has_model_of(trained):
        was = "the weights that it had then" if given.model == trained.model else trained.model
        found.append(f"the model is {given.model}, not {was}")
    if given.feature_schema != trained.feature_schema:
        found.append(f"the schema is not the one of {trained.feature_schema} that it was then")
    ours, theirs = (
        record.model_dump(include={"prompt_version", "soft", "day_tokens"}) | record.selection
        for record in (given, trained)
    )
    return found + [
        f"{name.replace('_', ' ')} is {value}, not {theirs[name]}"
        for name, value in ours.items()
        if theirs.get(name, value) != value
    ]
