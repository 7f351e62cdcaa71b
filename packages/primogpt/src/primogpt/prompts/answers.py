"""The seven scores as a model writes them.

Files and teachers use the features' names and numbers. The student's answer has short keys, which
take fewer tokens, and opens with the sentiment as a word: a small model knows what "negative"
means before any training, and is slow to learn the same of "-1".
"""

import json
from collections.abc import Sequence
from typing import Any

from qtcore.scales import FEATURES, SCALES

# One value for each of FEATURES.
Scores = tuple[float, ...]

# The student's keys, in the order of its answer.
KEYS = {
    "sentiment": "sentiment",
    "news_relevance": "relevance",
    "price_impact_potential": "price",
    "trend_direction": "trend",
    "earnings_impact": "earnings",
    "investor_confidence": "confidence",
    "risk_profile_change": "risk",
}
TONES = {"negative": -1, "neutral": 0, "positive": 1}
# How the student writes each value of each scale, lowest first.
SPELLINGS: dict[str, Sequence[int | str]] = {
    name: list(TONES) if name == "sentiment" else SCALES[name].values for name in KEYS
}


def answer_text(scores: Scores) -> str:
    return json.dumps(dict(zip(FEATURES, map(int, scores), strict=True)))


def answer_schema(student: bool) -> dict[str, Any]:
    """The JSON schema of an answer. It lists the values, since not all servers enforce bounds."""
    choices: dict[str, Sequence[int | str]] = {name: SCALES[name].values for name in FEATURES}
    if student:
        choices = {KEYS[name]: spellings for name, spellings in SPELLINGS.items()}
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
