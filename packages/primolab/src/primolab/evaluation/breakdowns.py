"""A run's results broken down by year, by fold and by factor."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from primolab.evaluation.outcomes import Outcome, Outcomes
from primolab.evaluation.training import TrainingRecord
from primolab.study.factors import RISK_FREE
from primolab.study.lineup import Role
from qtcore.arrays import Floats
from qtcore.evaluation import metrics
from qtcore.evaluation.regression import regress
from qtcore.evaluation.statistics import MIN_BARS

ALPHA = "alpha"


def stretches(labels: ArrayLike) -> Iterator[slice]:
    """The bars of each run of equal labels."""
    labels = np.asarray(labels)
    edges = [0, *(np.flatnonzero(labels[1:] != labels[:-1]) + 1), len(labels)]
    return map(slice, edges, edges[1:])


def compounded(returns: Floats, labels: ArrayLike) -> Floats:
    """The return over each run of equal labels, along the last axis."""
    starts = [bars.start for bars in stretches(labels)]
    return np.multiply.reduceat(1 + returns, starts, axis=-1) - 1


def years_table(outcomes: Outcomes) -> pd.DataFrame | None:
    years = outcomes.dates.year
    parts = {int(years[bars.start]): bars for bars in stretches(years)}
    return outcomes.table(lambda outcome: _measured(outcomes, outcome, "year", parts))


def folds_table(outcomes: Outcomes, training: TrainingRecord) -> pd.DataFrame | None:
    """Every strategy's result while each fold was on duty, and the agent's before the test."""
    if training.on_duty is None:
        return None
    parts = {int(training.on_duty[bars.start]): bars for bars in stretches(training.on_duty)}
    ends = {
        "start": outcomes.dates[[bars.start for bars in parts.values()]],
        "end": outcomes.dates[[bars.stop - 1 for bars in parts.values()]],
    }

    def rows(outcome: Outcome) -> pd.DataFrame:
        table = _measured(outcomes, outcome, "fold", parts).assign(**ends)
        keys = [(outcome.account, outcome.seed, fold) for fold in parts]
        fits = training.sharpes if outcome.role is Role.AGENT else {}
        for period in ("train", "validation"):
            table[f"{period}_sharpe"] = [fits.get(key, {}).get(period, np.nan) for key in keys]
        return table

    return outcomes.table(rows)


def factors_table(outcomes: Outcomes, factors: pd.DataFrame | None) -> pd.DataFrame | None:
    """Each outcome's alpha and betas, on the sessions that the factors cover, if any do.

    Intraday returns are compounded to sessions, and daily factors to weekly bars.
    """
    if factors is None:
        return None
    schedule = outcomes.test.schedule.iloc[outcomes.test.first :]
    sessions = pd.DatetimeIndex(schedule["session"])
    ends = sessions.unique()
    factors = factors[schedule["first_session"].iloc[0] : ends[-1]]
    by_period = (1 + factors).groupby(ends.searchsorted(factors.index)).prod() - 1
    by_period = by_period[ends[by_period.index].isin(factors.index)]
    if len(by_period) < MIN_BARS:
        return None
    covered = by_period.index.to_numpy()
    rates = compounded(-outcomes.excess(np.zeros(len(sessions))), sessions)[covered]
    rates = by_period.pop(RISK_FREE).to_numpy() if RISK_FREE in by_period else rates
    year = min(outcomes.periods_per_year, outcomes.test.clock.sessions_per_year)

    def rows(outcome: Outcome) -> pd.DataFrame:
        excess = compounded(outcome.returns, sessions)[covered] - rates
        fit = regress(excess, by_period.to_numpy(), year)
        columns = {"estimate": fit.estimates, "standard_error": fit.errors}
        return pd.DataFrame({"factor": [ALPHA, *by_period], **columns, "periods": len(covered)})

    return outcomes.table(rows)


def _measured(
    outcomes: Outcomes, outcome: Outcome, name: str, parts: Mapping[int, slice]
) -> pd.DataFrame:
    year, rows = outcomes.periods_per_year, []
    for label, bars in parts.items():
        returns, rates = outcome.returns[bars], outcomes.risk_free[bars]
        varies = len(returns) > 1
        rows.append(
            {
                name: label,
                "cumulative_return": float(metrics.cumulative_return(returns)),
                "sharpe": float(metrics.sharpe_ratio(returns, year, rates)) if varies else np.nan,
                "volatility": float(metrics.volatility(returns, year)) if varies else np.nan,
                "max_drawdown": float(metrics.max_drawdown(returns)),
                "turnover": outcome.turnover[bars].mean() * year,
                "exposure": outcome.gross[bars].mean(),
                "bars": len(returns),
            }
        )
    return pd.DataFrame(rows)
