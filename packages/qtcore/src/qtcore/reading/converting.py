"""Any supported files as one file in Primo's own form."""

import os
from collections import Counter
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from qtcore.errors import unknown_name
from qtcore.progress import console
from qtcore.reading.context import read_context
from qtcore.reading.features import read_features
from qtcore.reading.members import read_universe
from qtcore.reading.news import read_news
from qtcore.reading.prices.bars import read_prices
from qtcore.reading.sources import Source, source_files
from qtcore.storage.files import refuse_overwrite, written_whole
from qtcore.storage.provenance import Provenance, provenance_path, read_provenance
from qtcore.storage.writing import check_suffix, write_table

Kind = Literal["prices", "news", "features", "context", "universe"]

_READERS: dict[str, Any] = {
    "prices": read_prices,
    "news": read_news,
    "features": read_features,
    "context": read_context,
    "universe": read_universe,
}


def convert(
    kind: Kind, source: Source, out: str | os.PathLike[str], *, force: bool = False, **options: Any
) -> pd.DataFrame:
    """Read any supported files, and write them as one file in Primo's own form.

    Features keep the record of their model, from which a study tells what the model may remember.

    Parameters
    ----------
    kind
        "prices", "news", "features", "context" or "universe".
    source
        A file, a folder, a list of either, or a DataFrame.
    out
        The file to write, whose name ends in .csv, .jsonl or .parquet.
    force
        Replace an existing file.
    **options
        The options of `read_prices`.

    Returns
    -------
    DataFrame
        The table that was written.
    """
    if kind not in _READERS:
        raise unknown_name("kind of data", kind, _READERS)
    out = Path(out)
    check_suffix(out)
    refuse_overwrite(out, force)
    rows = _READERS[kind](source, **options)
    record = _common_record(source, out) if kind == "features" else None
    with written_whole(out) as draft:
        write_table(rows, draft)
        if record is None:
            provenance_path(out).unlink(missing_ok=True)
        else:
            with written_whole(provenance_path(out)) as beside:
                beside.write_text(record.model_dump_json(indent=2) + "\n", encoding="utf-8")
    return rows


def _common_record(source: Source, out: Path) -> Provenance | None:
    files = source_files(source)
    records = [record for file in files for record in read_provenance(file)]
    if not records:
        return None
    kinds = {record.model_dump_json(exclude={"summary", "fingerprint"}) for record in records}
    if len(kinds) > 1 or len(records) < len(files):
        console.print(
            f"The files were not all scored alike, so {out} has no record of a model, and a study "
            "cannot check its dates. Give a study the files' folder instead."
        )
        return None
    counts: Counter[str] = Counter()
    for record in records:
        counts.update(record.summary)
    return records[0].model_copy(update={"summary": dict(counts)})
