"""What was left out of the prices, and the holdings that ended without a sale."""

from collections.abc import Iterator

import numpy as np

from primolab.evaluation.audit.findings import Remark
from primolab.evaluation.wording import listing
from primolab.study.inputs import Inputs


def omissions(inputs: Inputs) -> Iterator[Remark]:
    yield from _left_out_bars(inputs)
    yield from _stale_histories(inputs)
    yield from _delistings(inputs)


def _left_out_bars(inputs: Inputs) -> Iterator[Remark]:
    if (faults := inputs.tables.faults) is None or faults.empty:
        return
    spans = faults.groupby("ticker")["date"].agg(["size", "min", "max"])
    cases = [
        f"{count:,} of {ticker} from {first:%Y-%m-%d} to {last:%Y-%m-%d}"
        for ticker, count, first, last in spans.itertuples()
    ]
    yield Remark(
        "rows left out",
        f"Faulty rows that no period or warm-up uses were left out: {listing(cases)}.",
    )


def _stale_histories(inputs: Inputs) -> Iterator[Remark]:
    panel, test = inputs.panel, inputs.test
    if len(test) == panel.current_rows < len(panel):
        next_session = panel.schedule["session"].iloc[len(test)].date()
        if next_session <= inputs.study.data.test.end:
            yield Remark(
                "stale prices",
                f"The prices of {listing(panel.stale_tickers)} end a few sessions before the "
                f"others, so the test period ends on {test.dates[-1]:%Y-%m-%d}. Update them.",
            )


def _delistings(inputs: Inputs) -> Iterator[Remark]:
    test = inputs.test
    # Only a ticker that had a bar in the period, as a member, can have been held at its end.
    ended, member = test.ended[test.first :], test.member[test.first :]
    last_rows = ended.argmax(axis=0) - 1
    cases = [
        f"{test.tickers[column]} on {test.dates[last_rows[column]]:%Y-%m-%d}"
        for column in np.flatnonzero(ended[-1] & (member & ~ended).any(axis=0))
    ]
    if cases:
        yield Remark(
            "delistings",
            "These price histories end in the test period, and any holding became cash at its "
            f"last close: {'; '.join(cases)}.",
        )
