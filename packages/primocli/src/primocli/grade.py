"""The command that measures features against labels and prices."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import primogpt
from primocli.options import (
    DayTokens,
    End,
    Exchange,
    Fill,
    Soft,
    Start,
    Tickers,
    Timezone,
    UseCache,
    split_names,
)
from qtcore.errors import InputError

app = typer.Typer()


@app.command()
def grade(
    features: Annotated[Path | None, typer.Option(help="The feature file to grade.")] = None,
    model: Annotated[
        str | None, typer.Option(help="Or a model, to score the articles of --labels.")
    ] = None,
    labels: Annotated[
        list[Path] | None, typer.Option(help="Instruction data to compare with.")
    ] = None,
    prices: Annotated[Path | None, typer.Option(help="Daily prices to compare with.")] = None,
    tickers: Tickers = None,
    start: Start = None,
    end: End = None,
    fill: Fill = "next-open",
    soft: Soft = False,
    day_tokens: DayTokens = None,
    exchange: Exchange = "XNYS",
    timezone: Timezone = None,
    cache: UseCache = True,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not tables.")] = False,
) -> None:
    """Measure features against labels or prices, or a model against labels."""
    from primocli.display import print_table

    if (soft or day_tokens) and not model:
        raise InputError("--soft and --day-tokens are for a --model. Leave them out.")
    scope: dict[str, Any] = {"tickers": split_names(tickers), "start": start, "end": end}
    scope |= {"fill": fill, "exchange": exchange, "timezone": timezone}
    tables = {}
    if model and labels and not (features or prices):
        tables["labels"] = primogpt.grade_model(
            model, labels, soft=soft, day_tokens=day_tokens, cache=cache, **scope
        )
    elif features and (labels or prices) and not model:
        if labels:
            tables["labels"] = primogpt.grade_labels(features, labels, **scope)
        if prices:
            tables["prices"] = primogpt.grade_prices(features, prices, **scope)
    else:
        raise InputError("Give --features with --prices or --labels, or --model with --labels.")

    if as_json:
        rows = {
            name: table.reset_index().to_json(orient="records") for name, table in tables.items()
        }
        print(json.dumps({name: json.loads(text) for name, text in rows.items()}, indent=2))
    else:
        for table in tables.values():
            print_table(table)
