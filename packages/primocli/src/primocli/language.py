"""Commands around the language model."""

import typer

app = typer.Typer()
