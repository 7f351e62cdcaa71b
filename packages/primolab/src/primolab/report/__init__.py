"""The report: one HTML file that opens offline."""

from primolab.evaluation.wording import counted
from primolab.report.blocks import Header
from primolab.report.pages import render_sections
from primolab.report.sections import SECTIONS
from primolab.report.sections.verdict import OPENING_DETAILS
from primolab.report.view import RunView

MAX_NAMED = 6


def render_report(run: RunView) -> str:
    sections = (SECTIONS[name](run) for name in SECTIONS.items)
    return render_sections(_header(run), sections, run.timeline, run.subject)


def _header(run: RunView) -> Header:
    test, market = run.outcomes.test, run.outcomes.study.market
    verdict, findings = run.results.verdict, run.results.findings
    few = len(test.tickers) <= MAX_NAMED
    tickers = ", ".join(test.tickers) if few else counted(len(test.tickers), "ticker")
    checks = ", ".join(dict.fromkeys(finding.check for finding in findings))
    return Header(
        scope=[
            f'Primo run "{run.origin.name}"',
            tickers + ", one account each" * run.per_ticker,
            f"{test.dates[0]:%Y-%m-%d} to {test.dates[-1]:%Y-%m-%d}",
            f"{market.fill} fills",
            f"{market.cost_bps:g} bps",
        ],
        headline=verdict.headline,
        details=verdict.details[:OPENING_DETAILS],
        call="worse" if findings else verdict.call,
        notes=run.results.notes,
        alert=checks and f"The audit has {counted(len(findings), 'finding')}: {checks}.",
    )
