"""How long a decision takes over HTTP, and how the service bears 32 clients for a minute.

The service is `primo serve` in its own process, on loopback. Each run has 5 simulated tickers and
5 seeds. Times are wall times at the client, so run this on a quiet machine.
"""

import argparse
import http.client
import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from primolab import parse_study, run_study
from qtcore import simulate_market, write_table

TICKERS, DAYS, CLIENTS, REQUESTS = 5, 1_000, 32, 500
MARKETS = {"primorl": {}, "qtmrl": {}, "rl4fin": {"per_ticker": True}}
market = simulate_market(TICKERS, DAYS, start="2021-01-04")
days = [day.date() for day in market.sessions]


def train(folder):
    """The networks have their default sizes. Training them well would change no timing."""
    files = {"prices": folder / "prices.csv", "features": folder / "features.csv"}
    write_table(market.prices, files["prices"])
    write_table(market.features, files["features"])
    for env, rules in MARKETS.items():
        tables = {
            "data": files | {"train": [days[0], days[-51]], "test": [days[-50], days[-1]]},
            "market": {"env": env} | rules,
            "agent": {"steps": 1_024},
            "compare": {"baselines": [], "ablations": []},
        }
        run_study(parse_study(tables), folder / "runs" / env)


@contextmanager
def service(runs):
    command = [sys.executable, "-m", "primocli", "serve", "--runs", runs, "--port", "0"]
    process = psutil.Popen(command, stderr=subprocess.PIPE, text=True)
    try:
        port = next(
            found[1] for line in process.stderr if (found := re.search(r":(\d+)/docs", line))
        )
        yield process, int(port)
    finally:
        process.terminate()
        print(process.communicate()[1], end="", file=sys.stderr)


def client(port, envs, count, seconds):
    """The status and milliseconds of each decision, every one for another account."""
    replies, deadline = [], time.monotonic() + seconds
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        while len(replies) < count and time.monotonic() < deadline:
            holdings = {f"SIM{number + 1}": random.randrange(500) for number in range(TICKERS)}
            body = {"cash": random.uniform(1, 1e5), "holdings": holdings, "session": str(days[-1])}
            start = time.perf_counter()
            path, headers = (
                f"/runs/{random.choice(envs)}/decide",
                {"content-type": "application/json"},
            )
            connection.request("POST", path, json.dumps(body).encode(), headers)
            reply = connection.getresponse()
            reply.read()
            replies.append((reply.status, 1_000 * (time.perf_counter() - start)))
    return replies


def summary(replies):
    cuts = statistics.quantiles([milliseconds for _, milliseconds in replies], n=100)
    statuses = dict(Counter(status for status, _ in replies))
    return f"median {cuts[49]:.1f} ms, 99th percentile {cuts[98]:.1f} ms, statuses {statuses}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60, choices=range(301), metavar="N")
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as scratch:
        train(Path(scratch))
        with service(Path(scratch, "runs")) as (process, port):
            for env in MARKETS:
                [(_, first)] = client(port, [env], 1, 60)
                before = sum(process.cpu_times()[:2])
                replies = client(port, [env], REQUESTS, 60)
                cpu = 1_000 * (sum(process.cpu_times()[:2]) - before) / len(replies)
                print(f"{env}: {summary(replies)}; {cpu:.1f} ms of CPU each; first {first:.0f} ms")
            if not seconds:
                return
            with ThreadPoolExecutor(CLIENTS) as pool:
                work = [
                    pool.submit(client, port, list(MARKETS), 20_000, seconds)
                    for _ in range(CLIENTS)
                ]
                memory = []
                for _ in range(6):
                    time.sleep(seconds / 6)
                    memory.append(f"{process.memory_info().rss / 2**20:.1f}")
            replies = [reply for one in work for reply in one.result()]
            print(f"{CLIENTS} clients: {len(replies) / seconds:.0f} a second, {summary(replies)}")
            print(f"Resident MiB after each sixth of the time: {', '.join(memory)}")


if __name__ == "__main__":
    main()
