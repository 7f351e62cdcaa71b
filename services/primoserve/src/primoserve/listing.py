"""The page that lists the runs. It needs no script, and nothing from another host."""

from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

_PAGES = Environment(
    loader=ChoiceLoader([PackageLoader("primoserve", "."), PackageLoader("primolab", "report")]),
    autoescape=True,
    undefined=StrictUndefined,
)


def render_listing(runs: list[dict[str, Any]]) -> str:
    return _PAGES.get_template("listing.html").render(runs=runs)
