"""One ticker's downloaded file, a record of what it covers, and the draft that resumes it."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from pathlib import Path

import pandas as pd
from pydantic import BaseModel, ValidationError

from qtcore.errors import InputError, invalid_settings
from qtcore.progress import console, progress_bar
from qtcore.reading.times import EARLIEST
from qtcore.storage.files import written_whole
from qtcore.storage.provenance import provenance_path
from qtcore.storage.writing import write_table
from qtcore.vendors.calls import Blocked, VendorError

DAY = timedelta(days=1)
_SECONDS_BETWEEN_DRAFTS = 60

# Rows from a vendor, or None, and the last day that is complete once they are in.
Page = tuple[pd.DataFrame | None, date]


def now() -> pd.Timestamp:
    return pd.Timestamp.now("America/New_York")


class Record(BaseModel):
    """Where a file's rows came from, how many there are, and which days were asked for."""

    format_version: int = 1
    origin: str
    rows: int = 0
    start: date
    end: date


@dataclass
class Holding:
    """The rows at hand for the days from `start` to `end`."""

    start: date
    end: date
    parts: list[pd.DataFrame] = field(default_factory=list)


@dataclass
class Archive:
    """A file that is only ever replaced by a complete one.

    Work in progress is kept in a hidden draft, which the next fetch continues.
    """

    path: Path
    origin: str
    read: Callable[[Path | pd.DataFrame], pd.DataFrame]
    force: bool

    @property
    def _draft(self) -> Path:
        return self.path.with_name(f".{self.path.name}.draft.parquet")

    def stored(self) -> Holding | None:
        """What the file holds. Unless forced, one that a like fetch did not write is refused."""
        if self.force or not self.path.exists():
            return None
        try:
            holding = self._load(self.path)
        except InputError as damage:
            raise InputError(f"{damage}\nPass --force to fetch it afresh.") from None
        if holding is None:
            raise InputError(
                f"{self.path} already exists, and does not hold {self.origin} that Primo "
                "fetched. Choose another --out, or pass --force."
            )
        return holding

    def drafted(self) -> Holding | None:
        return self._load(self._draft) if self._draft.exists() else None

    def rows(self, holding: Holding) -> pd.DataFrame:
        holding.parts[:] = [self.read(pd.concat(holding.parts, ignore_index=True))]
        return holding.parts[0]

    def extend(self, holding: Holding, pages: Iterable[Page], settled: date) -> None:
        """Add pages as they come. Days after `settled` may still change, and are asked again."""
        with self._drafting(holding) as checkpoint:
            for rows, through in pages:
                if rows is not None and len(rows):
                    holding.parts.append(rows)
                holding.end = max(holding.end, min(through, settled))
                checkpoint()

    def publish(self, holding: Holding) -> None:
        # A file without its record would be taken for a user's own. This one claims no days.
        self._write_record(self.path, Holding(holding.start, holding.start - DAY))
        self._save(self.path, holding)
        self.discard_draft()

    def discard_draft(self) -> None:
        self._draft.unlink(missing_ok=True)
        provenance_path(self._draft).unlink(missing_ok=True)

    @contextmanager
    def _drafting(self, holding: Holding) -> Iterator[Callable[[], None]]:
        saved_at, saved_end = time.monotonic(), holding.end

        def save(wait: float) -> None:
            nonlocal saved_at, saved_end
            if holding.parts and holding.end > saved_end and time.monotonic() >= saved_at + wait:
                self._save(self._draft, holding)
                saved_at, saved_end = time.monotonic(), holding.end

        try:
            yield lambda: save(_SECONDS_BETWEEN_DRAFTS)
        except BaseException:
            save(0)
            raise

    def _load(self, path: Path) -> Holding | None:
        try:
            record = Record.model_validate_json(provenance_path(path).read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError as error:
            raise invalid_settings(provenance_path(path), error) from None
        if record.origin != self.origin:
            return None
        rows = self.read(path)
        # Any day may have lost the deleted rows, so none counts as covered.
        end = record.start - DAY if len(rows) < record.rows else record.end
        return Holding(record.start, end, [rows])

    def _save(self, path: Path, holding: Holding) -> None:
        write_table(self.rows(holding), path)
        self._write_record(path, holding)

    def _write_record(self, path: Path, holding: Holding) -> None:
        rows = sum(map(len, holding.parts))
        record = Record(origin=self.origin, rows=rows, start=holding.start, end=holding.end)
        with written_whole(provenance_path(path)) as draft:
            draft.write_text(record.model_dump_json(indent=2) + "\n")


def checked_tickers(tickers: Sequence[str]) -> list[str]:
    """Tickers in upper case, each once, and each fit to be a file's name."""
    names = [name.strip().upper() for name in ([tickers] if isinstance(tickers, str) else tickers)]
    for name in names:
        if not re.fullmatch(r"\^?[A-Z0-9][A-Z0-9.=&_-]{0,23}", name):
            raise InputError(f"{name!r} is not a ticker. Write them like CRM, BRK-B or ^DJI.")
    if not names:
        raise InputError("No tickers were named. Name some, as in --tickers CRM,NFLX.")
    return list(dict.fromkeys(names))


def checked_period(
    start: date | str | None, end: date | str | None, default: date
) -> tuple[date, date]:
    """The days to fetch, both included. The end is today at the latest."""

    def day(value: date | str) -> date:
        with suppress(ValueError):
            if (read := datetime.fromisoformat(str(value)).date()) >= EARLIEST.date():
                return read
        raise InputError(f"{value!r} is not a date. Write it like 2024-01-31.")

    first = default if start is None else day(start)
    last = now().date() if end is None else min(day(end), now().date())
    if first > last:
        raise InputError(f"The start, {first}, is after the end, {last}. Check --start and --end.")
    return first, last


def run_jobs(jobs: dict[str, Callable[[], str]]) -> None:
    """Run each named job and report it. One that fails does not stop the others."""
    failures, waiting = [], list(jobs)
    with progress_bar() as bar:
        for name in bar.track(jobs, description="Fetching"):
            waiting.remove(name)
            try:
                console.print(f"{name}: {jobs[name]()}")
            except InputError as error:
                failures.append(f"{name}: {error}")
                if isinstance(error, Blocked):
                    failures += [f"Not tried: {', '.join(waiting)}."] * bool(waiting)
                    break
    if failures:
        advice = "Their files are unchanged. Running the command again continues from here."
        raise VendorError("\n".join(["Some downloads failed.", *failures, advice]))
