"""What an agent's actions mean."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import gymnasium

from qtcore.arrays import Flags, Floats
from qtcore.execution.ledger import Ledger


class ActionRule(ABC):
    """Turns a batch of actions into orders. `names` are those of the actions, if discrete."""

    names: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def space(self, tickers: int) -> gymnasium.Space[Any]: ...

    @abstractmethod
    def orders(self, actions: Any, ledger: Ledger, ready: Flags) -> Floats:
        """Orders (B, N) for a batch of actions. `ready` (T, N) says what an agent may trade."""
