"""The yearly fees for borrowed shares and borrowed cash."""

from pydantic import Field

from qtcore.data.panel import Panel
from qtcore.execution.costs.base import BASIS_POINT, Cost
from qtcore.execution.state import Charges


class Borrowing(Cost):
    borrow_bps: float = Field(50, ge=0)  # on the value of what is short
    margin_bps: float = Field(100, ge=0)  # on borrowed cash, above the risk-free rate

    def charges(self, panel: Panel) -> Charges:
        charges, bars = super().charges(panel), panel.periods_per_year
        return charges._replace(
            borrow_rate=charges.borrow_rate + self.borrow_bps * BASIS_POINT / bars,
            margin_rate=charges.margin_rate + self.margin_bps * BASIS_POINT / bars,
        )
