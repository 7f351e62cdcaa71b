"""Copies and fingerprints of the functions that a script brings."""

import hashlib
import inspect
import io
import pickle
import site
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import cloudpickle

from qtcore.errors import InputError

Own = TypeVar("Own")
PRIMO = {"qtcore", "primogpt", "primorl", "primolab"}


def fresh_copy(own: Own) -> Own:
    """A copy of a strategy or reward that shares no state with it, not even a closure's."""
    return pickle.loads(_Pickler().pickled(own))


def fingerprint(own: object) -> str:
    """A hash that changes with `own`, and with the user's modules that it is imported from."""
    pickler = _Fingerprinter()
    digest = hashlib.sha256(pickler.pickled(own))
    # A pickle holds only the name of what was imported.
    for _, module in sorted(pickler.modules.items()):
        digest.update(Path(inspect.getfile(module)).read_bytes())
        constants = {
            name: value for name, value in vars(module).items() if isinstance(value, int | float)
        }
        digest.update(repr(constants).encode())
    return digest.hexdigest()


class _Pickler(cloudpickle.Pickler):
    def __init__(self) -> None:
        self.buffer = io.BytesIO()
        super().__init__(self.buffer)

    def pickled(self, own: object) -> bytes:
        try:
            self.dump(own)
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(
                f"Each account and seed needs its own copy of {own!r}, which cannot be made: "
                f"{error}. Open files and connections inside the function that uses them."
            ) from None
        return self.buffer.getvalue()


class _Fingerprinter(_Pickler):
    """Notes the user's own modules that an object comes from, and those that they import."""

    def __init__(self) -> None:
        self.modules: dict[str, ModuleType] = {}
        super().__init__()

    def reducer_override(self, part: Any) -> Any:
        self._note(part)
        if isinstance(part, type) and part.__module__ == "__main__":
            # Pickled whole, a script's class gets a random number, which is new in each process.
            own = {
                name: member
                for name, member in vars(part).items()
                if inspect.isfunction(member) or not name.startswith(("__", "_abc_"))
            }
            return str, (part.__qualname__,), (part.__bases__, own)
        return super().reducer_override(part)

    def _note(self, part: object) -> None:
        if not (callable(part) or inspect.ismodule(part)):
            return
        module = inspect.getmodule(part)
        if module and module.__name__ not in self.modules and _is_users(module):
            self.modules[module.__name__] = module
            for member in list(vars(module).values()):
                self._note(member)


def _is_users(module: ModuleType) -> bool:
    """Whether a module is the user's own. The script itself is pickled whole, so it is left out."""
    file, package = getattr(module, "__file__", None), module.__name__.partition(".")[0]
    if not file or package in {"__main__", *PRIMO, *sys.stdlib_module_names}:
        return False
    installed = [*site.getsitepackages(), site.getusersitepackages()]
    return Path(file).is_file() and not any(map(Path(file).is_relative_to, installed))
