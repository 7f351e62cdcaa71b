"""One model for many requests: those that wait together are scored together."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future

from primogpt.inference.backend import Backend
from primogpt.prompts.answers import Scores
from primogpt.prompts.days import TickerDay

MAX_WAITING = 64


class Busy(Exception):
    """A queue is full."""


class SharedScorer(Backend):
    """A scorer for many threads. Whichever gets the model next scores all that waits by then.

    No request is delayed to fill a batch, so a lone one is as fast as without sharing.
    """

    def __init__(self, scorer: Backend, max_waiting: int = MAX_WAITING) -> None:
        self.provenance, self._scorer, self._max_waiting = scorer.provenance, scorer, max_waiting
        self._waiting: list[tuple[Sequence[TickerDay], Future[dict[TickerDay, Scores]]]] = []
        self._queue_lock, self._model_lock = threading.Lock(), threading.Lock()

    def fit(self, day: TickerDay) -> TickerDay:
        return self._scorer.fit(day)

    def batches(self, days: Sequence[TickerDay]) -> Iterator[dict[TickerDay, Scores]]:
        if not days:
            return
        answer: Future[dict[TickerDay, Scores]] = Future()
        with self._queue_lock:
            if len(self._waiting) >= self._max_waiting:
                raise Busy
            self._waiting.append((days, answer))
            leads = len(self._waiting) == 1
        if leads:
            with self._model_lock:
                self._score_waiting()
        yield answer.result()

    def _score_waiting(self) -> None:
        with self._queue_lock:
            requests, self._waiting = self._waiting, []
        distinct = list(dict.fromkeys(day for days, _ in requests for day in days))
        try:
            scores = {
                day: row for part in self._scorer.batches(distinct) for day, row in part.items()
            }
        except Exception as error:
            for _, answer in requests:
                answer.set_exception(error)
        else:
            for days, answer in requests:
                answer.set_result({day: scores[day] for day in days})
