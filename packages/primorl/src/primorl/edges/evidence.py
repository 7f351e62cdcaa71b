"""Choices that noise must not sway."""

import numpy as np

from qtcore.arrays import Floats

CLEARLY = 1.65  # standard errors


def clearly_best(scores: Floats) -> int:
    """The first of some options, unless another's `scores` (options, T) are clearly higher.

    On a year or two, the best of several similar options is mostly the luckiest.
    """
    gains = scores - scores[0]
    errors = gains.std(axis=1) / np.sqrt(max(gains.shape[1], 1))
    return int(np.argmax(gains.mean(axis=1) - CLEARLY * errors))
