"""What a cost is."""

from typing import Annotated

import numpy as np
from pydantic import Field

from qtcore.data.panel import Panel
from qtcore.execution.state import Charges
from qtcore.settings import Settings

BASIS_POINT = 1e-4
BasisPoints = Annotated[float, Field(ge=0, lt=10_000)]


class Cost(Settings):
    """A subclass adds its part to `super().charges(panel)`, and is a base of `Terms`."""

    def charges(self, panel: Panel) -> Charges:
        """What the kernel charges in the period of `panel`."""
        return Charges(impact=np.zeros(panel.last_price[panel.first :].shape, np.float32))
