"""The builder of the reference finds each kind of fault, and covers what the manual shows."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
builder = runpy.run_path(str(ROOT / ".ci/reference.py"))
MODULE = '''
class Account:
    """An account.

    Attributes
    ----------
    cash
        The money in it.
    """

    cash: float = 5

    def pay(self, amount: float) -> float:
        """Pay something.

        Parameters
        ----------
        amount
            The sum.

        Returns
        -------
        float
            What is left.
        """
'''


@pytest.fixture
def module(tmp_path):
    """The one module of a project whose reference is complete and current."""
    source = tmp_path / "packages/all/src"
    for name in builder["PACKAGES"] + builder["SUBPACKAGES"]:
        (folder := source / name.replace(".", "/")).mkdir(parents=True)
        (folder / "__init__.py").write_text("__all__ = []")
    (source / "qtcore/__init__.pyi").write_text("from .account import Account as Account")
    (path := source / "qtcore/account.py").write_text(MODULE)
    (tmp_path / "docs/reference").mkdir(parents=True)
    assert builder["main"](tmp_path) == builder["main"](tmp_path, check=True) == []
    return path


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("cash: float = 5", "cash = 5\n    def close(self) -> None: ...", "close has no docstring"),
        ("cash: float = 5", "cash = 5\n    debt = 0", "does not describe its attribute debt"),
        ("cash: float = 5", "money = 5", "cash, which is not one of its attributes"),
        ("amount: float)", "amount, *, fee=0)", "does not describe its parameter fee"),
        ("amount: float)", "size)", "amount, which is not one of its parameters"),
        ("            What is left.\n", "", "does not describe what it returns"),
        ("cash: float = 5", "cash: float = 6", "qtcore.md is stale"),
    ],
)
def test_each_kind_of_fault_is_found(module, tmp_path, old, new, fault):
    module.write_text(MODULE.replace(old, new))
    assert fault in "\n".join(builder["main"](tmp_path, check=True))


def test_every_name_that_the_manual_shows_has_an_entry():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("notebooks/*.ipynb")]
    manual, packages = "\n".join(map(Path.read_text, pages)), "|".join(builder["PACKAGES"])
    shown = set(re.findall(rf"(?<![\w/])(?:{packages})(?:\.\w+)+", manual))
    for module, names in re.findall(rf"from ({packages})\S* import ([\w, ]+)", manual):
        shown |= {f"{module}.{name.strip()}" for name in names.split(",")}
    entries = [name for page in builder["load_public"](ROOT).values() for name in page]
    files_and_modules = re.compile(r".*\.(toml|md|py)|qtcore\.(clock|reading|strategies|vendors)")
    assert len(shown) > 40
    assert not [
        name
        for name in shown
        if not files_and_modules.fullmatch(name)
        and not any(f"{name}.".startswith(f"{entry}.") for entry in entries)
    ]
