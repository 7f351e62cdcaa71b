"""How far an order moves its own price: by a fixed spread, and by the square-root law."""

import numpy as np
from pydantic import Field

from qtcore.data.panel import Panel
from qtcore.execution.costs.base import BASIS_POINT, BasisPoints, Cost
from qtcore.execution.state import Charges


class Slippage(Cost):
    slippage_bps: BasisPoints = 0
    impact: float = Field(1, ge=0, le=100)  # times volatility times the root of the volume's share

    def charges(self, panel: Panel) -> Charges:
        charges, rows = super().charges(panel), slice(panel.first, None)
        impact = self.impact * panel.volatility[rows] / np.sqrt(panel.usual_volume[rows])
        return charges._replace(
            slippage=charges.slippage + self.slippage_bps * BASIS_POINT,
            impact=charges.impact + np.where(np.isnan(impact), 0, impact).astype(np.float32),
        )
