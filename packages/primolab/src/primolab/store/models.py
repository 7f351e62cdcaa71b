"""The folder of one trained model, under a run's agents/."""

import json
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import pandas as pd

from primorl.learner import Learner, Model
from qtcore.errors import InputError
from qtcore.storage.files import sha256

CURVE, LOGS, CHECKSUMS = "curve.csv", "tensorboard", "checksums.json"
INPUTS = "inputs.csv"


class ModelKey(NamedTuple):
    """Which of a run's trained models this is."""

    strategy: str
    account: str
    seed: int
    fold: int

    @property
    def folder_name(self) -> str:
        strategy, account = self.strategy.replace("/", "_"), quote(self.account, safe="")
        return f"{strategy}_{account}_seed-{self.seed}_fold-{self.fold}"


def save_model(model: Model, folder: Path) -> None:
    """Save a model, its curve and its inputs' shares, with hashes that show any later change."""
    folder.mkdir(parents=True, exist_ok=True)
    model.save(folder)
    if model.curve is not None:
        model.curve.to_csv(folder / CURVE, index=False)
    if model.input_shares is not None:
        model.input_shares.rename("share").to_csv(folder / INPUTS, index_label="input")
    names = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    hashes = {
        name.as_posix(): sha256(folder / name)
        for name in names
        if name.parts[0] not in (LOGS, CHECKSUMS)
    }
    (folder / CHECKSUMS).write_text(json.dumps(hashes, indent=2))


def load_model(learner: Learner, folder: Path) -> Model:
    """Open a model, unless its files have changed. Runs of format 1 kept no hashes."""
    if (folder / CHECKSUMS).exists():
        try:
            hashes = dict(json.loads((folder / CHECKSUMS).read_bytes()))
        except (ValueError, TypeError):
            raise _damaged(folder / CHECKSUMS) from None
        for name, wanted in hashes.items():
            if sha256(folder / name) != wanted:
                raise _damaged(folder / name)
    return learner.load(folder)


def read_curve(folder: Path) -> pd.DataFrame | None:
    """A model's learning curve, if its learner draws one."""
    if not (path := folder / CURVE).exists():
        return None
    try:
        curve = pd.read_csv(path)
    except ValueError:
        raise _damaged(path) from None
    if "steps" not in curve or curve.empty:
        raise _damaged(path)
    return curve


def read_input_shares(folder: Path) -> pd.Series | None:
    """Each input's share of a model's decisions, if its learner tells them."""
    if not (path := folder / INPUTS).exists():
        return None
    try:
        table = pd.read_csv(path, dtype={"input": str, "share": float}, keep_default_na=False)
        return table.set_index("input")["share"]
    except (ValueError, KeyError):
        raise _damaged(path) from None


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} has changed since training. Restore it, or run the study again.")
