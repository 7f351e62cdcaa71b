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
        """Work out the costs of trading in a period.

        Parameters
        ----------
        panel
            The period, whose trailing volatility and volume set the market impact.

        Returns
        -------
        Charges
            The fees, price moves and rates for one bar, in the form that the ledger takes.
        """
        return Charges(impact=np.zeros(panel.last_price[panel.first :].shape, np.float32))
