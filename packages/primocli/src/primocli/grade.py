"""The command that measures features against labels and prices."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import primogpt
import primolab
from primocli.options import (
    AllowUnknownPrompt,
    DayTokens,
    End,
    Exchange,
    Fill,
    Force,
    SchemaFile,
    Soft,
    Start,
    Tickers,
    Timezone,
    Universe,
    UseCache,
    split_names,
)
from qtcore.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from primolab import Grade

app = typer.Typer()

# Of more tickers, the table for each would push the answer off the screen.
MAX_PRINTED_TICKERS = 20
PRINTED = [
    "ic",
    "rank_ic",
    "t_statistic",
    "p_value",
    "observations",
    "residual_ic",
    "break_even_bps",
]


# An option takes one value, so the rest of `--features FILE...` arrives as arguments.
@app.command()
def grade(
    features: Annotated[
        list[Path] | None,
        typer.Option(help="The feature file to grade, or several to compare.", metavar="FILE..."),
    ] = None,
    more_features: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")] = None,
    model: Annotated[
        str | None,
        typer.Option(help="Instead of --features, a model that scores the articles in --labels."),
    ] = None,
    labels: Annotated[
        list[Path] | None,
        typer.Option(
            help="Labelled examples, or a table of texts and sentiments, to compare the "
            "scores with."
        ),
    ] = None,
    prices: Annotated[
        Path | None, typer.Option(help="The prices whose returns the features should predict.")
    ] = None,
    universe: Universe = None,
    out: Annotated[
        Path | None,
        typer.Option(help="A folder to write the tables and a report to.", metavar="DIR"),
    ] = None,
    tickers: Tickers = None,
    start: Start = None,
    end: End = None,
    fill: Fill = "next-open",
    schema: SchemaFile = None,
    soft: Soft = False,
    day_tokens: DayTokens = None,
    allow_unknown_prompt: AllowUnknownPrompt = False,
    exchange: Exchange = "XNYS",
    timezone: Timezone = None,
    cache: UseCache = True,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
    force: Force = False,
) -> None:
    """Test whether features predict returns, or how well scores agree with labels."""
    if more_features and not features:
        raise InputError(f"{more_features[0]} follows no option. Put --features before it.")
    files = [*(features or []), *(more_features or [])]
    if (soft or day_tokens) and not model:
        raise InputError("--soft and --day-tokens are for a --model. Leave them out.")
    if not (labels and not (files or prices) if model else files and (labels or prices)):
        raise InputError("Give --features with --prices or --labels, or --model with --labels.")
    if out and not prices:
        raise InputError("--out is for grading against --prices. Give them, or leave it out.")
    if labels and len(files) > 1:
        raise InputError("Against --labels, grade one feature file at a time.")

    scope: dict[str, Any] = {"tickers": split_names(tickers), "start": start, "end": end}
    scope |= {"universe": universe, "fill": fill, "exchange": exchange, "timezone": timezone}
    tables, graded = {}, None
    if model and labels:
        tables["labels"] = primogpt.grade_model(
            model,
            labels,
            schema=schema,
            soft=soft,
            day_tokens=day_tokens,
            cache=cache,
            allow_unknown_prompt=allow_unknown_prompt,
            **scope,
        )
    elif labels:
        tables["labels"] = primogpt.grade_labels(files[0], labels, schema=schema, **scope)
    if prices:
        from primolab.grading.grade import name_files

        graded = primolab.grade_signal(name_files(files), prices, out, force=force, **scope)
    if as_json:
        _print_json(tables, graded)
    else:
        _print_tables(tables, graded, out)


def _print_json(tables: dict[str, "pd.DataFrame"], graded: "Grade | None") -> None:
    named = {name: table.reset_index() for name, table in tables.items()}
    said = {}
    if graded:
        named |= {"prices": graded.accuracy.reset_index(), "signal": graded.signal}
        named |= {"paired": graded.paired}
        said = {"answers": graded.answers, "warnings": graded.warnings}
    rows = {name: json.loads(table.to_json(orient="records")) for name, table in named.items()}
    print(json.dumps(rows | said, indent=2))


def _print_tables(
    tables: dict[str, "pd.DataFrame"], graded: "Grade | None", out: Path | None
) -> None:
    from primocli.display import print_table, show_grade

    for table in tables.values():
        print_table(table)
    if graded is None:
        return
    if not out or len(graded.accuracy.index.unique("ticker")) <= MAX_PRINTED_TICKERS:
        print_table(graded.accuracy)
        print()
    files = ["file"] * (graded.signal["file"].nunique() > 1)
    print_table(graded.signal.set_index([*files, "feature", "horizon"])[PRINTED])
    show_grade(graded)
    if out:
        print(f"Wrote the tables to {out}. Open {out / 'report.html'} for the charts.")
