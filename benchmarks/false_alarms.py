"""How often the test of Sharpe ratios declares a difference at the 5% level when there is none.

Each figure is the share of 1,000 simulated sets, with fat tails and clustered volatility. With
the argument "compare", it is how often `primo compare` names a winner among 20 runs.
"""

import runpy
import sys
from pathlib import Path

no_edge = runpy.run_path(str(Path(__file__).parents[1] / "tests/support/no_edge.py"))


def pairs():
    print(f"{'days':>6}{'seeds':>7}{'their SD':>10}", *(f"{kind:>11}" for kind in no_edge["KINDS"]))
    for days in (145, 1_000):
        for seeds, deviation in ((5, 0.0), (5, 0.5), (5, 1.5), (3, 0.5), (2, 0.5)):
            shares = [
                no_edge["false_alarms"](kind, days, seeds=seeds, seed_deviation=deviation)
                for kind in no_edge["KINDS"]
            ]
            print(f"{days:>6}{seeds:>7}{deviation:>10}", *(f"{share:>11.1%}" for share in shares))


def winners():
    for kind in no_edge["KINDS_OF_TRIES"]:
        print(f"{kind}, no edge, 250 days: {no_edge['winners'](kind, 250, 200):.1%} of 200")
    for edge in (0.5, 1):
        share = no_edge["winners"]("shadows", 1_000, 50, edge)
        print(f"shadows, one with an edge of {edge}, 1,000 days: {share:.0%} of 50")


winners() if "compare" in sys.argv else pairs()
