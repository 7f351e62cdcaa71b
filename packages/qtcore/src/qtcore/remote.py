"""What every call to a remote service needs: retries, and keys that stay secret."""

import os
import random
import re
import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import tenacity

from qtcore.errors import InputError

Reply = TypeVar("Reply")

FIRST_WAIT_SECONDS = 1.0
_LONGEST_WAIT_SECONDS = 120
# Shorter "keys" are placeholders, such as "none", and hiding them would garble messages.
_SHORTEST_KEY = 5


class TransientError(Exception):
    """A failure that another attempt may not meet. `attempts` says how many it deserves."""

    attempts = 5


def retry(
    call: Callable[[], Reply],
    *,
    attempts: int = 7,
    sleep: Callable[[float], None] = time.sleep,
    announce: Callable[[BaseException], None] = lambda error: None,
) -> Reply:
    """Repeat a call while it fails transiently, and raise its last error.

    The waits double, with a little jitter, unless the reply's `Retry-After` asks for longer.

    Parameters
    ----------
    call
        The request.
    attempts
        The most attempts, unless the error is a `TransientError`, which has its own number.
    sleep
        Waits for a number of seconds. It may raise to give up.
    announce
        Is given each error that leads to another attempt.

    Returns
    -------
    What `call` returns.
    """

    def error(state: Any) -> BaseException:
        return state.outcome.exception()

    def wait(state: Any) -> float:
        backoff = FIRST_WAIT_SECONDS * 2 ** (state.attempt_number - 1) * random.uniform(1, 1.25)
        return min(max(backoff, _requested_wait(error(state))), _LONGEST_WAIT_SECONDS)

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(is_transient),
        stop=lambda state: state.attempt_number >= getattr(error(state), "attempts", attempts),
        wait=wait,
        before_sleep=lambda state: announce(error(state)),
        sleep=sleep,
        reraise=True,
    )(call)


def is_transient(error: BaseException) -> bool:
    """Whether an error, from Primo or from any provider's client, is worth another attempt."""
    status = getattr(error, "status_code", None)
    if isinstance(status, int):
        out_of_credit = getattr(error, "code", None) == "insufficient_quota"
        return (status in (408, 409, 429) or status >= 500) and not out_of_credit
    # Clients wrap the transport's errors in classes of their own.
    kinds = " ".join(kind.__name__ for kind in type(error).__mro__)
    return isinstance(error, TransientError) or "Connect" in kinds or "Timeout" in kinds


def _requested_wait(error: BaseException) -> float:
    asked = getattr(getattr(error, "response", None), "headers", {}).get("retry-after", "")
    return float(asked) if asked.replace(".", "", 1).isdecimal() else 0.0


def read_key(variable: str) -> str:
    """The key in an environment variable, or "" if it is not set."""
    key = os.environ.get(variable, "").strip()
    # HTTP clients quote a header that they cannot send.
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds characters that no key has. Set it again.")
    return key


def hide_keys(text: str, keys: Iterable[str]) -> str:
    """The text with `<key>` in place of each key, in whatever case it was repeated."""
    for key in keys:
        if len(key) >= _SHORTEST_KEY:
            text = re.sub(re.escape(key), "<key>", text, flags=re.IGNORECASE)
    return text


def excerpt(words: object, keys: Iterable[str] = ()) -> str:
    """A service's words, fit for a message: without the keys, short, and on one line."""
    text = hide_keys(str(words), keys)[:2000]
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())[:300]
