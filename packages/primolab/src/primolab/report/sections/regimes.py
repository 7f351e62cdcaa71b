"""Results in calm and volatile months, and in rising and falling ones."""

import numpy as np
import pandas as pd

from primolab.evaluation.breakdowns import compounded
from primolab.evaluation.tables import TextTable, as_text
from primolab.report.blocks import Section, Table, caption
from primolab.report.view import RunView
from qtcore.evaluation.metrics import sharpe_ratio

FEWEST_MONTHS = 4
MEANINGS = {
    "Return": "The mean monthly return in those months.",
    "Sharpe": "The annualised Sharpe ratio in those months.",
}


def section(run: RunView) -> Section | None:
    outcomes = run.outcomes
    months, _ = pd.factorize(outcomes.dates.year * 12 + outcomes.dates.month)
    if months[-1] + 1 < FEWEST_MONTHS:
        return None
    market = pd.Series(outcomes.market)
    turbulence = (market**2).groupby(months).mean().to_numpy()
    calm, rising = turbulence <= np.median(turbulence), compounded(outcomes.market, months) >= 0
    regimes = {"Calm": calm, "Volatile": ~calm, "Rising": rising, "Falling": ~rising}
    rows = []
    for regime, chosen in regimes.items():
        if (within := chosen[months]).sum() < 2:
            continue
        means, sharpes = [], []
        for name in run.leading:
            returns, rates = outcomes.series(name, "returns"), outcomes.risk_free[within]
            means.append(as_text(compounded(returns, months)[..., chosen].mean(), "+.2%"))
            ratios = sharpe_ratio(returns[..., within], outcomes.periods_per_year, rates)
            sharpes.append(as_text(ratios.mean(), ".2f"))
        rows.append([regime, f"{chosen.sum():,}", *means, *sharpes])
    header = ["Market", "Months", *(f"{one}, {name}" for one in MEANINGS for name in run.leading)]
    said = caption(
        "The market is the equal-weighted mean of the study's tickers. A month is volatile if "
        "the market's mean squared return is above the median month's, and rising if it gained. "
        "The months are classified with hindsight, so this table describes the result and is not "
        "a trading rule.",
        run.averaged,
    )
    return Section("Market regimes", [said, Table(TextTable(header, rows), MEANINGS)])
