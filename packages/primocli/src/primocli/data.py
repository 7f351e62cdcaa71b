"""Commands that fetch and convert data."""

import typer

app = typer.Typer()
