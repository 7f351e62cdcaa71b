"""Reading the scores out of an answer, in the teacher's form or the student's."""

import json
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, create_model

from primogpt.prompts.answers import TONES, Scores, answer_fields
from qtcore.schema import Schema


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("a score is a number")
    return float(TONES.get(value, value)) if isinstance(value, str) else value


@cache
def _answer_model(schema: Schema) -> type[BaseModel]:
    keys = answer_fields(schema)
    # Numbered, since a feature may have the name of one of pydantic's attributes.
    fields: dict[str, Any] = {
        f"feature_{number}": Annotated[
            Literal[tuple(feature.values)],
            BeforeValidator(_number),
            Field(validation_alias=AliasChoices(name, keys[name].key)),
        ]
        for number, (name, feature) in enumerate(schema.features.items())
    }
    return create_model("Answer", **fields)


def check_answer(answer: object, schema: Schema) -> Scores:
    """The scores in a mapping of either form. ValidationError if one is off its scale."""
    return tuple(_answer_model(schema).model_validate(answer).model_dump().values())


def parse_answer(text: str, schema: Schema) -> Scores:
    """The scores in a JSON object, which may stand in a code fence. ValueError without them."""
    return check_answer(json.loads(text[text.find("{") : text.rfind("}") + 1]), schema)
