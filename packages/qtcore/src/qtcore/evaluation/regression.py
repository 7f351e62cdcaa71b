"""Skill or exposure: returns regressed on a benchmark's or on factors, with Newey-West errors."""

import math
from typing import NamedTuple

import numpy as np

from qtcore.arrays import Floats
from qtcore.evaluation.metrics import FLAT, sharpe_ratio
from qtcore.evaluation.statistics import MIN_BARS


class Fit(NamedTuple):
    """The yearly alpha and then each factor's beta, with their standard errors."""

    estimates: Floats
    errors: Floats


def regress(excess: Floats, factors: Floats, periods_per_year: float) -> Fit:
    """Regress `excess` returns (T,) on `factors` (T, K).

    A factor that never moves has a beta of 0. On too few bars the errors are infinite.
    """
    from statsmodels.regression.linear_model import OLS  # it takes a second to import

    bars, used = len(excess), np.append(True, factors.std(axis=0) > FLAT)
    design = np.column_stack([np.ones(bars), factors])[:, used]
    estimates, errors = np.zeros((2, len(used)))
    if bars < MIN_BARS + design.shape[1]:
        estimates[used], errors[:] = np.linalg.lstsq(design, excess)[0], np.inf
    else:
        lags = int(4 * (bars / 100) ** (2 / 9))  # Newey and West (1994)
        fit = OLS(excess, design, hasconst=True).fit(cov_type="HAC", cov_kwds={"maxlags": lags})
        estimates[used], errors[used] = fit.params, fit.bse
    estimates[0] *= periods_per_year
    errors[0] *= periods_per_year
    return Fit(estimates, errors)


def against_benchmark(
    excess: Floats, benchmark: Floats, periods_per_year: float
) -> dict[str, float]:
    """Alpha, beta and the information ratio with their errors. Both series are excess returns."""
    (alpha, beta), (alpha_error, beta_error) = regress(excess, benchmark[:, None], periods_per_year)
    active = excess - benchmark
    ratio = float(sharpe_ratio(active, periods_per_year))
    ratio_error = 0.0
    if (deviation := active.std(ddof=1)) > FLAT:
        mean_error = regress(active, np.empty((len(active), 0)), periods_per_year).errors[0]
        ratio_error = mean_error / (deviation * math.sqrt(periods_per_year))
    return {
        "alpha": alpha,
        "alpha_error": alpha_error,
        "beta": beta,
        "beta_error": beta_error,
        "information_ratio": ratio,
        "information_ratio_error": ratio_error,
    }
