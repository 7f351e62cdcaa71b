"""Rerun a paper's tables, and set the measured figures beside the published ones."""

from pathlib import Path

import pandas as pd

from primolab.reproductions import papers, sp500
from primolab.reproductions.reproduction import Reproduction
from primolab.training.local import Runner, run_locally
from qtcore.errors import InputError, unknown_name
from qtcore.storage.files import written_whole
from qtcore.storage.workspace import resumable
from qtcore.storage.writing import write_table

PAPERS = {
    "primo": papers.primo,
    "qtmrl": papers.qtmrl,
    "rl4fin": papers.rl4fin,
    "sp500": sp500.study_news,
}
DOWNLOADS = Path("data/downloads/papers")
SUMMARY = "summary.txt"


def reproduce(
    paper: str,
    out: str | Path,
    *,
    data: str | Path | None = None,
    features: str | Path | None = None,
    full: bool = False,
    seeds: int | None = None,
    runner: Runner = run_locally,
    force: bool = False,
) -> dict[str, pd.DataFrame]:
    """Rerun a paper's studies, and set the measured figures beside the published ones.

    Parameters
    ----------
    paper
        "primo", "qtmrl" or "rl4fin", or "sp500" for Primo's own study of whether news pays.
    out
        The folder for the runs, the tables as CSV files, and summary.txt.
    data
        A folder with the paper's data. Without one, whatever is missing is downloaded.
    features
        A model's scores for the five tickers of the Primo paper.
    full
        Train the paper's own agents for its own numbers of steps, which takes far longer.
    seeds
        The number of seeds of each agent, in place of five.
    runner
        Where to train. The default is this machine's cores.
    force
        Replace an earlier reproduction in `out`.

    Returns
    -------
    dict
        The paper's tables as DataFrames, by name.
    """
    if paper not in PAPERS:
        raise unknown_name("paper", paper, PAPERS)
    for given in filter(None, (data, features)):
        if not Path(given).exists():
            raise InputError(f"There is no {given}. Check the path, or leave the option out.")
    out, folder = Path(out), Path(data or DOWNLOADS).resolve()
    own = Path(features).resolve() if features else None
    work = f"{paper} {folder} {own} {full} {seeds}"
    with resumable(out, work, force, in_place=True, unlisted=["figures.csv"]) as workspace:
        reproduction = Reproduction(
            out, folder, data is None, own, full, runner, workspace.step, seeds
        )
        PAPERS[paper](reproduction)
        tables = reproduction.tables()
        for name, table in tables.items():
            write_table(table, out / f"{name}.csv")
        shown = [
            f"{name}\n{table.round(3).to_string(index=False, na_rep='')}"
            for name, table in tables.items()
        ]
        with written_whole(out / SUMMARY) as draft:
            draft.write_text("\n\n".join(["\n".join(reproduction.notes), *shown]) + "\n", "utf-8")
    return tables
