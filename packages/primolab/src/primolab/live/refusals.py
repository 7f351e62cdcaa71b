"""Mistakes that know which argument they are about, for the HTTP service to point at."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from qtcore.errors import InputError


class Refusal(InputError):
    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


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
