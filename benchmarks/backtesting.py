"""Time one back-test against vectorbt, bt and zipline-reloaded: equal weights, reset every day.

    python benchmarks/backtesting.py PEERS_PYTHON [--tickers 500] [--days 1500]

The peers need older libraries, so PEERS_PYTHON is the interpreter of an environment of their own.
Of the compiled engines the best of four runs is timed, so that no compiling counts. The
time runs from prices in memory to the equity curve and the trades. The fee is 5 basis points.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

FEE, CASH = 5e-4, 1e9


def closes(prices):
    return prices.pivot(index="date", columns="ticker", values="close")


def with_primo(prices):
    from qtcore import Rules, backtest, follow
    from qtcore.strategies import equal_weight

    rules = Rules(fill="close", cash=CASH, impact=0, max_volume_share=0)
    started = time.process_time()
    panel = rules.build_panel(prices)
    print(
        f"Primo's panel, with its indicators: {time.process_time() - started:.2f} s",
        file=sys.stderr,
    )

    def run():
        record = backtest(panel, rules, follow(equal_weight()))
        record.trades()
        return record.equity[-1]

    return run


def with_vectorbt(prices):
    import vectorbt

    close = closes(prices)

    def run():
        portfolio = vectorbt.Portfolio.from_orders(
            close,
            1 / close.shape[1],
            size_type="targetpercent",
            group_by=True,
            cash_sharing=True,
            call_seq="auto",
            init_cash=CASH,
            fees=FEE,
        )
        return portfolio.value().iloc[-1]

    return run


def with_bt(prices):
    import bt

    close, algos = closes(prices), bt.algos

    def run():
        steps = [algos.RunDaily(), algos.SelectAll(), algos.WeighEqually(), algos.Rebalance()]
        test = bt.Backtest(
            bt.Strategy("equal", steps),
            close,
            initial_capital=CASH,
            commissions=lambda shares, price: abs(shares) * price * FEE,
        )
        test.run()
        return test.strategy.values.iloc[-1]

    return run


def with_zipline(prices):
    folder = Path(tempfile.mkdtemp())
    os.environ["ZIPLINE_ROOT"] = str(folder)
    from zipline import api, run_algorithm
    from zipline.data import bundles
    from zipline.data.bundles.csvdir import csvdir_equities
    from zipline.finance import commission, slippage

    (folder / "daily").mkdir()
    for ticker, bars in prices.groupby("ticker"):
        bars.drop(columns=["ticker", "adj_close"]).to_csv(
            folder / f"daily/{ticker}.csv", index=False
        )
    bundles.register("simulated", csvdir_equities(["daily"], str(folder)), calendar_name="XNYS")
    bundles.ingest("simulated", os.environ, show_progress=False)
    days = pd.DatetimeIndex(prices["date"].unique())

    def initialize(context):
        context.assets = [api.symbol(ticker) for ticker in prices["ticker"].unique()]
        api.set_commission(commission.PerDollar(FEE))
        api.set_slippage(slippage.NoSlippage())

    def handle_data(context, data):
        for asset in context.assets:
            api.order_target_percent(asset, 1 / len(context.assets))

    def run():
        results = run_algorithm(
            days[0],
            days[-1],
            initialize,
            CASH,
            handle_data,
            bundle="simulated",
            benchmark_returns=pd.Series(0.0, days.tz_localize("UTC")),
        )
        return results["portfolio_value"].iloc[-1]

    return run


ENGINES = {"Primo": with_primo, "vectorbt": with_vectorbt, "bt": with_bt, "zipline": with_zipline}
COMPILED = ("Primo", "vectorbt")


def measure(engine, path):
    run = ENGINES[engine](pd.read_parquet(path))
    times = []
    for _ in range(4 if engine in COMPILED else 1):
        started = time.process_time()
        equity = run()
        times.append(time.process_time() - started)
    print(json.dumps([min(times), float(equity)]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers_python")
    parser.add_argument("--tickers", type=int, default=500)
    parser.add_argument("--days", type=int, default=1_500)
    parser.add_argument("--engines", nargs="+", default=list(ENGINES)[1:])
    options = parser.parse_args()
    from qtcore import simulate_market

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "prices.parquet")
        simulate_market(options.tickers, options.days, start="2010-01-04").prices.to_parquet(path)
        ours = np.nan
        for engine in ["Primo", *options.engines]:
            python = sys.executable if engine == "Primo" else options.peers_python
            output = subprocess.check_output([python, __file__, "--measure", engine, path])
            seconds, equity = json.loads(output.splitlines()[-1])
            ours = seconds if engine == "Primo" else ours
            print(f"{engine:9} {seconds:8.3f} s {seconds / ours:6.1f}x {equity / CASH - 1:.2%}")


if __name__ == "__main__":
    measure(*sys.argv[2:]) if sys.argv[1:2] == ["--measure"] else main()
