"""Calls to a vendor: paced, retried, and with its key kept out of every message."""

import logging
import os
import re
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, Self, TypeVar

import httpx

from qtcore.errors import InputError
from qtcore.progress import console
from qtcore.reading.formats.records import parse_json
from qtcore.remote import TransientError, excerpt, hide_keys, read_key, retry

Reply = TypeVar("Reply")

TIMEOUT_SECONDS = 30
# What httpx, requests and curl say when a host cannot be reached at all.
_NO_ROUTE = re.compile(
    r"ConnectError|ConnectTimeout|ProxyError|DNSError|resolve|refused|to connect"
)


class VendorError(InputError):
    """A vendor did not give what was asked for. The message says why."""


class NoData(VendorError):
    """The vendor answered, and has nothing for the ticker."""


class Blocked(VendorError):
    """A failure that every other ticker would meet too, such as a spent quota or a bad key."""


class TemporaryFailure(VendorError, TransientError):
    """A failure that another attempt may not meet."""


class Unreachable(TemporaryFailure, Blocked):
    attempts = 3


class Throttled(TemporaryFailure, Blocked):
    # The waits add up to more than the minute over which vendors count calls.
    attempts = 7
    response: Any = None


def connection_failure(vendor: str, error: Exception, keys: Iterable[str] = ()) -> VendorError:
    """A slow or dropped reply fails one ticker. A host that is out of reach fails them all."""
    failure = Unreachable if _NO_ROUTE.search(repr(error)) else TemporaryFailure
    cause = excerpt(error, keys) or type(error).__name__
    return failure(f"The connection to {vendor} failed ({cause}).")


def transient_refusal(vendor: str, response: Any) -> VendorError | None:
    """The failure of a reply that reports a rate limit or an outage."""
    if response.status_code == httpx.codes.TOO_MANY_REQUESTS:
        throttled = Throttled(f"{vendor}'s rate limit was reached (HTTP 429).")
        throttled.response = response
        return throttled
    if httpx.codes.is_server_error(response.status_code):
        return TemporaryFailure(f"{vendor} is out of order (HTTP {response.status_code}).")
    return None


def required_key(vendor: str, variable: str) -> str:
    if not (key := read_key(variable)):
        raise InputError(f"{vendor} needs a key. Set the environment variable {variable}.")
    return key


def address_of(variable: str, default: str) -> str:
    """A service's address, which PRIMO_<variable>_URL replaces."""
    setting = f"PRIMO_{variable}_URL"
    with suppress(httpx.InvalidURL):
        if (address := httpx.URL(os.environ.get(setting) or default)).host:
            return str(address)
    raise InputError(f"{setting} is not an address. Correct it, or unset it.")


class Pacer:
    """Keeps calls a number of seconds apart, and repeats those that fail transiently."""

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
    # <variable>_API_KEY holds the key.
    variable: str
    seconds_between_calls = 0.0
    needs_key = True

    def __init__(self) -> None:
        self.key = required_key(self.name, f"{self.variable}_API_KEY") if self.needs_key else ""
        self._pacer = Pacer(self.seconds_between_calls)
        self._http = httpx.Client(
            base_url=address_of(self.variable, self.address),
            timeout=TIMEOUT_SECONDS,
            follow_redirects=not self.needs_key,
        )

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
                raise connection_failure(self.name, error, [self.key]) from None
            if failure := transient_refusal(self.name, response):
                raise failure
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
            raise TemporaryFailure(f"{self.name}'s reply was not JSON.") from None

    def quoted(self, text: object) -> str:
        """A vendor's words for a message: short, on one line, and without the key."""
        return excerpt(text, [self.key])

    def _redact_record(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = hide_keys(record.getMessage(), [self.key]), None
        return True
