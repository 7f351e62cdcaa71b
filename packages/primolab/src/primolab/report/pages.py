"""HTML pages that hold their own styles, scripts and figures."""

from collections.abc import Iterable
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from primolab.report.blocks import Chart, Header, Section
from primolab.report.plots import Timeline


def render_page(package: str, template: str, **values: Any) -> str:
    """Fill in a template of `package`, which may use the report's frame and parts."""
    pages = Environment(
        loader=ChoiceLoader([PackageLoader(name, ".") for name in (package, "primolab.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return pages.get_template(template).render(plotly=get_plotlyjs(), **values)


def render_sections(
    header: Header, sections: Iterable[Section | None], timeline: Timeline, subject: str
) -> str:
    """A page of the sections that are not None. Rows of tables that name `subject` stand out."""
    shown = [section for section in sections if section]
    blocks = [block for section in shown for block in section.blocks]
    return render_page(
        "primolab.report",
        "report.html",
        header=header,
        sections=shown,
        subject=subject,
        timeline=timeline.labels,
        figures={block.name: block.figure for block in blocks if isinstance(block, Chart)},
    )
