"""CPU time, peak memory and report size of everything that follows training.

Each case has the default baselines, and 15 rules that stand in for five seeds of an agent and of
two ablations. The market is simulated. Each case runs in a process of its own.
"""

import multiprocessing
import resource
import runpy
import tempfile
import time
from pathlib import Path

from qtcore import simulate_market

# Tickers, days in all, test days, and the market's settings.
CASES = [
    (2, 730, 145, {}),
    (17, 2_770, 252, {"per_ticker": True}),
    (500, 5_040, 1_260, {"cash": 1e8}),
]


def measure(tickers, days, test_days, terms):
    market = simulate_market(tickers, days)
    studies = runpy.run_path(str(Path(__file__).parents[1] / "tests/support/studies.py"))
    test = market.sessions[[-test_days, -1]]
    inputs = studies["inputs_of"](market.prices, market.features, test=test, market=terms)
    reader = studies["reader_of"]("sentiment")
    roles = {"ppo": "agent", "ppo/no-news": "ablation", "ppo/shuffled-news": "ablation"}

    start = time.process_time()
    from primolab.experiments.outputs import write_results

    entries = studies["baseline_entries"](inputs)
    for name, role in roles.items():
        entries += studies["stand_ins"](inputs, name, role, reader)
    with tempfile.TemporaryDirectory() as folder:
        results = write_results(Path(folder), inputs, entries)
        report = Path(folder, "report.html").stat().st_size
    print(
        f"{tickers} tickers, {test_days:,} test days, {len(results.trades):,} trades: "
        f"{time.process_time() - start:.1f} s with imports, "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB, "
        f"a report of {report / 1e6:.1f} MB"
    )


if __name__ == "__main__":
    for case in CASES:
        process = multiprocessing.get_context("spawn").Process(target=measure, args=case)
        process.start()
        process.join()
