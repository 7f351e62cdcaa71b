"""A model against people's labels, in a plain table of texts and sentiments."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from primogpt.inference.backend import Backend
from primogpt.inference.scoring import score_days
from primogpt.prompts.days import ANONYMOUS, Article, TickerDay
from qtcore.arrays import Floats
from qtcore.errors import InputError
from qtcore.reading import Source
from qtcore.reading.cells.numbers import is_numeric, read_numbers
from qtcore.reading.names import MOODS, key
from qtcore.reading.options import ReadingOptions
from qtcore.reading.sources import read_tables, source_name
from qtcore.reading.table import RawTable, as_text

_NAMES = {
    "text": ("text", "headline", "title", "sentence", "news", "tweet"),
    "sentiment": ("sentiment", "label", "decisions", "polarity", "tone"),
    "ticker": ("ticker", "symbol", "entity", "company"),
}
_MAX_CELL_CHARACTERS = 2_000
# SEntFiN's cells are neither JSON nor Python, since an apostrophe in a name is not escaped.
_JUDGEMENT = re.compile(r"""[{,]\s*['"](.+?)['"]\s*:\s*['"]?([^'",}]*)""")


def read_sentiments(source: Source) -> pd.DataFrame:
    """`subject`, `text` and `sentiment` of -1, 0 or 1, for each company that is judged."""
    tables = read_tables(source, ReadingOptions(_NAMES))
    rows = [row for table in tables for row in _rows(table)]
    if not rows:
        raise InputError(f"{source_name(source)} holds no labelled text. Add some.")
    return pd.DataFrame(rows, columns=["subject", "text", "sentiment"])


def grade_sentiments(
    scorer: Backend, labels: pd.DataFrame, cache: str | Path | bool = True
) -> pd.DataFrame:
    """The `sentiment_agreement` of each signed feature, on a table from `read_sentiments`."""
    names = [name for name, feature in scorer.schema.features.items() if feature.scale[0] < 0]
    if not names:
        raise InputError(
            f"None of {scorer.schema} can be negative, so none is a sentiment. Use another model."
        )
    days = [
        scorer.fit(TickerDay(subject, None, (Article(text, text),)))
        for subject, text in zip(labels["subject"], labels["text"], strict=True)
    ]
    scores = scorer.table(days, score_days(days, scorer, cache)[0])
    truth = labels["sentiment"].to_numpy()
    rows = {name: sentiment_agreement(scores[name].to_numpy(), truth) for name in names}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("feature")


def sentiment_agreement(scores: Floats, truth: Floats) -> dict[str, float]:
    """Accuracy and macro F1 of the rounded scores' signs, and F1 of the scores' order alone.

    For `ranked_f1`, the lowest scores count as negative and the highest as positive, in the shares
    that the labels have. That is fair to a feature whose units are not a sentiment's.
    """
    signs = np.sign(np.round(scores))
    ranks = pd.Series(scores).rank().to_numpy()
    ranked = np.sort(truth)[(ranks - 1).astype(int)]
    present = np.unique(truth)
    return {
        "accuracy": float(np.mean(signs == truth)),
        "majority": pd.Series(truth).value_counts(normalize=True).max(),
        "f1": f1_score(truth, signs, labels=present, average="macro", zero_division=0),
        "ranked_f1": f1_score(truth, ranked, labels=present, average="macro", zero_division=0),
        "texts": len(truth),
    }


def _rows(table: RawTable) -> Iterator[tuple[str, str, int]]:
    texts, cells, subjects = (table.find(field) for field in _NAMES)
    if texts is None or cells is None:
        raise InputError(
            f"{table.name} is neither instruction data nor a table of texts and sentiments. Name "
            "its columns text and sentiment."
        )
    table.refuse(texts, as_text(texts) == "", "is empty. Add the text, or remove the row.")
    written = as_text(cells)
    if is_numeric(cells) and written.str.contains("[0-9]").all():
        [numbers] = read_numbers(table, [cells])
        if numbers.min() >= 0:
            raise InputError(
                f"{table.name}: {cells.name} has no number below 0, so it is unclear which stands "
                "for negative. Write -1, 0 and 1, or negative, neutral and positive."
            )
        written = pd.Series(numbers).astype(str)
    named = [""] * len(texts) if subjects is None else as_text(subjects)
    judged = [_judgements(*pair) for pair in zip(written, named, strict=True)]
    cause = "is no sentiment. Write negative, neutral or positive, or -1, 0 or 1."
    table.refuse(cells, [not judgements for judgements in judged], cause)
    for text, judgements in zip(as_text(texts), judged, strict=True):
        yield from ((subject, text, sentiment) for subject, sentiment in judgements.items())


def _judgements(cell: str, subject: str) -> dict[str, int]:
    """One sentiment, or one for each company as in {"Acme": "positive"}. Empty if it is neither."""
    words = {subject or ANONYMOUS: cell}
    if cell.startswith("{"):
        words = dict(_JUDGEMENT.findall(cell[:_MAX_CELL_CHARACTERS]))
    with suppress(ValueError):
        values = {name: float(MOODS.get(key(word), word)) for name, word in words.items()}
        if all(abs(value) <= 1 for value in values.values()):
            return {name: int(np.sign(value)) for name, value in values.items()}
    return {}
