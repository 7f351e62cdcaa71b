"""The folder of runs, each opened once and again whenever its files or its data change."""

import os
import threading
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from primogpt.inference.backend import Backend
from primolab.evaluation.finished import FinishedRun
from primolab.live.decision import Decision
from primolab.live.desk import Desk
from primolab.live.refusals import about
from primolab.store.manifest import FILE_NAME, REPORT, Manifest
from primolab.store.saved import SavedRun
from qtcore.errors import InputError
from qtcore.storage.provenance import provenance_path


@dataclass(frozen=True)
class DataFiles:
    """The latest data for every run that is served. By default each reads its study's files.

    Attributes
    ----------
    prices
        A file or folder of daily bars.
    features
        The feature files.
    news
        Articles to score with the service's model, in place of `features`.
    companies
        Facts about the companies, for the model's prompts.
    timezone
        The time zone of times that have none.
    universe
        The dated members.
    context
        The files of context.
    accept
        Findings of the price checks to accept, as under [audit] in a study.
    paths
        Every file and folder that is named here.
    """

    prices: Path | None = None
    features: Path | list[Path] | None = None
    news: Path | None = None
    companies: Path | None = None
    timezone: str | None = None
    universe: Path | None = None
    context: Path | list[Path] | None = None
    accept: Sequence[str] = ()

    @property
    def paths(self) -> list[Path]:
        given = [self.prices, self.features, self.news, self.companies, self.universe, self.context]
        lists = (one if isinstance(one, list) else [one] for one in given if one)
        return [Path(path) for paths in lists for path in paths]


class UnknownRun(LookupError):
    pass


@dataclass
class _Opened:
    stamp: Hashable
    run: SavedRun
    desk: Desk | None = None
    data_stamp: Hashable = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class RunFolders:
    def __init__(self, folder: str | Path, data: DataFiles, scorer: Backend | None) -> None:
        self.folder, self._data, self._scorer = Path(folder).resolve(), data, scorer
        if not self.folder.is_dir() or (self.folder / FILE_NAME).exists():
            raise InputError(f"{folder} is not a folder of runs. Name the folder that holds them.")
        if data.news and (data.features or not scorer):
            raise InputError("--news needs --model, and takes the place of --features.")
        for path in data.paths:
            if not path.exists():
                raise InputError(f"{path} does not exist. Check the path.")
        self._opened: dict[str, _Opened] = {}
        self._lock = threading.Lock()

    def describe(self) -> list[dict[str, Any]]:
        """Each run that can be opened."""
        runs = []
        for name in sorted(path.name for path in self.folder.iterdir()):
            with suppress(UnknownRun, InputError, OSError):
                manifest = Manifest.read(self.file(name, FILE_NAME).parent)
                study = manifest.study
                data, market, agent = study.data, study.market, study.agent
                runs.append(
                    {"name": name, "verdict": self._headline(name), "refit": bool(manifest.refit)}
                    | {"tickers": manifest.tickers, "test": data.test}
                    | market.model_dump(include={"env", "fill", "per_ticker"})
                    | (agent.model_dump(include={"algorithm", "seeds"}) if agent else {})
                )
        return runs

    def _headline(self, name: str) -> str | None:
        with suppress(UnknownRun, InputError):
            return FinishedRun(self.file(name, REPORT).parent).verdict["headline"]
        return None

    def file(self, name: str, file: str) -> Path:
        """A file of the run in a folder directly in ours. Links that lead out are not followed."""
        if Path(name).name == name and not name.startswith("."):
            with suppress(OSError, ValueError, RuntimeError):
                path = (self.folder / name / file).resolve()
                marked = (self.folder / name / FILE_NAME).is_file()
                if marked and path.is_relative_to(self.folder) and path.is_file():
                    return path
        self._opened.pop(name, None)
        raise UnknownRun(name)

    def decide(self, name: str, **account: Any) -> Decision:
        manifest = self.file(name, FILE_NAME)
        with self._lock, about("name"):
            opened, stamp = self._opened.get(name), _stamp(manifest)
            if opened is None or opened.stamp != stamp:
                opened = self._opened[name] = _Opened(stamp, SavedRun(manifest.parent))
        given = self._data
        watched = [*given.paths, *opened.run.study.files]
        with opened.lock:
            # Stamped before reading, so that a file caught half-written is read again.
            stamp = tuple(map(_stamp, [*watched, *map(provenance_path, watched)]))
            if opened.desk is None or opened.data_stamp != stamp:
                opened.desk = Desk(opened.run, **vars(given), model=self._scorer)
                opened.data_stamp = stamp
            return opened.desk.decide(**account)


def _stamp(path: Path) -> Hashable:
    """Changes whenever a file does, or any file in a folder."""
    try:
        files = list(os.scandir(path)) if path.is_dir() else [path]
        return frozenset(
            (file.name, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            for file in files
            for status in [file.stat()]
        )
    except OSError:
        return None
