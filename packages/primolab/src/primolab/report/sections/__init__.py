"""The sections of a run's report, in the order of the page.

A section is a function from a `RunView` to a `Section`, or to None if it has nothing to show.
"""

from collections.abc import Callable

from primolab.report.blocks import Section
from primolab.report.view import RunView
from qtcore.registry import Registry

SECTIONS: Registry[Callable[[RunView], Section | None]] = Registry(
    "section",
    {
        "equity": "primolab.report.sections.equity:section",
        "verdict": "primolab.report.sections.verdict:section",
        "results": "primolab.report.sections.results:section",
        "drawdowns": "primolab.report.sections.drawdowns:section",
        "calendar": "primolab.report.sections.calendar:section",
        "folds": "primolab.report.sections.folds:section",
        "regimes": "primolab.report.sections.regimes:section",
        "attribution": "primolab.report.sections.attribution:section",
        "skill": "primolab.report.sections.skill:section",
        "exposure": "primolab.report.sections.exposure:section",
        "capacity": "primolab.report.sections.capacity:section",
        "costs": "primolab.report.sections.costs:section",
        "trades": "primolab.report.sections.trades:section",
        "positions": "primolab.report.sections.positions:section",
        "news": "primolab.report.sections.news:section",
        "ablations": "primolab.report.sections.ablations:section",
        "training": "primolab.report.sections.training:section",
        "comparisons": "primolab.report.sections.comparisons:section",
        "measures": "primolab.report.sections.measures:section",
        "accounts": "primolab.report.sections.accounts:section",
        "origin": "primolab.report.sections.origin:section",
    },
)
