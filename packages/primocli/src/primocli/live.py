"""Commands for daily use of a saved run."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from primocli.display import show_decision
from primocli.options import (
    Accept,
    AllowUnknownPrompt,
    AsJson,
    Companies,
    Context,
    DayTokens,
    LatestFeatures,
    LatestNews,
    LatestPrices,
    NewsModel,
    OneSeed,
    RunFolder,
    SchemaFile,
    Skip,
    Soft,
    StrategyName,
    Timezone,
    Universe,
    number,
    split_names,
)
from qtcore.errors import InputError, require_extra

app = typer.Typer()


@app.command()
def decide(
    run: RunFolder,
    cash: Annotated[
        str,
        typer.Option(
            help="Your cash. In a per-ticker run, A=500,B=900 gives the cash of each account.",
            metavar="N",
        ),
    ],
    prices: LatestPrices = None,
    features: LatestFeatures = None,
    news: LatestNews = None,
    model: NewsModel = None,
    holdings: Annotated[
        str, typer.Option(help="The shares that you hold, negative if short.", metavar="A=10,B=5")
    ] = "",
    session: Annotated[
        str | None,
        typer.Option(help="The session to decide. By default, the next one.", metavar="DAY"),
    ] = None,
    strategy: StrategyName = None,
    seed: OneSeed = None,
    skip: Skip = "",
    lot: Annotated[
        float | None,
        typer.Option(help="Round orders to lots of this many shares, or 0 for fractional shares."),
    ] = None,
    accept: Accept = None,
    universe: Universe = None,
    context: Context = None,
    companies: Companies = None,
    timezone: Timezone = None,
    as_json: AsJson = False,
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
    show_decision(decision)
    seen = decision.features.rename_axis(None)
    wide = len(seen) > len(seen.columns)
    print("", (seen if wide else seen.T).to_string(float_format="{:.6g}".format), sep="\n")


@app.command()
def serve(
    runs: Annotated[Path, typer.Option(help="The folder that holds the runs.", metavar="DIR")],
    port: Annotated[int, typer.Option(min=0, max=65_535, help="The port to listen on.")] = 8000,
    host: Annotated[
        str,
        typer.Option(
            help="The address to listen on. Any other than loopback needs a token in PRIMO_TOKEN."
        ),
    ] = "127.0.0.1",
    prices: LatestPrices = None,
    features: LatestFeatures = None,
    news: LatestNews = None,
    model: NewsModel = None,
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
