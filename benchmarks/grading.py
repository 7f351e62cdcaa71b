"""`primo grade` beside alphalens-reloaded: CPU time from files to results, and their agreement.

    python benchmarks/grading.py PRICES MEMBERS PYTHON_WITH_ALPHALENS

Seven random features are given to every member on every day from 2007. Primo does all its work,
page included. alphalens only computes rank correlations and returns by quantile, and draws nothing.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

HORIZONS = (1, 5, 20)


def alphalens_tables(folder, horizons):
    from alphalens import performance, utils

    opens = pd.read_parquet(folder / "opens.parquet")
    factors = pd.read_parquet(folder / "factors.parquet")
    for name, factor in factors.items():
        for periods in horizons:
            clean = utils.get_clean_factor_and_forward_returns(
                factor, opens, periods=periods, filter_zscore=None
            )
            table = performance.mean_return_by_quantile(clean)[0]
            table.loc[0] = performance.factor_information_coefficient(clean).mean()
            for bars, column in zip(periods, table, strict=True):
                table[column].to_frame().to_parquet(folder / f"{name}-{bars}.parquet")


def cpu_seconds(*command):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(prices_path, members_path, peer, folder):
    from qtcore import Clock, read_prices, read_universe, write_table
    from qtcore.data.universe import membership

    prices = read_prices(prices_path).query("date >= '2007'")
    prices["fill"] = prices["open"] * prices["adj_close"] / prices["close"]
    opens = prices.pivot(index="date", columns="ticker", values="fill")
    member = membership(read_universe(members_path), opens.index, opens.columns)
    rows = opens.where(member).stack().dropna().index
    scores = np.random.default_rng(0).standard_normal((len(rows), 7), np.float32)
    factors = pd.DataFrame(scores, rows, [f"feature_{number}" for number in range(7)])
    features = factors.reset_index()
    features["available_at"] = Clock().decision_times(features.pop("date"))
    write_table(features, folder / "features.parquet")
    opens.to_parquet(folder / "opens.parquet")
    factors.to_parquet(folder / "factors.parquet")

    files = ["--features", folder / "features.parquet", "--prices", prices_path]
    options = ["--universe", members_path, "--out", folder / "grade"]
    ours = cpu_seconds(sys.executable, "-m", "primocli", "grade", *files, *options)
    theirs = cpu_seconds(peer, __file__, "together", folder)
    print(f"{len(rows):,} rows: Primo {ours:.1f} s, alphalens {theirs:.1f} s")

    # alphalens drops a row that lacks any horizon, so the definitions meet one horizon at a time.
    factors.iloc[:, :1].to_parquet(folder / "factors.parquet")
    cpu_seconds(peer, __file__, "apart", folder)
    signal, quantiles = (
        pd.read_csv(folder / f"grade/{name}.csv")
        .query("feature == 'feature_0'")
        .set_index("horizon")
        for name in ("signal", "quantiles")
    )
    for bars in HORIZONS:
        other = pd.read_parquet(folder / f"feature_0-{bars}.parquet").iloc[:, 0]
        gaps = quantiles.loc[str(bars), "mean_return"].to_numpy() - other.loc[[1, 2, 3, 4, 5]]
        print(
            f"{bars:>2} bars: rank IC {signal.loc[str(bars), 'rank_ic']:.8f} against "
            f"{other[0]:.8f}; quantile returns differ by up to {1e4 * gaps.abs().max():.2g} bps"
        )


if __name__ == "__main__":
    if sys.argv[1] in ("together", "apart"):
        apart = [(bars,) for bars in HORIZONS]
        alphalens_tables(Path(sys.argv[2]), [HORIZONS] if sys.argv[1] == "together" else apart)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(*sys.argv[1:], Path(scratch))
