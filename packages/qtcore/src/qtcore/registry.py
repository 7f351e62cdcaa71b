"""Tables of the things that a study file can name."""

from pkgutil import resolve_name
from typing import Generic, TypeVar

from qtcore.errors import unknown_name

Item = TypeVar("Item")


class Registry(Generic[Item]):
    """Items by name, in any letter case. One given as "module:name" is imported on first use.

    Parameters
    ----------
    kind
        What messages call an item, such as "reward".
    items
        Each item, or where to import it from.
    """

    def __init__(self, kind: str, items: dict[str, Item | str]) -> None:
        self.kind, self.items = kind, items

    def __getitem__(self, name: str) -> Item:
        if (item := self.items.get(str(name).lower())) is None:
            raise unknown_name(self.kind, str(name), self.items)
        return resolve_name(item) if isinstance(item, str) else item
