"""Look for what would make a study's result wrong, before anything is trained."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from primolab.evaluation.audit.bars import (
    impossible_bars,
    missing_bars,
    shortened_periods,
    unadjusted_splits,
)
from primolab.evaluation.audit.findings import Audit, Finding, Remark
from primolab.evaluation.audit.leaks import implausible_features, remembered_dates
from primolab.evaluation.audit.news import coverage_gaps
from primolab.study.definition import Study, load_study
from primolab.study.inputs import Inputs, read_inputs
from qtcore.reading import ImpossibleBars

__all__ = ["Audit", "Finding", "Remark", "audit_inputs", "audit_study"]


def audit_study(study: Study | str | Path) -> Audit:
    """Read a study's files and audit them."""
    try:
        inputs = read_inputs(load_study(study))
    except ImpossibleBars as refusal:
        return Audit([Finding("impossible bars", str(refusal))], [])
    return audit_inputs(inputs)


def audit_inputs(inputs: Inputs) -> Audit:
    checks = (
        implausible_features,
        remembered_dates,
        impossible_bars,
        unadjusted_splits,
        coverage_gaps,
        missing_bars,
        shortened_periods,
        _optimistic_terms,
    )
    said = list(chain.from_iterable(check(inputs) for check in checks))
    return Audit(
        findings=[each for each in said if isinstance(each, Finding)],
        remarks=[each for each in said if isinstance(each, Remark)],
    )


def _optimistic_terms(inputs: Inputs) -> Iterator[Remark]:
    market = inputs.study.market
    if market.fill == "close":
        yield Remark(
            "optimistic fills",
            "Orders fill at the close that the decision has just seen. That is optimistic: no "
            'real order can. Set fill = "next-open" for a result that can be traded.',
        )
    if not (market.cost_bps or market.cost_per_order or market.slippage_bps):
        yield Remark("no costs", "Trading is free in this study, which flatters frequent traders.")
