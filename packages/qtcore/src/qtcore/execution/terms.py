"""What the broker allows and charges, apart from what an agent sees and is paid for."""

import math
from typing import Self

from pydantic import Field, model_validator

from qtcore.data.timing import Conventions
from qtcore.execution.costs import borrowing, commission, slippage
from qtcore.execution.state import Limits
from qtcore.settings import Settings

# With fractions, an order for less than this share of the account is a rounding error.
DUST = 1e-9
# Whole shares in any amount, on the papers' own terms.
PAPERS_TERMS = {"lot": 1, "impact": 0, "max_volume_share": 0, "trim": False}


class RiskOff(Settings):
    """Go to cash while a context column, or "turbulence", is above a level."""

    column: str
    above: float


class Terms(Conventions, borrowing.Borrowing, slippage.Slippage, commission.Commission):
    """The terms that every strategy trades on. Limits are multiples of the account's value."""

    cash: float = Field(100_000, gt=0, le=1e13)
    lot: float = Field(0, ge=0, le=1e9)  # in real shares; 0 trades fractions
    shorts: bool = False
    max_exposure: float = Field(1, gt=0)  # longs plus shorts
    net_exposure: tuple[float, float] | None = None  # longs less shorts, from low to high
    max_weight: float | None = Field(None, gt=0)  # of one ticker, long or short
    trim: bool = True  # also cut the positions that prices have moved past a limit
    no_trade_band: float = Field(0, ge=0, lt=1)  # smaller orders are dropped, unless they close
    max_volume_share: float = Field(0.1, ge=0)  # of the usual volume in one fill; 0 sets no cap
    volatility_target: float | None = Field(None, gt=0, le=5)  # a year
    risk_off: RiskOff | None = None

    @model_validator(mode="after")
    def _within_reach(self) -> Self:
        if self.net_exposure is None:
            return self
        (low, high), most = self.net_exposure, self.max_exposure
        if low > high:
            raise ValueError("write net_exposure as [low, high]")
        if low > most or high < -most:
            raise ValueError(f"net_exposure lies beyond max_exposure = {most:g}; raise that")
        if high <= 0 and not self.shorts:
            raise ValueError("this net_exposure needs shorts = true")
        return self

    @property
    def terms(self) -> "Terms":
        """These terms alone, also where they are part of a market's rules."""
        return Terms.model_construct(**{name: getattr(self, name) for name in Terms.model_fields})

    def for_index(self) -> "Terms":
        """The terms of a fund that tracks an index: these fees, in any amount and with no limit."""
        kept = self.model_dump(
            include={"conventions", "cash", "slippage_bps", *commission.Commission.model_fields}
        )
        return Terms(impact=0, max_volume_share=0, **kept)

    @property
    def limits(self) -> Limits:
        most = float(self.max_exposure)
        low, high = self.net_exposure or (-most, most)
        return Limits(
            shorts=self.shorts,
            band=float(self.no_trade_band or (0 if self.lot else DUST)),
            max_weight=float(self.max_weight or math.inf),
            max_exposure=most,
            min_net=float(low),
            max_net=1.0 if self.conventions else float(min(high, most)),
            binding=bool(self.shorts or self.max_weight or min(high, most) != 1),
            trim=self.trim,
            shorts_fund_longs=not self.conventions,
        )
