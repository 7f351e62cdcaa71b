"""Scores as a model writes them.

Files and teachers use the features' names and numbers. For the paper's seven, the student's answer
has short keys, which take fewer tokens, and opens with the sentiment as a word: a small model
knows what "negative" means before any training, and is slow to learn the same of "-1".
"""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from qtcore.schema import PAPER_SCHEMA, Schema

# One value for each feature of a schema.
Scores = tuple[float, ...]

TONES = {"negative": -1, "neutral": 0, "positive": 1}
_PAPER_KEYS = {
    "sentiment": "sentiment",
    "news_relevance": "relevance",
    "price_impact_potential": "price",
    "trend_direction": "trend",
    "earnings_impact": "earnings",
    "investor_confidence": "confidence",
    "risk_profile_change": "risk",
}


class AnswerField(NamedTuple):
    """A feature's key in an answer, and how each of its values is written, lowest first."""

    key: str
    spellings: Sequence[int | str]


def answer_fields(schema: Schema, student: bool = True) -> dict[str, AnswerField]:
    """The field of each feature, in the order of the answer."""
    if not (student and schema == PAPER_SCHEMA):
        return {name: AnswerField(name, one.values) for name, one in schema.features.items()}
    return {
        name: AnswerField(key, [*TONES] if name == "sentiment" else schema.features[name].values)
        for name, key in _PAPER_KEYS.items()
    }


@lru_cache(maxsize=4_096)
def answer_text(scores: Scores, schema: Schema) -> str:
    return json.dumps(dict(zip(schema.features, map(int, scores), strict=True)))


def json_schema(schema: Schema, student: bool) -> dict[str, Any]:
    """The JSON schema of an answer. It lists the values, since not all servers enforce bounds."""
    choices = dict(answer_fields(schema, student).values())
    return {
        "title": "news_scores",
        "description": "What a company's news means for its stock.",
        "type": "object",
        "properties": {
            key: {"type": "string" if isinstance(values[0], str) else "integer", "enum": [*values]}
            for key, values in choices.items()
        },
        "required": list(choices),
        "additionalProperties": False,
    }
