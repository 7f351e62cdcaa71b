"""Scores that hardly vary, as those of a model that has not understood its task."""

import pandas as pd

from qtcore.data.scores import without_placeholders
from qtcore.scales import SCALES

MIN_ROWS = 10
NEARLY_ALWAYS = 0.98
# A feature that is nearly always 0 still says something if it marks this many events.
ENOUGH_EVENTS = 30
# Soft scores are never equal, so they count as constant within this share of their scale.
NARROW = 0.01


def describe_degenerate(features: pd.DataFrame) -> str | None:
    """Say which features give nearly the same answer to all news, or None if none does.

    `features` is a table as `read_features` or `primogpt.score` gives it.
    """
    scores = without_placeholders(features).select_dtypes("number")
    scores = scores.drop(columns="articles", errors="ignore").dropna(how="all")
    cases = [case for name, column in scores.items() if (case := _case(str(name), column.dropna()))]
    if not cases:
        return None
    extent = "All the scores are" if len(cases) == scores.shape[1] else "Some scores are"
    return (
        f"{extent} degenerate in the {len(scores):,} rows with news: {'; '.join(cases)}. Such a "
        "score says next to nothing about the news. If a language model gave it, fine-tune the "
        "model or use a larger one."
    )


def _case(name: str, values: pd.Series) -> str | None:
    if len(values) < MIN_ROWS:
        return None
    # A value that fills most of a column is its median.
    usual = values.median()
    others = int((values != usual).sum())
    share = 1 - others / len(values)
    if share >= NEARLY_ALWAYS and not (usual == 0 and others >= ENOUGH_EVENTS):
        return f"{name} is {'nearly ' if others else ''}always {usual:z.3g}"
    if name in SCALES and values.std() < NARROW * (SCALES[name][1] - SCALES[name][0]):
        return f"{name} is always about {usual:z.2f}"
    return None
