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
    """What the broker allows and charges. Every strategy of a study trades on the same terms.

    Limits are multiples of the account's value, and a basis point is 0.01%.

    Attributes
    ----------
    cost_bps
        The commission, in basis points of the value of a fill.
    cost_per_order
        A fixed fee for each fill, in the account's currency.
    slippage_bps
        How far every fill moves against the order, in basis points.
    impact
        The coefficient of square-root market impact. A fill moves its price by this number, times
        the trailing volatility, times the square root of its share of the usual volume.
    borrow_bps
        The yearly fee on the value of short positions, in basis points.
    margin_bps
        The yearly rate on borrowed cash above the risk-free rate, in basis points.
    conventions
        "0.1.0" keeps the accounting of that release, for the runs that it made.
    cash
        The starting cash of each account.
    lot
        Orders are multiples of this many real shares. With 0, fractions are traded.
    shorts
        Whether short positions are allowed.
    max_exposure
        The limit on gross exposure, which is longs plus shorts.
    net_exposure
        The lowest and the highest net exposure, which is longs minus shorts.
    max_weight
        The limit on one ticker's weight, long or short.
    trim
        Whether to also cut positions that price moves have carried past a limit.
    no_trade_band
        An order for less than this share of the account is dropped, unless it closes a position.
    max_volume_share
        The largest fill, as a share of the usual volume. With 0 there is no limit.
    volatility_target
        Scale the portfolio to this yearly volatility, within `max_exposure`.
    risk_off
        Hold cash while the context `column`, or "turbulence", is `above` a level.
    """

    cash: float = Field(100_000, gt=0, le=1e13)
    lot: float = Field(0, ge=0, le=1e9)
    shorts: bool = False
    max_exposure: float = Field(1, gt=0)
    net_exposure: tuple[float, float] | None = None
    max_weight: float | None = Field(None, gt=0)
    trim: bool = True
    no_trade_band: float = Field(0, ge=0, lt=1)
    max_volume_share: float = Field(0.1, ge=0)
    volatility_target: float | None = Field(None, gt=0, le=5)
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
        """These terms alone, without the other keys of a market's rules."""
        return Terms.model_construct(**{name: getattr(self, name) for name in Terms.model_fields})

    def for_index(self) -> "Terms":
        """Derive the terms on which an index is bought and held.

        Returns
        -------
        Terms
            The same cash, commission and slippage, without market impact or a limit on volume. The
            other keys have their defaults.
        """
        kept = self.model_dump(
            include={"conventions", "cash", "slippage_bps", *commission.Commission.model_fields}
        )
        return Terms(impact=0, max_volume_share=0, **kept)

    @property
    def limits(self) -> Limits:
        """The limits on positions, in the form that the ledger takes."""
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
