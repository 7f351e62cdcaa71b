"""Calls to a vendor: paced, retried, and with its key kept out of every message."""

import logging
import os
import time
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar

import httpx

from qtcore.errors import InputError
from qtcore.progress import console
from qtcore.reading.records import parse_json
from qtcore.remote import TransientError, excerpt, hide_keys, read_key, retry

Reply = TypeVar("Reply")


class VendorError(InputError):
    """A vendor did not give what was asked for. The message says why."""


class Blocked(VendorError):
    """A failure that every other ticker would meet too, such as a spent quota or a bad key."""


class Passing(VendorError, TransientError):
    """A failure that another attempt may not meet."""


class Unreachable(Passing, Blocked):
    attempts = 3


class Throttled(Passing, Blocked):
    # The waits add up to more than the minute over which vendors count calls.
    attempts = 7
    response: httpx.Response | None = None


class Pacer:
    """Keeps calls a number of seconds apart, and repeats those that fail in passing."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._next_call = 0.0

    def call(self, request: Callable[[], Reply]) -> Reply:
        def paced() -> Reply:
            time.sleep(max(0.0, self._next_call - time.monotonic()))
            self._next_call = time.monotonic() + self._seconds
            return request()

        return retry(
            paced, sleep=time.sleep, announce=lambda error: console.print(f"{error} Trying again.")
        )


class Service:
    """A vendor's HTTP service. Subclasses say where it is and how it words its refusals."""

    name: str
    address: str
    # PRIMO_<variable>_URL replaces the address, and <variable>_API_KEY holds the key.
    variable: str
    seconds_between_calls = 0.0
    needs_key = True

    def __init__(self) -> None:
        self.key = self._key() if self.needs_key else ""
        self._pacer = Pacer(self.seconds_between_calls)
        setting = f"PRIMO_{self.variable}_URL"
        try:
            address = httpx.URL(os.environ.get(setting) or self.address)
        except httpx.InvalidURL:
            raise InputError(f"{setting} is not an address. Correct it, or unset it.") from None
        self._http = httpx.Client(base_url=address, timeout=30, follow_redirects=not self.needs_key)

    def __enter__(self) -> Self:
        logging.getLogger("httpx").addFilter(self._redact_record)
        return self

    def __exit__(self, *_: object) -> None:
        logging.getLogger("httpx").removeFilter(self._redact_record)
        self._http.close()

    def get(
        self,
        path: str,
        interpret: Callable[[httpx.Response], Reply],
        params: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Reply:
        def once() -> Reply:
            try:
                response = self._http.get(path, params=params, headers=headers)
            except httpx.HTTPError as error:
                lost = isinstance(
                    error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError
                )
                cause = self.quoted(str(error) or type(error).__name__)
                failure = Unreachable if lost else Passing
                raise failure(f"The connection to {self.name} failed ({cause}).") from None
            if response.status_code == httpx.codes.TOO_MANY_REQUESTS:
                throttled = Throttled(f"{self.name}'s rate limit was reached (HTTP 429).")
                throttled.response = response
                raise throttled
            if response.is_server_error:
                raise Passing(f"{self.name} is out of order (HTTP {response.status_code}).")
            return interpret(response)

        return self._pacer.call(once)

    def document(self, response: httpx.Response) -> Any:
        """The JSON of a successful reply."""
        if not response.is_success:
            said = self.quoted(response.text)
            raise VendorError(f"{self.name} refused with HTTP {response.status_code}: {said}")
        try:
            return parse_json(response.text)
        except ValueError:
            raise Passing(f"{self.name}'s reply was not JSON.") from None

    def quoted(self, text: object) -> str:
        """A vendor's words for a message: short, on one line, and without the key."""
        return excerpt(text, [self.key])

    def _redact_record(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = hide_keys(record.getMessage(), [self.key]), None
        return True

    def _key(self) -> str:
        variable = f"{self.variable}_API_KEY"
        key = read_key(variable)
        if not key:
            raise InputError(f"{self.name} needs a key. Set the environment variable {variable}.")
        return key
