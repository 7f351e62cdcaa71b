"""Many calls to one model at once, with patience for its failures and its queue."""

import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

import httpx

from qtcore.errors import InputError
from qtcore.remote import excerpt, retry

Item = TypeVar("Item")
Reply = TypeVar("Reply")
# Makes one request, and repeats it while it fails transiently.
Patiently = Callable[[Callable[[], Any]], Any]

# OPENAI_API_KEY is for OpenAI alone: it is never sent to a server that the user names.
SERVER_KEY = "PRIMO_API_KEY"
MAX_CONCURRENCY = 512
# A call may wait its turn for any time, as long as the server answers others.
SILENCE_SECONDS = 600


def server_address(url: str) -> httpx.URL:
    """The address of an OpenAI-compatible server, such as vLLM or llama.cpp."""
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL:
        address = httpx.URL()
    is_web = address.scheme in ("http", "https") and address.host
    if not is_web or address.userinfo or address.query:
        raise InputError(
            "Give the server's address in the form http://localhost:8000/v1, and any key in "
            f"{SERVER_KEY}."
        )
    return address.copy_with(path="/v1") if address.path == "/" else address


class Caller:
    """`name` stands for the model in messages, which never show the `keys`."""

    def __init__(self, name: str, keys: list[str], concurrency: int) -> None:
        if not 1 <= concurrency <= MAX_CONCURRENCY:
            raise InputError(f"Choose a concurrency from 1 to {MAX_CONCURRENCY}.")
        self.name, self.keys, self.concurrency = name, keys, concurrency

    def map(
        self, work: Callable[[Item, Patiently], Reply], items: Iterable[Item]
    ) -> Iterator[tuple[int, Reply]]:
        """Each item's number and result, as they arrive.

        After a failure or Ctrl-C, the calls under way are awaited and yielded, since they are
        paid for, and then the failure is raised. A second Ctrl-C gives them up.
        """
        waiting, flight, running = enumerate(items), _Flight(), 0
        failure: BaseException | None = None
        try:
            while True:
                for number, item in islice(waiting, 0 if failure else self.concurrency - running):
                    flight.start(number, work, item)
                    running += 1
                if not running:
                    break
                try:
                    number, result = flight.next_result()
                except (KeyboardInterrupt, TimeoutError) as error:
                    if failure or isinstance(error, TimeoutError):
                        failure = failure or error
                        break
                    failure = error
                else:
                    running -= 1
                    if isinstance(result, Exception):
                        failure = failure or result
                    else:
                        yield number, result
                if failure:
                    flight.stop.set()
        finally:
            flight.stop.set()
        if failure:
            raise self._explained(failure) if isinstance(failure, Exception) else failure from None

    def _explained(self, error: Exception) -> InputError:
        if isinstance(error, InputError):
            return error
        status = getattr(error, "status_code", None)
        cause = excerpt(f"{type(error).__name__}: {error}", self.keys)
        remedy = "Check the model's name and the server"
        if status in (401, 403):
            # These replies quote the key, or a part of it.
            cause = f"the key was refused (HTTP {status})"
            remedy = f"Check the provider's key, or {SERVER_KEY} for a server of your own"
        elif status == 429:
            remedy = "Check your quota, or lower --concurrency"
        return InputError(
            f"{self.name} failed: {cause}\n"
            f"{remedy}, and run the command again. The answers so far are kept."
        )


class _Flight:
    """Calls under way. Their threads are daemons, so a silent server cannot keep Python alive."""

    def __init__(self) -> None:
        self.stop = threading.Event()
        self._results: queue.SimpleQueue[tuple[int, Any]] = queue.SimpleQueue()
        self._last_heard = time.monotonic()

    def start(self, number: int, work: Callable[[Item, Patiently], object], item: Item) -> None:
        def run() -> None:
            try:
                self._results.put((number, work(item, self._patiently)))
            except Exception as error:
                self._results.put((number, error))

        self._last_heard = time.monotonic()
        threading.Thread(target=run, daemon=True).start()

    def next_result(self) -> tuple[int, Any]:
        """The number of the next call to end, and its result or its error."""
        while True:
            try:
                return self._results.get(timeout=0.2)
            except queue.Empty:
                if time.monotonic() - self._last_heard > SILENCE_SECONDS:
                    raise TimeoutError(f"no reply for {SILENCE_SECONDS} seconds") from None

    def _patiently(self, request: Callable[[], Reply]) -> Reply:
        def attempt() -> Reply:
            try:
                return request()
            finally:
                self._last_heard = time.monotonic()

        self._pause(0)
        return retry(attempt, sleep=self._pause)

    def _pause(self, seconds: float) -> None:
        if self.stop.wait(seconds):
            raise InterruptedError
