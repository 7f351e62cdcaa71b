"""Scoring on a Ray cluster: one replica of the model on each GPU."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from primogpt.inference.backend import Backend
from primogpt.inference.local import Scorer
from primogpt.models.cards import CARD
from primogpt.models.hardware import best_device, best_dtype
from primogpt.models.identity import ADAPTER_CONFIG
from primogpt.models.source import ModelSource
from primogpt.prompts.answers import Scores
from primogpt.prompts.days import TickerDay
from primolab.training.ray_workers import RETRIES, check_version, connected, our_version, unpack
from qtcore.errors import InputError

# Where an adapter's files name its base model.
BASE_KEYS = {CARD: "base_model", ADAPTER_CONFIG: "base_model_name_or_path"}


class ReplicaScorer(Backend):
    """Hands out the very batches of a local run, and hands out again those of a replica that dies.

    A cluster without GPUs gets one replica for each node. This process loads no weights.
    """

    def __init__(self, model: str | Path, dtype: torch.dtype | None = None, **options: Any) -> None:
        with connected() as ray:
            nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
            gpus = sum(int(node.get("GPU", 0)) for node in nodes)
            cores = [node["CPU"] for node in nodes if node.get("CPU")] or [1]
            self._count = gpus or len(cores)
            self._share = {"num_gpus": 1} if gpus else {"num_cpus": min(cores)}
            # The number type is part of what the scores are, and only a worker knows its best.
            ask = ray.remote(max_retries=RETRIES, **self._share)(_best_dtype)
            device = torch.device("cuda" if gpus else "cpu")
            dtype = dtype or ModelSource(model).dtype(device, ray.get(ask.remote(our_version())))
        self._options: dict[str, Any] = options | {"dtype": dtype}
        self._local = Scorer(model, **self._options)
        self.provenance = self._local.provenance
        self._files: dict[str, Any] | None = None
        self._pool: Any = None
        self._loading: dict[Any, Any] = {}  # the replica that each call of `load` is out on
        self._deaths = 0

    def fit(self, day: TickerDay) -> TickerDay:
        return self._local.fit(day)

    def batches(self, days: Sequence[TickerDay]) -> Iterator[dict[TickerDay, Scores]]:
        with connected() as ray:
            if self._pool is None:
                self._pool, self._files = ray.util.ActorPool([]), self._files or self._upload(ray)
                for _ in range(self._count):
                    self._start(ray)
            try:
                # Only a loaded model knows how many days fit a batch.
                (plan,) = self._map(ray, "plan", [list(days)])
                yield from self._map(ray, "score", plan)
            except BaseException:
                # The pool would answer the next caller with this one's unfinished work.
                self._pool, self._loading = None, {}
                raise

    def _map(self, ray: Any, method: str, batches: list[list[TickerDay]]) -> Iterator[Any]:
        """Each batch's answer as it comes. The batches of replicas that died make another round."""
        unanswered = dict(enumerate(batches))
        while unanswered:
            for job in unanswered.items():
                self._pool.submit(lambda replica, job: getattr(replica, method).remote(*job), job)
            for _ in range(len(unanswered)):
                self._admit(ray)
                with self._replacing_the_dead(ray):
                    number, answer = self._pool.get_next_unordered()
                    del unanswered[number]
                    yield answer

    def _admit(self, ray: Any) -> None:
        """Add the replicas that have loaded to the pool, and wait for one if it has none."""
        while self._loading:
            loaded, _ = ray.wait(list(self._loading), timeout=0 if self._pool.has_next() else None)
            if not loaded:
                return
            replica = self._loading.pop(loaded[0])
            with self._replacing_the_dead(ray):
                ray.get(loaded[0])
                self._pool.push(replica)

    @contextmanager
    def _replacing_the_dead(self, ray: Any) -> Iterator[None]:
        try:
            yield
        except ray.exceptions.RayActorError:
            self._deaths += 1
            if self._deaths > RETRIES * self._count:
                raise
            self._start(ray)

    def _start(self, ray: Any) -> None:
        """Ask for a replica. It gets work once loaded, so one that finds no GPU holds up none."""
        replica = ray.remote(**self._share)(_Replica).remote()
        source = self._local.source
        call = replica.load.remote(
            source.name, self._files, source.revision, self._options, our_version()
        )
        self._loading[call] = replica

    def _upload(self, ray: Any) -> dict[str, Any]:
        """Put the model's folders in Ray's object store. Workers download a hub model."""
        source = self._local.source
        folders = {"model": Path(source.name)}
        if source.adapter:
            folders["base"] = Path(source.base)
        return {
            f"{part}/{path.name}": ray.put(path.read_bytes())
            for part, folder in folders.items()
            for path in folder.glob("*")
            if path.is_file()
        }


class _Replica:
    def load(
        self,
        name: str,
        files: dict[str, Any],
        revision: str | None,
        options: dict[str, Any],
        primo_version: str,
    ) -> None:
        check_version(primo_version)
        with connected() as ray, tempfile.TemporaryDirectory() as scratch:
            model, base = Path(scratch, "model"), Path(scratch, "base")
            for file, content in files.items():
                unpack({file: ray.get(content)}, Path(scratch))
            for file, key in BASE_KEYS.items():
                if base.exists() and (path := model / file).exists():
                    path.write_text(json.dumps(json.loads(path.read_bytes()) | {key: str(base)}))
            self.scorer = Scorer(model if files else name, **options).load()
        if self.scorer.source.revision != revision:
            raise InputError(f"A worker has another revision of {name}. Clear its hub cache.")

    def plan(self, number: int, days: list[TickerDay]) -> tuple[int, list[list[TickerDay]]]:
        return number, self.scorer.plan(days)

    def score(self, number: int, days: list[TickerDay]) -> tuple[int, dict[TickerDay, Scores]]:
        batches = self.scorer.batches(days)
        return number, {day: row for batch in batches for day, row in batch.items()}


def _best_dtype(primo_version: str) -> torch.dtype:
    check_version(primo_version)
    return best_dtype(best_device())
