"""Reading the values from anything that tells the chances of the next token.

`decoding` does the same search for whole batches. This one serves model servers, and the models
that it cannot take.
"""

import math
from collections.abc import Callable, Mapping

from primogpt.prompts.answers import Scores
from primogpt.prompts.tokens import Encoder
from qtcore.errors import InputError

# Later values depend on earlier ones, so an expected value averages over the likeliest answers.
SOFT_PATHS = 4

Tokens = tuple[int, ...]
# Given the answer so far and the ways in which the value may go on, the logits of the next token.
# A token that is left out has no chance.
NextLogits = Callable[[Tokens, list[Tokens]], Mapping[int, float]]


def read_scores(encoder: Encoder, next_logits: NextLogits, soft: bool) -> Scores:
    """Each feature's likeliest value given those before it, or its expected value."""
    answers: list[tuple[float, Tokens]] = [(1.0, ())]
    scores = {}
    for name, key in encoder.keys.items():
        scale = encoder.schema.features[name].values
        numbers = dict(zip(map(tuple, encoder.values[name]), scale, strict=True))
        longer = [
            (weight * chance, numbers[value], (*answer, *key, *value))
            for weight, answer in answers
            for value, chance in _chances((*answer, *key), list(numbers), next_logits, soft).items()
        ]
        best = sorted(longer, reverse=True)[: SOFT_PATHS if soft else 1]
        scores[name] = sum(weight * number for weight, number, _ in longer) if soft else best[0][1]
        total = sum(weight for weight, _, _ in best)
        answers = [(weight / total, answer) for weight, _, answer in best]
    return tuple(scores[name] for name in encoder.schema.features)


def not_numbers() -> InputError:
    return InputError("The model's outputs are not numbers. Check its weights.")


def _chances(
    answer: Tokens, values: list[Tokens], next_logits: NextLogits, of_all: bool
) -> dict[Tokens, float]:
    """The chances of all whole values, or of enough of them to know the likeliest."""
    begun: dict[Tokens, float] = {(): 1.0}
    whole: dict[Tokens, float] = {}
    while begun and (of_all or max(begun.values()) > max(whole.values(), default=0)):
        start = max(begun, key=begun.__getitem__)
        chance = begun.pop(start)
        rests = [value[len(start) :] for value in values if value[: len(start)] == start]
        allowed = {rest[0] for rest in rests}
        known = next_logits(answer + start, rests) if len(allowed) > 1 else {rests[0][0]: 0.0}
        logits = {token: known[token] for token in sorted(allowed) if token in known}
        top = max(logits.values())
        total = sum(math.exp(logit - top) for logit in logits.values())
        if math.isnan(total):
            raise not_numbers()
        for token, logit in logits.items():
            longer = (*start, token)
            (whole if longer in values else begun)[longer] = chance * math.exp(logit - top) / total
    return whole
