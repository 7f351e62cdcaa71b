"""How often the test of Sharpe ratios declares a difference at the 5% level when there is none.

Each figure is the share of 1,000 simulated sets, with fat tails and clustered volatility.
"""

import runpy
from pathlib import Path

no_edge = runpy.run_path(str(Path(__file__).parents[1] / "tests/support/no_edge.py"))

print(f"{'days':>6}{'seeds':>7}{'spread':>8}", *(f"{kind:>11}" for kind in no_edge["KINDS"]))
for days in (145, 1_000):
    for seeds, spread in ((5, 0.0), (5, 0.5), (5, 1.5), (3, 0.5), (2, 0.5)):
        shares = [
            no_edge["false_alarms"](kind, days, seeds=seeds, seed_spread=spread)
            for kind in no_edge["KINDS"]
        ]
        print(f"{days:>6}{seeds:>7}{spread:>8}", *(f"{share:>11.1%}" for share in shares))
