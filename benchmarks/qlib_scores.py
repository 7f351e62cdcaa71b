"""Qlib's LightGBM workflow on a market that `learning.py` wrote. Run it in Qlib's environment.

It is Alpha158 with the news scores added, and the model's settings are those of Qlib's example.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

os.environ |= {"MLFLOW_ALLOW_FILE_STORE": "true", "MLFLOW_DISABLE_TELEMETRY": "true"}

import qlib
from qlib.contrib.data.handler import Alpha158
from qlib.contrib.model.gbdt import LGBModel
from qlib.data.dataset import DatasetH

MODEL = {
    "colsample_bytree": 0.8879,
    "learning_rate": 0.2,
    "subsample": 0.8789,
    "lambda_l1": 205.6999,
    "lambda_l2": 580.9768,
    "max_depth": 8,
    "num_leaves": 210,
    "num_threads": 1,
}
PRICES = ["open", "high", "low", "close", "volume", "vwap"]


def store(table, folder):
    """Write Qlib's binary files, each of which starts with the number of its first day."""
    days = table["date"].drop_duplicates().dt.strftime("%Y-%m-%d").tolist()
    for name in ("calendars", "instruments"):
        (folder / name).mkdir(parents=True)
    (folder / "calendars/day.txt").write_text("\n".join(days))
    spells = [f"{ticker}\t{days[0]}\t{days[-1]}" for ticker in table["ticker"].unique()]
    (folder / "instruments/all.txt").write_text("\n".join(spells))
    for ticker, bars in table.groupby("ticker"):
        (own := folder / "features" / ticker.lower()).mkdir(parents=True)
        for name in bars.columns.drop(["date", "ticker"]):
            np.r_[0, bars[name]].astype("<f").tofile(own / f"{name}.day.bin")
    return days


def main(folder, first, first_test):
    """A row of the table has a day's bar, and the news that is known before the next open."""
    table = pd.read_parquet(folder / "qlib.parquet")
    news = list(table.columns.drop(["date", "ticker", *PRICES]))
    days = store(table, folder / "qlib")
    qlib.init(provider_uri=str(folder / "qlib"), region="us", kernels=1)

    class WithNews(Alpha158):
        def get_feature_config(self):
            fields, names = super().get_feature_config()
            return [*fields, *(f"${name}" for name in news)], [*names, *news]

    label = ["Ref($open, -2) / Ref($open, -1) - 1"], ["LABEL0"]
    cut = first + (first_test - first) * 3 // 4
    rows = {"train": (first, cut - 1), "valid": (cut, first_test - 3), "test": (first_test - 1, -2)}
    segments = {name: (days[start], days[end]) for name, (start, end) in rows.items()}
    dataset = DatasetH(WithNews("all", days[0], days[-1], label=label), segments)
    model = LGBModel(**MODEL)
    model.fit(dataset)
    model.predict(dataset).unstack().to_parquet(folder / "scores.parquet")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
