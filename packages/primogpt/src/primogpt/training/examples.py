"""Which examples train a model and which validate it, and what its card says of them."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from primogpt.datasets.alpaca import Example
from primogpt.grading.labels import grade_model
from primogpt.models.cards import ModelCard
from primogpt.prompts.days import ANONYMOUS, WITHHELD
from primogpt.training.recipe import ReaderRecipe, Recipe
from qtcore.errors import InputError, unknown_name


def split_examples(
    examples: list[Example], recipe: Recipe | ReaderRecipe
) -> tuple[list[Example], list[Example]]:
    """Training and validation examples. Validation takes whole tickers, or else the last dates.

    Examples without dates are taken to be in order of time.
    """
    if recipe.validation_tickers:
        known = {example.ticker for example in examples if example.ticker}
        for ticker in set(recipe.validation_tickers) - known:
            raise unknown_name("validation ticker", ticker, known)
        held = [example.ticker in recipe.validation_tickers for example in examples]
    else:
        share = recipe.validation_share
        dates = sorted({example.date for example in examples if example.date})
        undated = [n for n, example in enumerate(examples) if not example.date]
        last = {item for part in (dates, undated) for item in _last_share(part, share)}
        held = [(example.date or n) in last for n, example in enumerate(examples)]
    if all(held):
        raise InputError("validation_tickers leaves nothing to train on. Name fewer tickers.")
    training = [example for example, out in zip(examples, held, strict=True) if not out]
    return training, [example for example, out in zip(examples, held, strict=True) if out]


def _last_share(items: Sequence[Any], share: float) -> Sequence[Any]:
    return items[len(items) - int(share * len(items)) :]


def coverage(examples: list[Example], base: ModelCard) -> dict[str, Any]:
    """What the examples cover, added to what the base model was already tuned on."""
    known = [example.date for example in examples] + [base.trained_from, base.trained_through]
    # A market label holds prices from after its own day, up to the end of the labelling.
    known += [example.labels_end or example.known_on for example in examples]
    dates = list(filter(None, known))
    days = [example.day for example in examples if example.day]
    return {
        "shows_move": not days or any(day.move != WITHHELD for day in days),
        "anonymised": bool(days) and all(day.ticker == ANONYMOUS for day in days),
        "examples": base.examples + len(examples),
        "undated_examples": base.undated_examples + sum(not example.date for example in examples),
        "tickers": sorted({*base.tickers, *filter(None, (item.ticker for item in examples))}),
        "teachers": sorted({*base.teachers, *filter(None, (item.teacher for item in examples))}),
        "trained_from": min(dates, default=None),
        "trained_through": max(dates, default=None),
    }


def validate(model: Path, examples: list[Example], device: str, soft: bool) -> dict[str, Any]:
    """Figures for the saved model, scored just as `primo score` will."""
    from primogpt.inference.local import Scorer

    dates = sorted(str(example.date) for example in examples if example.date)
    figures: dict[str, Any] = {
        "examples": len(examples),
        "tickers": sorted({example.ticker for example in examples if example.ticker}),
        "dates": dates[:1] + dates[-1:],
    }
    if any(example.day and example.day.articles for example in examples):
        table = grade_model(Scorer(model, soft=soft, device=device), examples, cache=False)
        figures["agreement"] = json.loads(table.to_json(orient="index"))
    return figures
