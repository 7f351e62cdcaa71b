"""The one error that means "the user can fix this", and ways to raise it."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class InputError(ValueError):
    """A mistake in what the user gave. The message names the file, the place and the remedy."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among the known ones."""
    choices = sorted(known)
    shown = choices if len(choices) <= 30 else get_close_matches(name, choices, n=5, cutoff=0)
    lead = "Choose from" if shown is choices else "The closest are"
    return InputError(f"Unknown {kind} {name!r}. {lead}: {', '.join(shown)}.")


def invalid_settings(source: object, error: "ValidationError") -> InputError:
    """Pydantic's complaints about `source`, one line for each key."""
    lines = []
    for fault in error.errors():
        key = ".".join(str(part) for part in fault["loc"])
        cause = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            cause = "unknown key; remove it or check its spelling"
        lines.append(f"{source}: {key}: {cause}" if key else f"{source}: {cause}")
    return InputError("\n".join(lines))


def require_extra(extra: str, *modules: str) -> None:
    """Refuse to go on unless the modules of an optional extra are installed."""
    if not all(find_spec(module) for module in modules):
        raise InputError(
            f'This needs the "{extra}" extra. In Primo\'s folder, run: pip install ".[{extra}]"'
        )
