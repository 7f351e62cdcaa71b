"""The features that a model scores. The paper's seven are the default."""

import re
import tomllib
from pathlib import Path
from typing import Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from qtcore.errors import InputError, invalid_settings
from qtcore.scales import SCALES

MAX_FEATURES = 32
# A language model is asked for one digit, with or without a sign.
MAX_VALUE = 9
# A feature file's reader takes these for its own columns, whatever their underscores.
_RESERVED = re.compile(
    r"ticker|symbol|tic|tickers|symbols|stock|stocksymbol|code|articles|availableat|session|index"
    r"|date|time|datetime|timestamp|createdat|publi(shed|sh|cation)(at|date|utc)?|pubdate|mean"
)


class Feature(BaseModel):
    """One question about the news, answered by a whole number from `scale[0]` to `scale[1]`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    scale: tuple[int, int]
    guidance: str = Field(min_length=1, max_length=500)

    @field_validator("scale")
    @classmethod
    def _rising_digits(cls, scale: tuple[int, int]) -> tuple[int, int]:
        if not -MAX_VALUE <= scale[0] < scale[1] <= MAX_VALUE:
            raise ValueError(
                f"give the lowest value and then the highest, within -{MAX_VALUE} to {MAX_VALUE}"
            )
        return scale

    @field_validator("guidance", mode="before")
    @classmethod
    def _one_line(cls, guidance: object) -> object:
        return " ".join(guidance.split()) if isinstance(guidance, str) else guidance

    @property
    def values(self) -> range:
        return range(self.scale[0], self.scale[1] + 1)


class Schema(BaseModel):
    """The features that a model is asked for, in the order of the feature file.

    Attributes
    ----------
    features
        For each of up to 32 names, a `scale` of two whole numbers from -9 to 9, and the `guidance`
        that the prompt gives.
    names
        The names of the features, in order.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    features: dict[str, Feature] = Field(min_length=1, max_length=MAX_FEATURES)

    @model_validator(mode="after")
    def _usable_as_columns(self) -> Self:
        known = {name.replace("_", ""): name for name in SCALES}
        for name, feature in self.features.items():
            letters = name.replace("_", "")
            if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
                raise ValueError(f"{name[:50]!r} is no feature's name. Write it like deal_risk.")
            if _RESERVED.fullmatch(letters) or known.setdefault(letters, name) != name:
                raise ValueError(f"{name} would be read as another column. Rename it.")
            low, high = SCALES.get(name, feature.scale)
            if feature.scale[0] < low or feature.scale[1] > high:
                raise ValueError(
                    f"{name} is one of the paper's features, from {low} to {high}. Rename it to "
                    "give it a wider scale."
                )
        return self

    def __eq__(self, other: object) -> bool:
        """Scores are tuples, so the order counts."""
        return isinstance(other, Schema) and [*self.features.items()] == [*other.features.items()]

    def __hash__(self) -> int:
        return hash(tuple(self.features))

    def __str__(self) -> str:
        return ", ".join(self.features)

    @property
    def names(self) -> list[str]:
        return list(self.features)

    @classmethod
    def of(cls, **features: tuple[int, int, str]) -> Self:
        """Make a schema from keyword arguments.

        Parameters
        ----------
        **features
            For each feature's name, its lowest value, its highest value and its guidance.

        Returns
        -------
        Schema
            The checked schema.

        Examples
        --------
        >>> schema = qtcore.Schema.of(deal_risk=(0, 3, "the chance that a merger fails"))
        """
        fields = {
            name: {"scale": (low, high), "guidance": guidance}
            for name, (low, high, guidance) in features.items()
        }
        try:
            return cls.model_validate({"features": fields})
        except ValidationError as error:
            raise invalid_settings("The schema", error) from None

    @classmethod
    def load(cls, source: "SchemaSource") -> "Schema":
        """Read a schema from a file.

        Parameters
        ----------
        source
            A TOML file that has a table `[features.NAME]` with `scale` and `guidance` for each
            feature. A schema is returned as it is.

        Returns
        -------
        Schema
            The checked schema.
        """
        if isinstance(source, Schema):
            return source
        if not Path(source).is_file():
            raise InputError(f"There is no schema {source}. Give a TOML file.")
        try:
            return cls.model_validate(tomllib.loads(Path(source).read_text("utf-8-sig")))
        except ValidationError as error:
            raise InputError(
                f"{invalid_settings(source, error)}\nGive each feature a table such as "
                '[features.deal_risk], with scale = [0, 3] and guidance = "...".'
            ) from None
        except ValueError as error:
            raise InputError(f"{source} is not TOML in UTF-8: {error}") from None

    def require(self, wanted: "SchemaSource | None", owner: str) -> None:
        """Raise an `InputError` if another schema than this one is asked for.

        Parameters
        ----------
        wanted
            A schema or its file. None accepts any.
        owner
            What this schema belongs to, for the message.
        """
        if wanted is not None and (other := Schema.load(wanted)) != self:
            how = f"{self}, not {other}"
            if other.names == self.names:
                how = "the same names with other scales or guidance"
            raise InputError(f"The schema of {owner} has {how}. Give that one, or leave it out.")


SchemaSource: TypeAlias = Schema | str | Path

_GUIDANCE = {
    "news_relevance": "to this company",
    "sentiment": "negative, neutral or positive",
    "price_impact_potential": "next session",
    "trend_direction": "of the stock",
    "earnings_impact": "future profit",
    "investor_confidence": "change",
    "risk_profile_change": "positive is safer",
}
PAPER_SCHEMA = Schema.of(**{name: (*SCALES[name], _GUIDANCE[name]) for name in SCALES})
