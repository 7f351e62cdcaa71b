"""Scoring on a Ray cluster: one replica of the model on each GPU."""

import json
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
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
from primolab.training.cluster import RETRIES, check_version, connected, our_version, unpack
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
        self._idle: list[Any] = []
        self._calls: dict[Any, Any] = {}  # the replica that each call is out on
        self._deaths = 0

    def fit(self, day: TickerDay) -> TickerDay:
        return self._local.fit(day)

    def batches(self, days: Sequence[TickerDay]) -> Iterator[dict[TickerDay, Scores]]:
        with connected() as ray:
            if self._files is None:
                self._files = self._upload(ray)
                for _ in range(self._count):
                    self._start(ray)
            # Only a loaded model knows how many days fit a batch, so the first call is to plan.
            waiting, left = deque([("plan", list(days))]), set(days)
            asked: dict[Any, tuple[str, list[TickerDay]]] = {}
            while left:
                while waiting and self._idle:
                    replica, (method, batch) = self._idle.pop(), waiting.popleft()
                    call = getattr(replica, method).remote(batch)
                    self._calls[call], asked[call] = replica, (method, batch)
                (call,), _ = ray.wait(list(self._calls))
                replica, work = self._calls.pop(call), asked.pop(call, None)
                try:
                    answer = ray.get(call)
                except ray.exceptions.RayActorError:
                    self._deaths += 1
                    if self._deaths > RETRIES * self._count:
                        raise
                    waiting.extendleft([work] if work else [])
                    self._start(ray)
                    continue
                self._idle.append(replica)
                if work and work[0] == "plan":
                    waiting.extend(("score", batch) for batch in answer)
                elif work:
                    left.difference_update(answer)
                    yield answer

    def _start(self, ray: Any) -> None:
        """Ask for a replica. It gets work once loaded, so one that finds no GPU holds up none."""
        replica = ray.remote(**self._share)(_Replica).remote()
        source = self._local.source
        call = replica.load.remote(
            source.name, self._files, source.revision, self._options, our_version()
        )
        self._calls[call] = replica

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

    def plan(self, days: list[TickerDay]) -> list[list[TickerDay]]:
        return self.scorer.plan(days)

    def score(self, days: list[TickerDay]) -> dict[TickerDay, Scores]:
        return {day: row for batch in self.scorer.batches(days) for day, row in batch.items()}


def _best_dtype(primo_version: str) -> torch.dtype:
    check_version(primo_version)
    return best_dtype(best_device())
