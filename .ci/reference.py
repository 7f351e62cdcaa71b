"""Write docs/reference/ from the docstrings, and fail if a public name is not fully documented.

With --check it writes nothing, and also fails if the pages differ from the docstrings.
The sources are parsed by Griffe and never imported.
"""

import re
import sys
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

import griffe
import jinja2

ROOT = Path(__file__).parents[1]
PACKAGES = ("qtcore", "primogpt", "primorl", "primolab", "primoserve")
SUBPACKAGES = ("qtcore.reading", "qtcore.strategies", "qtcore.vendors")
# Pydantic reads this attribute, and it is no field of ours.
NOT_FIELDS = {"model_config"}
# This base only fills in the rest of an interface that Stable-Baselines3 documents.
DOCUMENTED_ELSEWHERE = {"primorl.learners.sb3.vec_env.BatchVecEnv"}


def load_public(root: Path) -> dict[str, dict[str, griffe.Object]]:
    """For each page, the objects that its package exports, by the name under which it does."""
    folders = [*root.glob("packages/*/src"), *root.glob("services/*/src")]
    loader = griffe.GriffeLoader(
        search_paths=folders, docstring_parser="numpy", docstring_options={"warnings": False}
    )
    for package in PACKAGES:
        loader.load(package, try_relative_path=False)
    pages: dict[str, dict[str, griffe.Object]] = {package: {} for package in PACKAGES}
    for path in PACKAGES + SUBPACKAGES:
        module, page = loader.modules_collection[path], pages[path.partition(".")[0]]
        stub = module.filepath.with_suffix(".pyi")
        names = re.findall(r" as (\w+)", stub.read_text()) if stub.exists() else module.exports
        for name in sorted(names, key=str.lower):
            if (target := module[name].final_target) not in page.values():
                page[f"{path}.{name}"] = target
    return pages


class Reference:
    """Finds what the template shows of an object, and what its docstring lacks."""

    def __init__(self, pages: dict[str, dict[str, griffe.Object]]) -> None:
        self.names = {one.path: name for page in pages.values() for name, one in page.items()}

    def lineage(self, cls: griffe.Class) -> list[griffe.Class]:
        """A class, and those of its bases that have no entry of their own."""
        documented = self.names.keys() | DOCUMENTED_ELSEWHERE
        return [cls, *takewhile(lambda base: base.path not in documented, cls.mro())]

    def members(self, cls: griffe.Class, kind: str) -> list[griffe.Object]:
        """The public "attribute" or "function" members, as the nearest class defines them."""
        found = {
            name: one for base in self.lineage(cls)[::-1] for name, one in base.members.items()
        }
        return [
            one
            for name, one in found.items()
            if not name.startswith("_") and name not in NOT_FIELDS and one.kind.value == kind
        ]

    def docstring(self, one: griffe.Object) -> griffe.Docstring | None:
        """An override without a docstring has that of the member that it overrides."""
        bases = one.parent.mro() if one.parent.is_class else []
        versions = [one, *(base.members[one.name] for base in bases if one.name in base.members)]
        return next((version.docstring for version in versions if version.docstring), None)

    def section(self, one: griffe.Object, *kinds: str) -> list:
        """The items of an object's docstring under the headings of these kinds."""
        parsed = docstring.parsed if (docstring := self.docstring(one)) else []
        values = [section.value for section in parsed if section.kind.value in kinds]
        return values if "text" in kinds else [item for items in values for item in items]

    def parameters(self, one: griffe.Object) -> dict[str, griffe.Parameter]:
        """Those of a function, or of an `__init__` that is written out, with their stars."""
        if one.is_class:
            inits = [base.members.get("__init__") for base in self.lineage(one)]
            one = next((init for init in inits if init and init.lineno), None)
        stars = {"variadic positional": "*", "variadic keyword": "**"}
        return {
            stars.get(parameter.kind.value, "") + parameter.name: parameter
            for parameter in (one.parameters if one and one.is_function else [])
            if parameter.name not in ("self", "cls")
        }

    def meaning(self, cls: griffe.Class, field: griffe.Object) -> str:
        """What a field holds, by its own docstring or else by a list in that of a class."""
        for base in [cls, *cls.mro()]:
            if (own := base.members.get(field.name)) and own.docstring:
                return own.docstring.value
            for item in self.section(base, "attributes", "parameters"):
                if item.name == field.name:
                    return item.description
        return ""

    def default(self, field: griffe.Object) -> str:
        """A field's default in its class's body, also if it is the first argument of `Field`."""
        value = field.value if "class-attribute" in field.labels else None
        if isinstance(value, griffe.ExprCall) and str(value.function).lower() == "field":
            given = {getattr(one, "name", "default"): one for one in value.arguments[::-1]}
            value = getattr(given.get("default"), "value", given.get("default"))
        return "" if value is None else str(value)

    def faults(self, name: str, one: griffe.Object) -> Iterator[str]:
        if not self.section(one, "text"):
            yield f"{name} has no docstring."
            return
        described = {item.name for item in self.section(one, "parameters") if item.description}
        for parameter in sorted(self.parameters(one).keys() - described):
            yield f"{name} does not describe its parameter {parameter}."
        for parameter in sorted(described - self.parameters(one).keys()):
            yield f"{name} describes {parameter}, which is not one of its parameters."
        if one.is_function and str(one.returns) != "None":
            results = self.section(one, "returns", "yields")
            if not (results and all(item.description for item in results)):
                yield f"{name} does not describe what it returns, below a line with the type."
        if one.is_class:
            for item in self.section(one, "attributes"):
                if item.name not in one.all_members:
                    yield f"{name} describes {item.name}, which is not one of its attributes."
            for field in self.members(one, "attribute"):
                if not self.meaning(one, field):
                    yield f"{name} does not describe its attribute {field.name}."
            for method in self.members(one, "function"):
                yield from self.faults(f"{name}.{method.name}", method)


def main(root: Path = ROOT, check: bool = False) -> list[str]:
    """Write the pages, or `check` them, and give the faults."""
    pages = load_public(root)
    reference, faults = Reference(pages), []
    source = Path(__file__).with_name("reference.md.jinja").read_text("utf-8")
    template = jinja2.Template(source, trim_blocks=True, lstrip_blocks=True)
    for package, objects in pages.items():
        faults += [fault for item in objects.items() for fault in reference.faults(*item)]
        text = template.render(package=package, objects=objects, reference=reference)
        text, page = re.sub(r"\n{3,}", "\n\n", text), root / f"docs/reference/{package}.md"
        if not check:
            page.write_text(text.strip() + "\n", "utf-8")
        elif not page.exists() or page.read_text("utf-8").strip() != text.strip():
            faults.append(f"{page.relative_to(root)} is stale. Run `python .ci/reference.py`.")
    return faults


if __name__ == "__main__":
    sys.exit("\n".join(main(check="--check" in sys.argv)) or None)
