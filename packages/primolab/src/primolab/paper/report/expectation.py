"""Whether a record lies within what its back-test led one to expect."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from qtcore.arrays import Floats

COVERAGE = 0.95
FEWEST_BARS = 20  # of a back-test
RUIN = -1 + 1e-12


class Expectation(NamedTuple):
    """Cumulative returns over a record's bars, and the standard deviation of one bar's."""

    expected: float
    low: float
    high: float
    expected_deviation: float


def expect(mandates: pd.Series, backtests: Mapping[int, Floats]) -> Expectation | None:
    """The prediction interval for the bars that were traded under these `mandates`.

    It is Student's interval for a sum of log returns, which counts both the chance in the record
    and the sampling error of each back-test's own mean.
    """
    mean = variance = bar_variance = 0.0
    fewest = np.inf
    for number, bars in mandates.value_counts().items():
        returns = backtests[number]
        logs = np.log1p(returns[np.isfinite(returns)].clip(RUIN))
        if (fewest := min(fewest, len(logs))) < FEWEST_BARS:
            return None
        mean += bars * logs.mean()
        variance += logs.var(ddof=1) * bars * (1 + bars / len(logs))
        bar_variance += logs.var(ddof=1) * bars / len(mandates)
    margin = stats.t.ppf((1 + COVERAGE) / 2, fewest - 1) * variance**0.5
    expected, low, high = np.expm1([mean, mean - margin, mean + margin])
    return Expectation(expected, low, high, bar_variance**0.5)
