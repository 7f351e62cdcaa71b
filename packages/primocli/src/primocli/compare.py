"""The command that sets runs side by side."""

from pathlib import Path
from typing import Annotated

import typer

from primocli.options import Force, Out

app = typer.Typer()


@app.command()
def compare(
    runs: Annotated[list[Path], typer.Argument(help="Two or more run folders.", metavar="RUN...")],
    out: Out,
    force: Force = False,
) -> None:
    """Compare several runs on the same test period, and say whether one is clearly the best."""
    from primocli.display import show_comparison
    from primolab import compare_runs

    show_comparison(compare_runs(runs, out, force=force))
    print(f"Report: {out / 'report.html'}")
