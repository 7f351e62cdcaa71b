"""Options that mean the same in every command."""

from typing import Annotated

import typer

Force = Annotated[bool, typer.Option("--force", help="Replace an output that already exists.")]
Tickers = Annotated[str | None, typer.Option(help="Tickers, separated by commas.", metavar="A,B")]
Timezone = Annotated[
    str | None, typer.Option(help="The zone of times that have none, such as America/New_York.")
]
Exchange = Annotated[str, typer.Option(help="The exchange whose calendar applies.")]


def split_names(text: str | None) -> list[str] | None:
    """The names in "A,B", or None if the option was left out."""
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]
