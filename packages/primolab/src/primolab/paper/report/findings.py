"""What a paper account's report says first, in sentences."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from primolab.evaluation.wording import counted
from primolab.live.refusals import some
from primolab.paper.books import ACCEPT
from primolab.paper.drift import FEWEST_DECISIONS
from primolab.paper.journal import Journal
from primolab.paper.report.expectation import COVERAGE, FEWEST_BARS, Expectation, expect
from primolab.paper.report.record import FORWARD, REPLAYED
from qtcore.arrays import Floats

# A return this near an end of the range lies within it, as when an account only holds cash.
ROUNDING = 1e-9


def expectation_table(sessions: pd.DataFrame, backtests: Mapping[int, Floats]) -> pd.DataFrame:
    """The forward bars and the replayed ones, each against the range that the back-test gives."""
    rows = []
    for kind, bars in sessions.groupby("kind"):
        expected = expect(bars["mandate"], backtests) or Expectation(*[np.nan] * 4)
        total = (1 + bars["return"]).prod() - 1
        outside = [total < expected.low - ROUNDING, total > expected.high + ROUNDING]
        place = np.select([*outside, np.isnan(expected.low)], ["below", "above", ""], "within")
        own = {"cumulative_return": total, "deviation": bars["return"].std()}
        rows.append(
            {"kind": kind, "bars": len(bars)} | own | expected._asdict() | {"lies": str(place)}
        )
    return pd.DataFrame(rows)


def describe_record(
    sessions: pd.DataFrame, expectations: pd.DataFrame, periods_per_year: float
) -> Iterator[str]:
    kinds = set(expectations["kind"])
    if FORWARD not in kinds:
        yield "No decision was made ahead of its session, so this is not a forward record."
    for row in expectations.itertuples():
        bars = counted(row.bars, f"{row.kind} bar")
        start = f"The account returned {row.cumulative_return:z.2%} in {bars}"
        if not row.lies:
            yield (
                f"{start}. The back-test has fewer than {FEWEST_BARS} bars, so there is no "
                "expected range."
            )
            continue
        now, then = np.array([row.deviation, row.expected_deviation]) * periods_per_year**0.5
        risk = f" Volatility was {now:.1%} a year, against {then:.1%} in the back-test."
        risk *= row.bars >= FEWEST_BARS
        yield (
            f"{start}, which is {row.lies} the range that the back-test predicts ({row.low:z.2%} "
            f"to {row.high:z.2%}, with {COVERAGE:.0%} probability).{risk}"
        )
    if kinds == {FORWARD, REPLAYED}:
        yield "The tables and charts cover both kinds of bar, and sessions.csv tells them apart."
    if missed := sessions["missed"].sum():
        yield f"No decision was made for {counted(missed, 'bar')}, so the account did not trade."


def describe_drift(drift: pd.DataFrame, decisions: int) -> str:
    if drift.empty:
        return "The inputs of the training period are not known, so drift was not measured."
    if decisions < FEWEST_DECISIONS:
        return (
            f"It takes {FEWEST_DECISIONS} decisions by one run to tell whether inputs have drifted."
        )
    drifted = [
        f"{row.input} (in standard deviations, its mean moved by {row.shift:+z.1f} and its "
        f"root mean square distance is {row.rms_distance:.1f})"
        for row in drift[drift["drifted"]].itertuples()
    ]
    if drifted:
        return f"These inputs have drifted since training: {some(drifted)}. See drift.csv."
    return f"None of the {len(drift)} inputs has drifted since training."


def describe_fills(fills: pd.DataFrame) -> Iterator[str]:
    """Real fills against modelled ones."""
    real = fills.dropna(subset="shortfall_bps")
    values = (real["shares"] * real["price"]).abs()
    modelled = (fills["modelled_shares"] * fills["modelled_price"]).abs().sum()
    if values.sum() and modelled:
        shortfall = np.average(real["shortfall_bps"], weights=values)
        yield (
            f"Alpaca's fills were worth {values.sum() / modelled:.0%} of the "
            f"modelled ones, at prices {abs(shortfall):.1f} basis points "
            f"{'worse' if shortfall > 0 else 'better'} on average. The model also charges "
            f"{fills['modelled_fee'].sum():,.2f} in fees, and pays dividends, which Alpaca's paper "
            "service does not. See fills.csv."
        )
    elif modelled:
        yield "Alpaca filled none of the orders that the model fills. See fills.csv."


def describe_changes(journal: Journal) -> Iterator[str]:
    """Which runs decided from when, and when the broker's positions were accepted."""
    spells = journal.table(
        "SELECT MIN(session) AS first, source, strategy FROM decisions JOIN mandates "
        "ON mandate = number GROUP BY number ORDER BY number"
    )
    for spell in spells.itertuples():
        run = Path(spell.source).name
        yield f'From {spell.first}, the account followed {spell.strategy} of the run "{run}".'
    accepted = journal.table("SELECT session FROM books WHERE event = ?", ACCEPT)["session"]
    if len(accepted):
        yield f"The broker's positions replaced the journal's after {some(list(accepted))}."
