"""The audit of the prices: faults in the periods that are used, and what the prices lack."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from primolab.evaluation.audit.findings import Remark, studied, used_periods
from primolab.evaluation.wording import listing
from primolab.study.inputs import Inputs
from qtcore.clock import SESSIONS_PER_YEAR
from qtcore.data.coverage import WARM_UP_BARS
from qtcore.data.price_checks import Fault, find_price_faults

WARM_UP = pd.Timedelta(days=WARM_UP_BARS * 365 // SESSIONS_PER_YEAR)
LONG_ABSENCE = 5
# A dividend moves adj_close against close by a share in this range. More is a split.
DIVIDEND_YIELDS = (2e-4, 0.15)
HALF_CENT = 0.005
WITHOUT_DIVIDENDS = ("24/7", "24/5")


def price_faults(inputs: Inputs) -> Iterator[Fault]:
    """The faults in the periods and their warm-ups, of tickers that are members then."""
    panel = inputs.panel
    faults = find_price_faults(_traded(inputs), panel.clock, adjust=inputs.study.data.adjust)
    days = pd.DatetimeIndex([fault.day for fault in faults])
    rows = panel.schedule["session"].searchsorted(days)
    ends = panel.schedule["session"].searchsorted(days + WARM_UP, side="right")
    columns = pd.Index(panel.tickers).get_indexer([fault.ticker for fault in faults])
    traded = panel.member & studied(inputs, panel.schedule["session"])[:, None]
    for fault, row, end, column in zip(faults, rows, ends, columns, strict=True):
        # A leaver is still held into the bar after its last. The index is held whoever is a member.
        held = traded[max(row - 1, 0) : end, column if column >= 0 else slice(None)]
        if held.any() and pd.Timestamp(fault.day).date() <= inputs.study.data.test.end:
            yield fault


def missing_dividends(inputs: Inputs) -> Iterator[Remark]:
    """Say so if no ticker's return holds a dividend, as far as the prices show."""
    if inputs.panel.clock.exchange in WITHOUT_DIVIDENDS:
        return
    prices = _traded(inputs)
    tickers, _ = pd.factorize(prices["ticker"])
    steps = (prices["adj_close"] / prices["close"]).groupby(tickers).pct_change()
    adjusted = steps.between(*DIVIDEND_YIELDS).any()
    if adjusted and inputs.study.data.adjust:
        return
    if adjusted:
        yield Remark(
            "no dividends",
            "With adjust = false, every return leaves out the dividends that are in adj_close.",
        )
    elif _as_quoted(prices["close"].groupby(tickers).tail(250)):
        yield Remark(
            "no dividends",
            "The prices show no dividends. If these tickers paid any, every return is too low. "
            "Give an adj_close column that is adjusted for them.",
        )


def _traded(inputs: Inputs) -> pd.DataFrame:
    """The prices of the study's tickers, and of the index that it compares with."""
    wanted = [*inputs.panel.tickers, inputs.study.compare.index]
    return inputs.prices[inputs.prices["ticker"].isin(wanted)]


def _as_quoted(closes: pd.Series) -> bool:
    """Whether closes lie on an exchange's ticks, which an adjustment for dividends leaves."""
    on_tick = np.isclose(closes, (closes / HALF_CENT).round() * HALF_CENT, rtol=2e-7, atol=1e-6)
    return on_tick.mean() > 0.25


def missing_bars(inputs: Inputs) -> Iterator[Remark]:
    test = inputs.test
    if test.dated_universe:  # the remark on members without prices covers it
        return
    absent = np.isnan(test.candles.close[test.first :]).sum(axis=0)
    cases = [
        f"{ticker} lacks {count:,} of {len(test.dates):,} bars"
        for ticker, count in zip(test.tickers, absent, strict=True)
        if count > LONG_ABSENCE
    ]
    if cases:
        yield Remark(
            "missing bars",
            f"In the test period {listing(cases)}. A ticker cannot trade without a bar, and "
            "becomes cash at its last close when its history ends.",
        )


def shortened_periods(inputs: Inputs) -> Iterator[Remark]:
    panel = inputs.panel
    for name, (start, end) in used_periods(inputs.study).items():
        first, last = panel.schedule["first_session"].iloc[0], panel.schedule["session"].iloc[-1]
        first, last = max(first.date(), start), min(last.date(), end)
        wanted, given = panel.clock.sessions(start, end), panel.clock.sessions(first, last)
        if len(wanted) - len(given) > LONG_ABSENCE:
            yield Remark(
                "shortened period",
                f"The {name} period is {start} to {end}, but the prices cover only {first} to "
                f"{last} of it.",
            )
