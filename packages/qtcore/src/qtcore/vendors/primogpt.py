"""The public files of PrimoGPT (Ive Botunac, MIT licence), and a study that needs no key."""

import hashlib
import os
from datetime import date
from functools import partial
from pathlib import Path

from qtcore.storage.files import refuse_overwrite, sha256, shipped, written_whole
from qtcore.storage.provenance import Provenance, provenance_path
from qtcore.vendors.calls import VendorError
from qtcore.vendors.clients.github import GitHub
from qtcore.vendors.prices import fetch_prices
from qtcore.vendors.tickers import run_downloads

COMMIT = "5a0954871134cc95b6c83f498d214e796736b99c"
# The authors' own, then a fork that holds the same commit.
REPOSITORIES = ("ivebotunac/PrimoGPT", "myevolve/PrimoGPT")
FOLDERS = {
    "features": "notebooks/6. PrimoRL trading with NLP features/data",
    "alpaca": "notebooks/1. Get and process data/data_for_train_primogpt",
}
CHECKSUMS = {
    "features/CRM_data.csv": "26f1cee130e88f9be71eeea159b455922ba249884730252681d53386a0a816aa",
    "features/NFLX_data.csv": "74a3e40eb8ed7b649207df10c569812b17609e201822e974966dce1b37d7c48f",
    "alpaca/AMD_data.json": "b09cf10087fc0ee0bc3199f55be1ec549c06324fbbf524c21e1ef4baa44c24e3",
    "alpaca/IBM_data.json": "50b4f0d51ca56716306d93258dc07fbaa30e8da04bf6fb09408e3e67b21520a4",
}
_PROVENANCE = Provenance(
    model="PrimoGPT (Llama 3.1 8B Instruct, fine-tuned by its authors)",
    prompt_version=f"PrimoGPT {COMMIT[:7]}",
    knowledge_cutoff=date(2023, 12, 31),
)
# The prices begin two years before the features, so that the indicators are warm.
_START, _END = date(2020, 1, 1), date(2025, 2, 28)
# Where the shipped study finds these files in a checkout.
_STUDY_PREFIX = "../downloads/primogpt/"


def fetch_primogpt(
    out: str | os.PathLike[str], *, prices: bool = True, force: bool = False
) -> Path:
    """Download the PrimoGPT authors' features and instruction data, with prices from Yahoo.

    Parameters
    ----------
    out
        The folder. Intact files are not downloaded again, and a study there is never replaced.
    prices
        Whether to fetch the prices too.
    force
        Replace data files that were changed.

    Returns
    -------
    Path
        A study file for these data, which is ready for `primo run`.
    """
    folder = Path(out)
    with GitHub() as github:
        run_downloads({name: partial(_download, github, name, folder, force) for name in CHECKSUMS})
    study = folder / "study.toml"
    if not study.exists():
        text = shipped("studies/primogpt.toml").read_text(encoding="utf-8")
        with written_whole(study) as draft:
            draft.write_text(text.replace(_STUDY_PREFIX, ""), encoding="utf-8")
    if prices:
        fetch_prices(["CRM", "NFLX"], folder / "prices", start=_START, end=_END, force=force)
    return study


def _download(github: GitHub, name: str, folder: Path, force: bool) -> str:
    path, (kind, file) = folder / name, name.split("/")
    intact = path.is_file() and sha256(path) == CHECKSUMS[name]
    if not intact:
        refuse_overwrite(path, force)
        content = github.file(REPOSITORIES, f"{COMMIT}/{FOLDERS[kind]}/{file}")
        if hashlib.sha256(content).hexdigest() != CHECKSUMS[name]:
            raise VendorError("The download does not match its checksum, and was discarded.")
        with written_whole(path) as draft:
            draft.write_bytes(content)
    if kind == "features" and not provenance_path(path).exists():
        with written_whole(provenance_path(path)) as draft:
            draft.write_text(_PROVENANCE.model_dump_json(indent=2) + "\n")
    return "up to date" if intact else f"saved in {path}"
