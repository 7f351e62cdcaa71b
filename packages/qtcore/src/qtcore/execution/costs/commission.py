"""The broker's fee for a fill."""

from pydantic import Field

from qtcore.data.panel import Panel
from qtcore.execution.costs.base import BASIS_POINT, BasisPoints, Cost
from qtcore.execution.state import Charges


class Commission(Cost):
    cost_bps: BasisPoints = 5
    cost_per_order: float = Field(0, ge=0)

    def charges(self, panel: Panel) -> Charges:
        charges = super().charges(panel)
        return charges._replace(
            fee_rate=charges.fee_rate + self.cost_bps * BASIS_POINT,
            fee_per_order=charges.fee_per_order + self.cost_per_order,
        )
