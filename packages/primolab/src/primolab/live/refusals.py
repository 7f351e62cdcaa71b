"""Mistakes that know which argument they are about, for the HTTP service to point at."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date

from qtcore.errors import InputError


class Refusal(InputError):
    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


class StalePrices(Refusal):
    """All prices have ended. `last_session` is the latest whose decision they would serve."""

    def __init__(self, message: str, last_session: date) -> None:
        super().__init__("prices", message)
        self.last_session = last_session


class TooEarly(Refusal):
    """A session's bar cannot exist yet. `latest` is the last session whose bar can."""

    def __init__(self, message: str, latest: date) -> None:
        super().__init__("session", message)
        self.latest = latest


@contextmanager
def about(field: str) -> Iterator[None]:
    try:
        yield
    except Refusal:
        raise
    except (InputError, OSError) as error:
        raise Refusal(field, str(error)) from None


def some(tickers: Sequence[str]) -> str:
    return ", ".join(tickers[:10]) + (f" and {len(tickers) - 10} more" if tickers[10:] else "")
