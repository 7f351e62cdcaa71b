"""The base of every table in a study file."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidatorFunctionWrapHandler, field_validator


class Settings(BaseModel):
    """A table of a study file, in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="wrap")
    @classmethod
    def _numbers_unquoted(cls, given: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        """Refuse "100.000", which may mean a hundred or a hundred thousand, and `true` for 1."""
        value = validate(given)
        if type(value) in (int, float) and isinstance(given, str | bool):
            raise ValueError("write a number without quotes, such as 100_000 or 0.5")
        return value
