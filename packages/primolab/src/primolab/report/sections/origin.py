"""Which run this is, what it was made from, and how to make it again."""

from pathlib import Path

from primolab.evaluation.tables import TextTable
from primolab.report.blocks import (
    Block,
    Code,
    Facts,
    Section,
    Table,
    Text,
    caption,
    short,
)
from primolab.report.view import RunView

MAX_FILES = 30


def section(run: RunView) -> Section:
    origin, tables = run.origin, run.outcomes.study.model_dump(exclude_none=True)
    files = [[Path(path).name, digest] for path, digest in origin.hashes.items()]
    settings = {
        f"[{name}]": ", ".join(f"{key} = {short(value)}" for key, value in table.items())
        for name, table in tables.items()
    }
    blocks: list[Block] = [Text(f"This run was written on {origin.written:%Y-%m-%d at %H:%M} UTC.")]
    if files:
        blocks.append(Table(TextTable(["File", "SHA-256"], files[:MAX_FILES], labels=2)))
    blocks += [
        caption(
            f"These are the first {MAX_FILES} of {len(files):,} files." * (len(files) > MAX_FILES),
            "run.json holds the whole study, every file's hash and the libraries' versions.",
        ),
        Facts(settings),
    ]
    if origin.rerun:
        blocks += [caption("To run it again:"), Code(origin.rerun)]
    else:
        blocks.append(
            Text(
                "A script made this run with functions of its own, which are not stored. "
                "Run that script again."
            )
        )
    return Section("How this run was made", blocks)
