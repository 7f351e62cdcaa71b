"""The entry point. Each command imports what it needs when it runs, so `--help` is instant."""

import atexit
import gc
import sys

import typer

from primocli import audit, compare, data, grade, language, live, paper, papers, studies
from qtcore.errors import InputError

app = typer.Typer(
    help="Turn news into features, train trading agents on them, and test them honestly. "
    "Start with `primo demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (data, language, grade, audit, studies, compare, live, paper, papers):
    app.add_typer(commands.app)


def main() -> None:
    # Importing torch and Transformers makes millions of objects that live to the end. Searching
    # them for garbage, as they come and again at exit, takes seconds.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app()
    except (InputError, OSError) as mistake:
        message = str(mistake)
        if isinstance(mistake, OSError) and mistake.filename:
            message = f"{mistake.filename}: {mistake.strerror}. Check the path."
        print(f"primo: {message}", file=sys.stderr)
        sys.exit(2)
