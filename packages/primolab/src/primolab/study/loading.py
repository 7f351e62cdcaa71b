"""Reading a study from its TOML file, or from a run."""

import json
import re
import tomllib
from pathlib import Path

from primolab.study.definition import Study, parse_study
from primolab.study.migrations import migrate
from primolab.study.tables import BACKSLASHES
from qtcore.errors import InputError

THOUSANDS_OR_DECIMALS = re.compile(r"^\s*cash\s*=\s*([1-9]\d{0,2}\.\d{3})\b", re.MULTILINE)


def load_study(source: Study | str | Path) -> Study:
    """Read a study.

    Parameters
    ----------
    source
        A TOML file, whose paths are relative to it, or a run's run.json. A study is returned as it
        is.

    Returns
    -------
    Study
        The checked study. Its data files are not read yet.
    """
    if isinstance(source, Study):
        return source
    path = Path(source)
    try:
        text = path.read_text(encoding="utf-8-sig")
        tables = (
            migrate(json.loads(text))["study"] if path.suffix == ".json" else tomllib.loads(text)
        )
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        hint = f" Text needs quotes, a day is written 2024-07-31, and {BACKSLASHES}."
        raise InputError(f"{path} is not a study in TOML and UTF-8: {error}.{hint}") from None
    if found := THOUSANDS_OR_DECIMALS.search(text):
        raise InputError(
            f"{path}: market.cash: the point in {found[1]} may mark thousands or decimals. "
            "Write it like 25_000 or 25.5."
        )
    return parse_study(tables, path)
