"""Whether the inputs that an account has seen still look like those of training."""

import numpy as np
import pandas as pd

from qtcore.data.panel import Panel

# For each input, its mean and its mean square over the tickers, at each of some decisions.
Moments = dict[str, list[list[float]]]

COLUMNS = [
    "input",
    "training_mean",
    "training_deviation",
    "mean",
    "shift",
    "rms_distance",
    "drifted",
]
# A smaller change is no drift, however unusual. Both are in standard deviations of training.
NOTABLE_SHIFT, NOTABLE_DISTANCE = 0.5, 2.0
FEWEST_DECISIONS = 5


def moments_of(panel: Panel) -> Moments:
    """The moments of the rows that `panel` trades, over the tickers that can be traded."""
    rows = slice(panel.first, None)
    ready, moments = panel.ready(rows), {}
    for names, block in [
        (panel.indicator_names, panel.indicators),
        (panel.news_names, panel.news),
        (panel.context_names, panel.context),
    ]:
        for column, name in enumerate(names):
            values = pd.DataFrame(np.where(ready, block[rows, :, column], np.nan), dtype=float)
            both = pd.concat([values.mean(axis=1), (values**2).mean(axis=1)], axis=1)
            moments[name] = both.dropna().to_numpy().tolist()
    return moments


def drift_table(training: Moments, decisions: list[Moments]) -> pd.DataFrame:
    """One row for each input that varied in training and was seen since.

    `shift` is the change in its mean, and `rms_distance` is its root mean square distance from the
    training mean. Both are in standard deviations of training. It has `drifted` if either is
    notable, and more extreme than in any equally long part of the training period.
    """
    rows = []
    for name, days in training.items():
        seen = np.array([day for one in decisions for day in one.get(name, [])])
        if not (days and len(seen)):
            continue
        mean, square = np.mean(days, axis=0)
        if (variance := square - mean**2) <= 1e-12 * square:
            continue
        stretches = pd.DataFrame(days).rolling(min(len(seen), len(days))).mean().dropna()
        means, squares = np.vstack([stretches, seen.mean(axis=0)]).T
        shifts = (means - mean) / variance**0.5
        distances = np.sqrt((squares - 2 * mean * means + mean**2).clip(0) / variance)
        usual = (
            min(-NOTABLE_SHIFT, *shifts[:-1]) <= shifts[-1] <= max(NOTABLE_SHIFT, *shifts[:-1])
            and min(1 / NOTABLE_DISTANCE, *distances[:-1]) <= distances[-1]
            and distances[-1] <= max(NOTABLE_DISTANCE, *distances[:-1])
        )
        drifted = not usual and len(seen) >= FEWEST_DECISIONS
        rows.append([name, mean, variance**0.5, means[-1], shifts[-1], distances[-1], drifted])
    return pd.DataFrame(rows, columns=COLUMNS)
