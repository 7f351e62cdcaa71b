"""Reading the scores out of an answer, in the teacher's form or the student's."""

import json
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BeforeValidator, Field, create_model

from primogpt.prompts.answers import KEYS, TONES, Scores
from qtcore.scales import SCALES


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("a score is a number")
    return float(TONES.get(value, value)) if isinstance(value, str) else value


_FIELDS: dict[str, Any] = {
    name: Annotated[
        Literal[tuple(scale.values)],
        BeforeValidator(_number),
        Field(validation_alias=AliasChoices(name, KEYS[name])),
    ]
    for name, scale in SCALES.items()
}
_Answer = create_model("Answer", **_FIELDS)


def check_answer(answer: object) -> Scores:
    """The scores in a mapping of either form. ValidationError if one is off its scale."""
    return tuple(_Answer.model_validate(answer).model_dump().values())


def parse_answer(text: str) -> Scores:
    """The scores in a JSON object, which may stand in a code fence. ValueError without them."""
    return check_answer(json.loads(text[text.find("{") : text.rfind("}") + 1]))
