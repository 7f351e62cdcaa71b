"""One ticker's downloaded file, a record of what it covers, and the draft that resumes it."""

import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import pandas as pd
from pydantic import BaseModel, ValidationError

from qtcore.errors import InputError, invalid_settings
from qtcore.progress import console
from qtcore.reading.cells.times import NEW_YORK
from qtcore.storage.files import sha256, written_whole
from qtcore.storage.provenance import provenance_path
from qtcore.storage.writing import write_table
from qtcore.vendors.interface import Page
from qtcore.vendors.periods import DAY, Span, days_in, spans_of, today

FORMAT_VERSION = 2
# Vendors add and correct rows a day or two late, so the newest days are asked for again.
UNSETTLED = 3 * DAY
_SECONDS_BETWEEN_DRAFTS = 60


class DownloadRecord(BaseModel):
    """Where a file's rows came from, and which days are complete: all but the `gaps`."""

    format_version: int = 1
    origin: str
    rows: int = 0
    start: date
    end: date
    gaps: list[Span] = []
    zone: str = NEW_YORK
    sha256: str | None = None


@dataclass
class Download:
    """The rows at hand for the days from `start` to `end`, of which the `covered` are complete."""

    start: date
    end: date
    covered: set[date] = field(default_factory=set)
    parts: list[pd.DataFrame] = field(default_factory=list)
    zone: str = NEW_YORK
    format_version: int = FORMAT_VERSION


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

    def updated_at(self) -> float:
        """When the file was last fetched. The stalest go first, so a quota reaches them all."""
        record = provenance_path(self.path)
        return record.stat().st_mtime if record.exists() else 0.0

    def stored(self) -> Download | None:
        """What the file holds. Unless forced, one that a like fetch did not write is refused."""
        if self.force or not self.path.exists():
            return None
        try:
            download = self._load(self.path)
        except InputError as damage:
            raise InputError(f"{damage}\nPass --force to fetch it afresh.") from None
        if download is None:
            raise InputError(
                f"{self.path} already exists, and does not hold {self.origin} that Primo "
                "fetched. Choose another --out, or pass --force."
            )
        return download

    def drafted(self) -> Download | None:
        return self._load(self._draft) if self._draft.exists() else None

    def rows(self, download: Download) -> pd.DataFrame:
        """The rows at hand, joined by the reader, so that they meet the same checks as a file."""
        try:
            download.parts[:] = [self.read(pd.concat(download.parts, ignore_index=True))]
        except InputError as fault:
            raise InputError(str(fault).replace("the DataFrame", self.origin)) from None
        return download.parts[0]

    def extend(self, download: Download, pages: Iterable[Page]) -> None:
        """Add pages as they come, and keep a draft of them now and then and on any failure."""
        saved_at, saved_days = time.monotonic(), len(download.covered)

        def save_draft() -> None:
            nonlocal saved_at, saved_days
            if download.parts and len(download.covered) > saved_days:
                self.rows(download)
                self._save(self._draft, download)
                saved_at, saved_days = time.monotonic(), len(download.covered)

        try:
            for rows, (first, last), zone in pages:
                if rows is not None:
                    download.parts.append(rows)
                    download.zone = zone
                download.covered |= days_in(first, min(last, today() - UNSETTLED))
                if time.monotonic() >= saved_at + _SECONDS_BETWEEN_DRAFTS:
                    save_draft()
        except BaseException:
            with suppress(InputError):
                save_draft()
            raise

    def publish(self, download: Download) -> None:
        """Replace the file with a download whose `rows` have been joined."""
        self._keep_edits()
        # A file without its record would be taken for a user's own. This one claims no days.
        self._write_record(self.path, Download(download.start, download.end), checksum=None)
        self._save(self.path, download)
        self.discard_draft()

    def discard_draft(self) -> None:
        self._draft.unlink(missing_ok=True)
        provenance_path(self._draft).unlink(missing_ok=True)

    def _keep_edits(self) -> None:
        """Copy a file that was edited since its download, under a name that no reader takes."""
        record = None if self.force or not self.path.exists() else self._record(self.path)
        if record and record.sha256 not in (None, checksum := sha256(self.path)):
            copy = self.path.with_name(f"{self.path.name}.edited-{checksum[:8]}")
            with written_whole(copy) as draft:
                shutil.copyfile(self.path, draft)
            console.print(f"{self.path} was edited. That version is kept as {copy.name}.")

    def _record(self, path: Path) -> DownloadRecord | None:
        try:
            record = DownloadRecord.model_validate_json(provenance_path(path).read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError as error:
            raise invalid_settings(provenance_path(path), error) from None
        if record.format_version > FORMAT_VERSION:
            raise InputError(f"{path} was fetched by a newer Primo. Upgrade Primo to update it.")
        return record

    def _load(self, path: Path) -> Download | None:
        record = self._record(path)
        if record is None or record.origin != self.origin:
            return None
        rows = self.read(path)
        covered = days_in(record.start, record.end).difference(*(days_in(*g) for g in record.gaps))
        if len(rows) < record.rows:  # Any day may have lost the deleted rows.
            covered = set()
        return Download(
            record.start, record.end, covered, [rows], record.zone, record.format_version
        )

    def _save(self, path: Path, download: Download) -> None:
        write_table(pd.concat(download.parts), path)
        self._write_record(path, download, sha256(path))

    def _write_record(self, path: Path, download: Download, checksum: str | None) -> None:
        end = max(download.covered, default=download.end)
        record = DownloadRecord(
            format_version=FORMAT_VERSION,
            origin=self.origin,
            rows=sum(map(len, download.parts)),
            start=download.start,
            end=end,
            gaps=spans_of(days_in(download.start, end) - download.covered),
            zone=download.zone,
            sha256=checksum,
        )
        with written_whole(provenance_path(path)) as draft:
            draft.write_text(record.model_dump_json(indent=2) + "\n")
