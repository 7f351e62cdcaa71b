"""How fast files become a panel, and how much memory news takes. The data is simulated.

    python benchmarks/reading.py [--tickers 500] [--years 25] [--articles 1000000] [--no-finrl]

Every job runs in a fresh process. Times are CPU seconds over all threads, without the imports;
memory is the process's peak, with them.
"""

import argparse
import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from qtcore import Clock, read_news, read_prices, write_table
from qtcore.data.panel import build_panel

FINRL_INDICATORS = [
    *("close_30_sma", "close_60_sma", "macd", "boll_ub", "boll_lb"),
    *("rsi_14", "cci_20", "dx_14"),
]


def write_prices(folder: Path, tickers: int, years: int, spelling: str = "%Y-%m-%d") -> None:
    rng = np.random.default_rng(0)
    days = Clock().sessions(f"{2025 - years}-01-01", "2024-12-31").strftime(spelling)
    for number in range(tickers):
        close = 50 * np.exp(rng.normal(0, 0.015, len(days)).cumsum())
        open_ = close * rng.uniform(0.99, 1.01, len(days))
        high, low = np.maximum(open_, close) * 1.005, np.minimum(open_, close) * 0.995
        bars = {"Open": open_, "High": high, "Low": low, "Close": close, "Adj Close": close * 0.9}
        frame = pd.DataFrame(bars).round(6).assign(Volume=rng.integers(10**5, 10**8, len(days)))
        frame.insert(0, "Date", days)
        write_table(frame, folder / f"T{number:03}.csv")


def write_news(folder: Path, articles: int) -> None:
    """Articles in random order, with headlines of 12 words and summaries of 45."""
    rng = np.random.default_rng(0)
    words = np.array(["".join(rng.choice(list("etaoinshrdlu"), 5)) for _ in range(5000)], object)

    def texts(length: int) -> list[str]:
        return [" ".join(words[rng.integers(0, len(words), length)]) for _ in range(1000)]

    def drawn(pool: list[str]) -> pd.Series:
        return pd.Series(pool, dtype="str").take(rng.integers(0, len(pool), articles)).array

    moments = pd.to_datetime(rng.integers(1.6e9, 1.7e9, articles), unit="s", utc=True)
    news = {
        "published_at": moments.tz_convert("America/New_York"),
        "ticker": drawn([f"T{number:03}" for number in range(500)]),
        "headline": drawn(texts(12)),
        "summary": drawn(texts(45)),
        "source": drawn(["Wire", "Daily", "Journal"]),
    }
    for suffix in (".jsonl", ".csv", ".parquet"):
        write_table(pd.DataFrame(news), folder / f"news{suffix}")


def primo_panel(folder: Path) -> float:
    return timed(lambda: build_panel(read_prices(folder)))


def primo_prices(folder: Path) -> float:
    return timed(lambda: read_prices(folder))


def pandas_prices(folder: Path) -> float:
    return timed(lambda: long_frame(folder, parse_dates=["Date"]).sort_values(["date", "tic"]))


def finrl_indicators(folder: Path) -> float:
    """FeatureEngineer alone: reading the files is not counted against it."""
    from primorl.learners.finrl import finrl_module

    engineer = finrl_module("meta.preprocessor.preprocessors").FeatureEngineer(
        tech_indicator_list=FINRL_INDICATORS, use_vix=False, use_turbulence=False
    )
    frame = long_frame(folder).drop(columns="adj close")
    return timed(lambda: engineer.preprocess_data(frame))


def long_frame(folder: Path, **options: object) -> pd.DataFrame:
    frames = [pd.read_csv(path, **options).assign(tic=path.stem) for path in folder.iterdir()]
    return pd.concat(frames, ignore_index=True).rename(columns=str.lower)


def primo_news(path: Path) -> float:
    return timed(lambda: read_news(path))


def pandas_news(path: Path) -> float:
    def read() -> pd.DataFrame:
        readers = {".csv": pd.read_csv, ".parquet": pd.read_parquet}
        news = readers.get(path.suffix, lambda path: pd.read_json(path, lines=True, dtype=False))(
            path
        )
        news["published_at"] = pd.to_datetime(news["published_at"], utc=True, format="ISO8601")
        return news.sort_values("published_at")

    return timed(read)


def timed(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def with_peak(job: Callable[..., float], *arguments: object) -> tuple[float, float]:
    seconds = job(*arguments)
    # Unlike getrusage, Linux's high-water mark leaves out the parent's memory.
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return seconds, int(peak[1]) * 1024 / 1e9


def apart(job: Callable[..., float], *arguments: object) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(with_peak, job, *arguments).result()


def report(label: str, job: Callable[[Path], float], path: Path) -> float:
    seconds, gigabytes = apart(job, path)
    print(f"{label:<46}{seconds:8.2f} s{gigabytes:7.2f} GB", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tickers", type=int, default=500)
    parser.add_argument("--years", type=int, default=25)
    parser.add_argument("--articles", type=int, default=1_000_000)
    parser.add_argument("--no-finrl", action="store_true", help="skip FinRL, which takes minutes")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        if options.tickers:
            prices = Path(scratch) / "prices"
            write_prices(prices, options.tickers, options.years)
            print(f"{options.tickers} CSV files of {options.years} years")
            report("Primo: read and check", primo_prices, prices)
            report("pandas: read and sort, unchecked", pandas_prices, prices)
            for spelling, example in {
                "%m/%d/%Y": "01/31/2024",
                "%b %d, %Y": "Jan 31, 2024",
            }.items():
                write_prices(Path(scratch) / "spelled", options.tickers, options.years, spelling)
                report(f"Primo: dates like {example}", primo_prices, Path(scratch) / "spelled")
            ours = report("Primo: read, check and build the panel", primo_panel, prices)
            if not options.no_finrl:
                theirs = report("FinRL: FeatureEngineer", finrl_indicators, prices)
                print(f"Primo takes 1/{theirs / ours:.0f} of FinRL's time")
        if options.articles:
            apart(write_news, Path(scratch), options.articles)
            print(f"{options.articles:,} articles")
            for path in sorted(Path(scratch).glob("news.*")):
                report(f"Primo: {path.name}, {path.stat().st_size / 1e6:.0f} MB", primo_news, path)
                report(f"pandas: {path.name}, unchecked", pandas_news, path)


if __name__ == "__main__":
    main()
