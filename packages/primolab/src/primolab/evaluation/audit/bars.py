"""Prices that no market printed, or that a split has bent."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from primolab.evaluation.audit.findings import Finding, Remark, listing, studied, used_periods
from primolab.study.inputs import Inputs
from qtcore.data.bars import Bars, Candles, arrange_bars

# An auction can print a little outside the range of continuous trading.
OUTSIDE_RANGE = 1.02
# Indicators reach this far back from the first day that is traded.
WARM_UP_DAYS = 100
TWO_FOR_ONE = 1.85
THREE_FOR_TWO = (1.44, 1.56)
# A real crash or takeover brings several times the usual volume, and a wide range.
BUSY_VOLUME = 3.0
BUSY_RANGE = 1.1
USUAL_OVER = 20
LONG_ABSENCE = 5


def impossible_bars(inputs: Inputs) -> Iterator[Finding]:
    """Opens and closes outside their bar. The reader has refused the worse faults already."""
    prices = inputs.prices
    top, bottom = prices["high"] * OUTSIDE_RANGE, prices["low"] / OUTSIDE_RANGE
    odd = prices[~(prices["open"].between(bottom, top) & prices["close"].between(bottom, top))]
    if "timestamp" in odd:
        local = odd["timestamp"].dt.tz_convert(inputs.panel.clock.zone)
        odd = odd.assign(date=local.dt.tz_localize(None).dt.normalize())
    odd = odd[studied(inputs, odd["date"], WARM_UP_DAYS)]
    if len(odd):
        cases = (odd["ticker"] + " on " + odd["date"].dt.strftime("%Y-%m-%d")).tolist()
        yield Finding(
            "impossible bars",
            f"The open or the close lies outside the bar's low and high: {listing(cases)}. "
            "Correct the rows, or check that all four prices are adjusted alike.",
        )


def unadjusted_splits(inputs: Inputs) -> Iterator[Finding]:
    """Overnight jumps of a split's size, on days with otherwise ordinary trading."""
    bars = _daily_bars(inputs)
    days, candles = bars.schedule["session"], bars.candles
    gaps = candles.open / pd.DataFrame(candles.close).ffill().shift().to_numpy()
    sizes = np.maximum(gaps, 1 / gaps)
    suspect = (sizes > TWO_FOR_ONE) | ((sizes > THREE_FOR_TWO[0]) & (sizes < THREE_FOR_TWO[1]))
    suspect &= studied(inputs, days, WARM_UP_DAYS)[:, None]
    cases = [
        f"{inputs.panel.tickers[column]} opens {gaps[row, column] - 1:+.0%} from its last close "
        f"on {days.iloc[row]:%Y-%m-%d}"
        for row, column in zip(*np.nonzero(suspect), strict=True)
        if not _busy(candles.take((slice(row + 1), column)), gaps[row, column])
    ]
    if cases:
        yield Finding(
            "unadjusted split",
            f"{listing(cases)}. Trading was ordinary, so this looks like a split or a bad price, "
            "which a back-test would take for a real move. Give prices that are adjusted for "
            "splits, or an adj_close column with adjust = true.",
        )


def missing_bars(inputs: Inputs) -> Iterator[Remark]:
    test = inputs.test
    absent = np.isnan(test.candles.close[test.first :]).sum(axis=0)
    cases = [
        f"{ticker} lacks {count:,} of {len(test.dates):,}"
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


def _daily_bars(inputs: Inputs) -> Bars:
    panel, study = inputs.panel, inputs.study
    if study.market.interval is None and "date" in inputs.prices:
        return Bars(panel.schedule, panel.candles, panel.periods_per_year, panel.clock)
    return arrange_bars(
        inputs.prices, panel.tickers, panel.clock, interval="1d", adjust=study.data.adjust
    )


def _busy(history: Candles, gap: float) -> bool:
    """Whether the last day of one ticker's history traded as a day of big news does."""
    earlier = history.volume[:-1]
    earlier = earlier[earlier > 0][-USUAL_OVER:]
    if len(earlier) == 0:
        return history.high[-1] / history.low[-1] > BUSY_RANGE
    # A split alone changes either the number of shares traded or their value, but not both.
    return history.volume[-1] * min(gap, 1) > BUSY_VOLUME * np.median(earlier)
