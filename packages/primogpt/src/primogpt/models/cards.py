"""`primo.json`: what an adapter, a small reader or an exported model was made from."""

import hashlib
import re
from datetime import date
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from primogpt.prompts.template import PROMPT_VERSION
from qtcore.errors import InputError, invalid_settings
from qtcore.schema import PAPER_SCHEMA, Schema
from qtcore.storage.provenance import Provenance

CARD = "primo.json"
FORMAT_VERSION = 2
# Raised whenever the same model would get other scores, so that the cache forgets the old ones.
SCORING_VERSION = 3

# The last day of the month that each maker's model card gives. The first match wins.
KNOWLEDGE_CUTOFFS = {
    r"llama-?3[._][123](?!\d)": date(2023, 12, 31),
    r"llama-?3[-:]8b": date(2023, 3, 31),
    r"llama-?3[-:]70b": date(2023, 12, 31),
    r"llama-?4-(scout|maverick)": date(2024, 8, 31),
}


def knowledge_cutoff(model: str) -> date | None:
    """The end of a model's pre-training data, where its name tells."""
    known = (day for name, day in KNOWLEDGE_CUTOFFS.items() if re.search(name, model.lower()))
    return next(known, None)


class ModelCard(BaseModel):
    """What an adapter, a small reader or an exported model was made from: its primo.json.

    Attributes
    ----------
    format_version
        The version of this file's format.
    base_model
        The hub name or the folder of the model that was fine-tuned.
    base_revision
        The base model's commit on the hub.
    base_weights
        A hash of the base model's files, if it is a folder and so has no commit.
    quantised_base
        Whether the adapter was trained on 4-bit weights.
    knowledge_cutoff
        The end of the base model's pre-training data, if it is known.
    prompt_version
        The version of the prompt that the model was trained on.
    feature_schema
        The features that it scores.
    shows_move
        Whether its prompts state the last price move.
    anonymised
        Whether its prompts hide the company.
    day_tokens
        The limit on one day's text, in tokens.
    tickers
        The tickers of the training examples.
    teachers
        The models that labelled those examples, or "market".
    trained_from
        The date of the first example.
    trained_through
        The last date that the examples and their labels cover.
    examples
        The number of training examples.
    undated_examples
        How many of them had no date.
    validation
        The agreement with the labels that were held out, if any were.
    training
        The recipe, the engine and the training loss.
    """

    format_version: int = FORMAT_VERSION
    base_model: str
    base_revision: str | None = None
    base_weights: str | None = None
    quantised_base: bool = True
    knowledge_cutoff: date | None = None
    prompt_version: str = PROMPT_VERSION
    feature_schema: Schema = PAPER_SCHEMA
    shows_move: bool = True
    anonymised: bool = False
    day_tokens: int | None = None
    tickers: list[str] = []
    teachers: list[str] = []
    trained_from: date | None = None
    trained_through: date | None = None
    examples: int = 0
    undated_examples: int = 0
    validation: dict[str, Any] | None = None
    training: dict[str, Any] | None = None

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """Read the card of a model.

        Parameters
        ----------
        folder
            The model's folder.

        Returns
        -------
        ModelCard or None
            The card, or None if the folder has no primo.json.
        """
        path = folder / CARD
        if not path.is_file():
            return None
        try:
            card = cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise invalid_settings(path, error) from None
        if card.format_version > FORMAT_VERSION or card.prompt_version != PROMPT_VERSION:
            raise InputError(f"{path} was written by a later Primo. Upgrade Primo to use it.")
        return card

    def provenance(
        self, model: str, weights: str | None, runner: str, soft: bool, day_tokens: int
    ) -> Provenance:
        """Make the record that a feature file keeps of this model.

        Parameters
        ----------
        model
            The model's name.
        weights
            A hash of the model's files, or None if they are not available.
        runner
            The number format or the server, either of which can change the scores.
        soft
            Whether the scores are expected values.
        day_tokens
            The limit on one day's text, in tokens.

        Returns
        -------
        Provenance
            The record.
        """
        return Provenance(
            **self.model_dump(exclude={"format_version", "day_tokens"}),
            model=model,
            weights=weights,
            fingerprint=hashlib.sha256(
                f"{weights} {runner} {soft} {SCORING_VERSION}".encode()
            ).hexdigest(),
            soft=soft,
            day_tokens=day_tokens,
        )

    def write(self, folder: Path) -> None:
        """Write the card as primo.json.

        Parameters
        ----------
        folder
            The model's folder.
        """
        (folder / CARD).write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")
