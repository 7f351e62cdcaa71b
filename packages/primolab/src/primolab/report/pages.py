"""HTML pages that hold their own styles, scripts and figures."""

from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs


def render_page(package: str, template: str, **values: Any) -> str:
    """Fill in a template of `package`, which may include the report's style sheet and script."""
    pages = Environment(
        loader=ChoiceLoader([PackageLoader(name, ".") for name in (package, "primolab.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return pages.get_template(template).render(plotly=get_plotlyjs(), **values)
