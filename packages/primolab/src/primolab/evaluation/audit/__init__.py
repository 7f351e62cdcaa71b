"""Look for what would make a study's result wrong, before anything is trained."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from primolab.evaluation.audit.bars import (
    missing_bars,
    missing_dividends,
    price_faults,
    shortened_periods,
)
from primolab.evaluation.audit.findings import REMEDIES, Audit, Finding, Remark
from primolab.evaluation.audit.leaks import look_ahead, remembered_dates
from primolab.evaluation.audit.news import coverage_gaps, degenerate_scores
from primolab.evaluation.audit.omissions import omissions
from primolab.evaluation.audit.universe import survivorship
from primolab.evaluation.wording import listing
from primolab.study.acceptance import AuditSettings
from primolab.study.definition import Study
from primolab.study.inputs import Inputs, read_inputs
from primolab.study.loading import load_study
from qtcore.data.price_checks import Fault
from qtcore.reading import ImpossibleBars

__all__ = ["Audit", "Finding", "Remark", "audit_inputs", "audit_study"]

OR_ACCEPT = "If the data are right, accept the finding under [audit]."


def audit_study(study: Study | str | Path) -> Audit:
    """Check a study's data for look-ahead, bad prices and gaps, without training anything.

    Parameters
    ----------
    study
        A study, its TOML file, or an earlier run's run.json.

    Returns
    -------
    Audit
        The findings and the remarks. The data are sound if there are no findings.

    Examples
    --------
    >>> findings, remarks = primolab.audit_study("study.toml")
    """
    try:
        inputs = read_inputs(load_study(study))
    except ImpossibleBars as refusal:
        return Audit([Finding("impossible bars", str(refusal))], [])
    return audit_inputs(inputs)


def audit_inputs(inputs: Inputs) -> Audit:
    checks = (
        look_ahead,
        remembered_dates,
        price_faults,
        coverage_gaps,
        degenerate_scores,
        missing_bars,
        missing_dividends,
        shortened_periods,
        omissions,
        survivorship,
        _optimistic_terms,
    )
    said = [each for check in checks for each in check(inputs)]
    faults, settings = [each for each in said if isinstance(each, Fault)], inputs.study.audit
    standing = _by_check([fault for fault in faults if not settings.accepts(fault)])
    return Audit(
        findings=[
            Finding(check, f"{cases}. {REMEDIES[check]} {OR_ACCEPT}")
            for check, cases in standing.items()
        ],
        remarks=[
            *_accepted(faults, settings),
            *(each for each in said if isinstance(each, Remark)),
        ],
    )


def _by_check(faults: Sequence[Fault]) -> dict[str, str]:
    return {
        check: listing([fault.message for fault in faults if fault.check == check])
        for check in dict.fromkeys(fault.check for fault in faults)
    }


def _accepted(faults: Sequence[Fault], settings: AuditSettings) -> Iterator[Remark]:
    for check, cases in _by_check([fault for fault in faults if settings.accepts(fault)]).items():
        yield Remark("accepted finding", f'The study accepts "{check}": {cases}.')
    if idle := [f'"{entry}"' for entry in settings.accept if not any(map(entry.covers, faults))]:
        yield Remark("nothing to accept", f"No finding matches {listing(idle)} under [audit].")


def _optimistic_terms(inputs: Inputs) -> Iterator[Remark]:
    market = inputs.study.market
    if market.fill == "close":
        yield Remark(
            "optimistic fills",
            "Orders fill at the close that the decision has just seen. That is optimistic, as no "
            'real order can do so. Set fill = "next-open" for a result that can be traded.',
        )
    if not (market.cost_bps or market.cost_per_order or market.slippage_bps):
        yield Remark("no costs", "Trading is free in this study, which flatters frequent traders.")
