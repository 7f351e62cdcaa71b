"""An index's members by date, from a public list."""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pandas as pd

from qtcore.errors import InputError, unknown_name
from qtcore.reading import read_universe
from qtcore.storage.files import refuse_overwrite, sha256, written_whole
from qtcore.storage.provenance import provenance_path
from qtcore.storage.writing import check_suffix, write_table
from qtcore.vendors.calls import VendorError
from qtcore.vendors.clients.github import GitHub
from qtcore.vendors.periods import today


class MemberList(NamedTuple):
    """A file of spells on GitHub, and roughly how many members the index has."""

    repository: str
    path: str
    licence: str
    size: int

    @property
    def credit(self) -> str:
        return f"github.com/{self.repository} ({self.licence} licence)"


INDEXES = {"sp500": MemberList("fja05680/sp500", "master/sp500_ticker_start_end.csv", "MIT", 500)}


def fetch_members(index: str, out: str | os.PathLike[str], *, force: bool = False) -> pd.DataFrame:
    """Download the dated list of an index's members, or replace an earlier download of it.

    Parameters
    ----------
    index
        "sp500", whose list since 1996 is kept by github.com/fja05680/sp500 (MIT licence).
    out
        The file to write, whose name ends in .csv, .jsonl or .parquet. Its credit is written beside
        it, in a file whose name adds `.meta.json`.
    force
        Also replace a file that is not an unchanged download.

    Returns
    -------
    DataFrame
        The spells of membership, as `read_universe` returns them.
    """
    if index not in INDEXES:
        raise unknown_name("index", index, INDEXES)
    source, path = INDEXES[index], Path(out)
    check_suffix(path)
    record = provenance_path(path)
    unchanged = path.exists() and record.exists() and sha256(path).encode() in record.read_bytes()
    refuse_overwrite(path, force or unchanged)

    with GitHub() as github, TemporaryDirectory() as scratch:
        copy = Path(scratch, "members.csv")
        copy.write_bytes(github.file([source.repository], source.path))
        try:
            spells = read_universe(copy)
        except InputError as fault:
            raise VendorError(str(fault).replace(str(copy), source.credit)) from None
    # The list changes too often for a checksum, but one that was cut short lacks members.
    current = int(spells["end_date"].isna().sum())
    if abs(current - source.size) > 0.03 * source.size:
        raise VendorError(
            f"{source.credit} lists {current} present members, not about {source.size}. "
            "The download was discarded. Try again later."
        )
    write_table(spells, path)
    facts = {"origin": source.credit, "fetched": str(today()), "sha256": sha256(path)}
    with written_whole(record) as draft:
        draft.write_text(json.dumps({"format_version": 1} | facts, indent=2) + "\n")
    return spells
