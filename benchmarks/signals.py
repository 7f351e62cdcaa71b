"""False alarms and power of the signal test, and false findings of the audit's search for leaks.

The markets are simulated, with fat tails, changing volatility, market and sector factors, and
features that are persistent and shared within sectors.
"""

import runpy
from pathlib import Path

import numpy as np

from qtcore.evaluation.signal.correlation import Score, Target, correlate
from qtcore.evaluation.signal.leaks import find_leaks
from qtcore.evaluation.signal.tables import HORIZONS

support = runpy.run_path(str(Path(__file__).parents[1] / "tests/support/signals.py"))
market, honest_columns = support["market"], support["honest_columns"]
SEEDS = range(10_000, 11_000)
# The market's own `ic` is with a ticker's own shock. This one measures 0.02 against its return.
PLANTED = 0.0225


def estimates(returns, feature):
    score = Score.of(feature, returns.in_universe)
    targets = [
        Target.of(returns.scaled_reaction),
        *(Target.of(returns.scaled, h) for h in HORIZONS),
    ]
    return [correlate(score, target) for target in targets]


print("False alarms at the reaction and at 1, 5 and 20 bars, in 1,000 markets of two years")
for tickers in (1, 5, 100):
    alarms = [[e.p_value < 0.05 for e in estimates(*market(seed, 504, tickers))] for seed in SEEDS]
    print(f"{tickers:>5} tickers", *(f"{share:7.1%}" for share in np.mean(alarms, axis=0)))

found = [estimates(*market(seed, ic=PLANTED))[1] for seed in SEEDS[:500]]
p_values = np.array([estimate.p_value for estimate in found])
print(
    f"A correlation of {np.mean([estimate.value for estimate in found]):.4f} in 100 tickers is "
    f"found in {np.mean(p_values < 0.05):.0%} of 500 markets, and as one of seven features in "
    f"{np.mean(p_values < 0.05 / 7):.0%}"
)

print("False findings of a leak, with nine honest but tempting columns")
for tickers, days, studies in [(1, 750, 1_000), (6, 750, 300), (100, 750, 40)]:
    flagged = 0
    for seed in SEEDS[:studies]:
        returns, feature = market(seed, days, tickers)
        columns = honest_columns(returns, feature, seed)
        flagged += bool(find_leaks(columns, returns, np.arange(days) >= 0.7 * days))
    print(f"{tickers:>5} tickers: {flagged} in {studies:,} studies")
