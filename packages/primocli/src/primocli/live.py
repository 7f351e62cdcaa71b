"""Commands for daily use of a saved run."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from primocli.options import (
    AllowUnknownPrompt,
    Companies,
    Context,
    DayTokens,
    RunFolder,
    SchemaFile,
    Soft,
    Timezone,
    Universe,
    number,
    split_names,
)
from qtcore.errors import InputError, require_extra

app = typer.Typer()

Prices = Annotated[
    Path | None, typer.Option(help="The latest prices. By default, the study's own files.")
]
Features = Annotated[
    list[Path] | None, typer.Option(help="The latest features. Repeat it for several files.")
]
Accept = Annotated[
    list[str] | None,
    typer.Option(
        help="A finding of the price checks to go on with.", metavar="'CHECK, TICKER, DAY'"
    ),
]
News = Annotated[Path | None, typer.Option(help="Or the latest articles, for --model to score.")]
Model = Annotated[str | None, typer.Option(help="A hub name, or a model's or adapter's folder.")]


@app.command()
def decide(
    run: RunFolder,
    cash: Annotated[
        str, typer.Option(help="The cash, or each ticker's account's as A=500,B=900.", metavar="N")
    ],
    prices: Prices = None,
    features: Features = None,
    news: News = None,
    model: Model = None,
    holdings: Annotated[
        str, typer.Option(help="The shares held, negative if short.", metavar="A=10,B=5")
    ] = "",
    session: Annotated[
        str | None, typer.Option(help="By default, the next session.", metavar="DAY")
    ] = None,
    strategy: Annotated[
        str | None,
        typer.Option(help="Any strategy of the run. By default, its agent.", metavar="NAME"),
    ] = None,
    seed: Annotated[int | None, typer.Option(help="One seed's agent, and not all.")] = None,
    skip: Annotated[
        str, typer.Option(help="Tickers to leave alone, such as halted ones.", metavar="A,B")
    ] = "",
    lot: Annotated[
        float | None, typer.Option(help="Order in lots of so many shares; 0 gives fractions.")
    ] = None,
    accept: Accept = None,
    universe: Universe = None,
    context: Context = None,
    companies: Companies = None,
    timezone: Timezone = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
) -> None:
    """Print one session's orders from a saved run. No order is placed."""
    import primolab
    from qtcore.progress import console

    decision = primolab.decide(
        run,
        prices,
        features or None,
        cash=_amounts("--cash", cash) if "=" in cash else number("--cash", cash),
        holdings=_amounts("--holdings", holdings),
        session=session,
        strategy=strategy,
        seed=seed,
        skip=split_names(skip) or (),
        lot=lot,
        accept=accept or (),
        universe=universe,
        context=context or None,
        news=news,
        model=model,
        companies=companies,
        timezone=timezone,
    )
    for note in decision.notes:
        console.print(f"Note. {note}")
    if as_json:
        print(json.dumps(decision.as_json(), indent=2))
        return
    seeds = f"; seed(s) {', '.join(map(str, decision.seeds))}" if decision.seeds else ""
    trained = f"; trained to {decision.trained_through}" if decision.trained_through else ""
    print(f"Session {decision.session}; {decision.strategy}{seeds}{trained}\n")
    print(
        decision.orders.to_string(index=False, float_format="{:.10g}".format)
        if decision.shares
        else "No orders."
    )
    seen = decision.features.rename_axis(None)
    wide = len(seen) > len(seen.columns)
    print("", (seen if wide else seen.T).to_string(float_format="{:.6g}".format), sep="\n")


@app.command()
def serve(
    runs: Annotated[Path, typer.Option(help="A folder of run folders.", metavar="DIR")],
    port: Annotated[int, typer.Option(min=0, max=65_535, help="The port to listen on.")] = 8000,
    host: Annotated[
        str, typer.Option(help="Any address but loopback needs a token in PRIMO_TOKEN.")
    ] = "127.0.0.1",
    prices: Prices = None,
    features: Features = None,
    news: News = None,
    model: Model = None,
    schema: SchemaFile = None,
    soft: Soft = False,
    allow_unknown_prompt: AllowUnknownPrompt = False,
    day_tokens: DayTokens = None,
    accept: Accept = None,
    universe: Universe = None,
    context: Context = None,
    companies: Companies = None,
    timezone: Timezone = None,
) -> None:
    """Serve decisions, reports and news scores over HTTP."""
    require_extra("serve", "fastapi", "uvicorn")
    import primoserve

    primoserve.serve(
        runs,
        host=host,
        port=port,
        token=os.environ.get("PRIMO_TOKEN"),
        data=primoserve.DataFiles(
            prices,
            features or None,
            news,
            companies,
            timezone,
            universe,
            context or None,
            accept or (),
        ),
        model=model,
        schema=schema,
        soft=soft,
        allow_unknown_prompt=allow_unknown_prompt,
        day_tokens=day_tokens,
    )


def _amounts(option: str, text: str) -> dict[str, float]:
    amounts = {}
    for item in split_names(text) or []:
        ticker, _, amount = (part.strip() for part in item.rpartition("="))
        if not ticker:
            raise InputError(f"{option}: cannot read {item!r}. Write it like A=1000,B=5.")
        if ticker in amounts:
            raise InputError(f"{option}: {ticker} is listed twice. Give its total once.")
        amounts[ticker] = number(option, amount, money=option == "--cash")
    return amounts
