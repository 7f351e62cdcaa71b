"""Commands that train and back-test."""

import typer

app = typer.Typer()
