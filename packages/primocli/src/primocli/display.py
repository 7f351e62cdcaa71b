"""Results and audits in the terminal."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    import pandas as pd

    from primolab.evaluation.audit import Audit
    from primolab.evaluation.results import Results
    from primolab.experiments.comparing import Comparison
    from primolab.grading.results import Grade
    from primolab.live.decision import Decision

# A file or a pipe has no width to fit, and a script that reads it wants whole lines.
UNLIMITED = 10_000


def show(results: "Results") -> None:
    """The table of a run, what the audit found, and the verdict."""
    from primolab.evaluation.tables import metrics_table

    seeded = results.metrics["seed"].nunique() > 1
    caption = "Mean over seeds, with their range in brackets." if seeded else None
    console = _console()
    console.print(_table(metrics_table(results.metrics), caption), "")
    verdict = results.verdict
    _lines(console, results.findings, "red", "Finding. ")
    _lines(console, [verdict.headline], "bold")
    _lines(console, verdict.details)
    _lines(console, verdict.warnings, "yellow")
    _lines(console, [*results.notes, *results.remarks], "dim", "Note. ")


def show_comparison(comparison: "Comparison") -> None:
    from primolab.report.comparison import runs_table

    console, (header, rows, labels) = _console(), runs_table(comparison.runs)
    # The last columns are in the sentences below, and would not fit a terminal.
    console.print(_table((header[:-2], [row[:-2] for row in rows], labels)), "")
    _lines(console, [comparison.headline], "bold")
    _lines(console, comparison.details)
    _lines(console, comparison.warnings, "yellow")


def show_audit(audit: "Audit") -> None:
    console = _console()
    _lines(console, audit.findings, "red", "Finding. ")
    _lines(console, audit.remarks, "dim", "Note. ")
    count = len(audit.findings)
    _lines(
        console, [f"The audit has {count} finding(s)." if count else "The audit passes."], "bold"
    )


def show_grade(grade: "Grade") -> None:
    console = _console()
    _lines(console, ["", *grade.answers])
    _lines(console, grade.warnings, "yellow")


def show_decision(decision: "Decision") -> None:
    """The orders, with the target weights and the positions that they lead to."""
    seeds = f"; seed(s) {', '.join(map(str, decision.seeds))}" if decision.seeds else ""
    trained = f"; trained to {decision.trained_through}" if decision.trained_through else ""
    print(f"Session {decision.session}; {decision.strategy}{seeds}{trained}\n")
    if not decision.shares:
        print("No orders.")
    if len(table := decision.positions.reset_index()):
        percent = {"target_weight": "{:.2%}".format}
        print(table.to_string(index=False, formatters=percent, float_format="{:.10g}".format))


def print_table(table: "pd.DataFrame") -> None:
    shares = dict.fromkeys(("accuracy", "majority"), "{:.1%}".format)
    print(table.to_string(formatters=shares, float_format="{:.3f}".format, na_rep=""))


def _table(content: tuple[list[str], list[list[str]], int], caption: str | None = None) -> Table:
    header, rows, labels = content
    table = Table(
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
        caption=caption,
        caption_justify="left",
    )
    for position, heading in enumerate(header):
        table.add_column(heading, justify="left" if position < labels else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    return table


def _console() -> Console:
    console = Console()
    if not console.is_terminal:
        console.width = UNLIMITED
    return console


def _lines(console: Console, lines: Iterable[object], style: str = "", lead: str = "") -> None:
    # As Text, a name such as "[red]" is never read as markup.
    for line in lines:
        console.print(Text(f"{lead}{line}", style))
