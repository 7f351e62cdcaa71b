"""A finished run, read from its tables alone, so that a script's own learners need not exist."""

import html
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from primolab.evaluation.comparisons import best_of, main_account
from primolab.evaluation.outcomes import BUY_AND_HOLD
from primolab.store.manifest import FILE_NAME, FORMAT_VERSION, REPORT, VERDICT, Manifest
from primolab.study.migrations import migrate
from qtcore.arrays import Floats, Integers
from qtcore.errors import InputError
from qtcore.storage.writing import unguard_formulas

NAMES = ("strategy", "against", "account", "date")


class FinishedRun:
    """`strategy` is the one that its verdict is about, and `study` holds the study's tables."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not (folder / FILE_NAME).is_file():
            raise InputError(f"{folder} has no {FILE_NAME}. Name a folder that `primo run` wrote.")
        with self._reading(FILE_NAME) as path:
            stored = json.loads(path.read_bytes())
            self._format, stored = stored["format_version"], migrate(stored)
            self.study: dict[str, Any] = stored["study"]
            self.hashes: dict[str, str] = dict(stored["inputs"])
            self.periods_per_year = float(stored["bars_per_year"])
            self.prices = hashes_under(self.hashes, Path(self.study["data"]["prices"]))
            self.test = [str(day) for day in self.study["data"]["test"]]
            later = self._format > FORMAT_VERSION
        if later:
            raise InputError(f"A later Primo wrote {folder}. Upgrade to open it.")

    @cached_property
    def verdict(self) -> dict[str, Any]:
        """At least its `strategy`, `benchmark` and `headline`."""
        if self._format == 1:
            return self._verdict_of_format_1()
        with self._reading(VERDICT) as path:
            stored = json.loads(path.read_bytes())
            return stored | {name: stored[name] for name in ("strategy", "benchmark", "headline")}

    @property
    def strategy(self) -> str:
        return self.verdict["strategy"]

    @cached_property
    def sharpe(self) -> float:
        """Its strategy's, as the mean over seeds."""
        with self._reading("metrics.csv"):
            rows = main_account(self._table("metrics"))
            return float(rows.groupby("strategy")["sharpe"].mean()[self.strategy])

    @cached_property
    def candidates(self) -> int:
        """How many strategies its own was picked from, by their test results."""
        if self.study["agent"]:
            return 1
        with self._reading("metrics.csv"):
            return max(self._table("metrics")["strategy"].nunique() - 1, 1)

    @cached_property
    def dates(self) -> pd.Index:
        """As equity.csv writes them."""
        return pd.Index(self._equity["date"].unique())

    def growth(self, strategy: str) -> Floats:
        """The equity over the starting cash, shaped (accounts, seeds, T)."""
        with self._reading("equity.csv"):
            rows = self._equity[self._equity["strategy"] == strategy]
            accounts = rows.groupby(["account", "seed"], dropna=False)["value"]
            values = np.array([own.to_numpy(float) for _, own in accounts])
            shape = (rows["account"].nunique(), -1, len(self.dates))
            return np.asarray_chkfinite(values).reshape(shape) / self.study["market"]["cash"]

    def returns(self, strategy: str, rows: Integers) -> Floats:
        """From each of `rows` to the next, shaped (accounts, seeds, rows)."""
        return _returns(self.growth(strategy), rows)

    def interest(self, rows: Integers) -> Floats:
        """The same for cash."""
        return _returns(np.cumprod((1 + self.risk_free()) ** (1 / self.periods_per_year)), rows)

    def risk_free(self) -> Floats:
        """The yearly rate at each bar."""
        if self._format == 1:
            return np.full(len(self.dates), self.study["compare"]["risk_free"])
        with self._reading("market.csv"):
            return self._table("market")["risk_free"].to_numpy(float).reshape(len(self.dates))

    def settings(self) -> dict[str, Any]:
        """The study's tables, with today's defaults for the keys that its format did not have."""
        if self._format == FORMAT_VERSION:
            return self.study
        return Manifest.read(self.folder).study.model_dump(mode="json")

    @cached_property
    def _equity(self) -> pd.DataFrame:
        with self._reading("equity.csv"):
            return self._table("equity")[["date", "strategy", "seed", "account", "value"]]

    def _verdict_of_format_1(self) -> dict[str, Any]:
        """Format 1 kept its verdict only in the report, whose title is the headline."""
        headline = ""
        with suppress(OSError, ValueError), (self.folder / REPORT).open(encoding="utf-8") as page:
            [headline] = re.findall("<title>Primo: (.*)</title>", page.read(2_000))
        compare, agent = self.study["compare"], self.study["agent"]
        with self._reading("metrics.csv"):
            strategy, *others = self._table("metrics")["strategy"].unique()
        own = (f"{strategy}/", f"{strategy}-ensemble")
        baselines = (
            [one for one in others if not one.startswith(own)] if agent else [strategy, *others]
        )
        benchmark = BUY_AND_HOLD if BUY_AND_HOLD in baselines else next(iter(baselines), None)
        if others and not agent:
            with self._reading("comparisons.csv"):
                rows = list(main_account(self._table("comparisons")).itertuples())
                strategy = best_of(rows, [*compare["baselines"], compare["index"]])
        return {"strategy": strategy, "benchmark": benchmark, "headline": html.unescape(headline)}

    def _table(self, name: str) -> pd.DataFrame:
        options = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(NAMES, pa.string()))
        table = pyarrow.csv.read_csv(self.folder / f"{name}.csv", convert_options=options)
        columns = {
            name: unguard_formulas(table[name]) if name in NAMES else table[name]
            for name in table.column_names
        }
        return pa.table(columns).to_pandas()

    @contextmanager
    def _reading(self, name: str) -> Iterator[Path]:
        try:
            yield self.folder / name
        except InputError:
            raise
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            raise InputError(
                f"{self.folder / name} is missing or damaged. Restore it, or run the study again."
            ) from None


def _returns(growth: Floats, rows: Integers) -> Floats:
    """From each of `rows` to the next, with the first from the bar before it."""
    levels = np.insert(growth, 0, 1, axis=-1)[..., np.append(rows[0], rows + 1)]
    before, after = levels[..., :-1], levels[..., 1:]
    return np.divide(after, before, out=np.ones_like(before), where=before > 0) - 1


def hashes_under(hashes: dict[str, str], source: Path) -> frozenset[str]:
    """The hashes of a file, or of the files in a folder."""
    return frozenset(one for path, one in hashes.items() if Path(path).is_relative_to(source))


def earlier_tries(run: FinishedRun, out: Path) -> dict[str, float]:
    """The Sharpe ratios of the runs beside `out` that have the prices and test period of `run`."""
    out, found = out.resolve(), {}
    for path in sorted(out.parent.glob(f"[!.]*/{FILE_NAME}")):
        with suppress(InputError, OSError):
            other = FinishedRun(path.parent)
            if path.parent != out and (other.prices, other.test) == (run.prices, run.test):
                found[path.parent.name] = other.sharpe
    return found
