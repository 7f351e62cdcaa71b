"""Commands for paper accounts."""

import json
from pathlib import Path
from typing import Annotated

import typer

from primocli.display import show, show_decision
from primocli.options import (
    Accept,
    AsJson,
    Companies,
    Context,
    Force,
    LatestFeatures,
    LatestNews,
    LatestPrices,
    NewsModel,
    OneSeed,
    Out,
    RunFolder,
    Skip,
    StrategyName,
    Timezone,
    Universe,
    number,
    split_names,
)

app = typer.Typer()
paper = typer.Typer(help="Trade a run day by day in a paper account.", no_args_is_help=True)
app.add_typer(paper, name="paper")

Account = Annotated[
    Path, typer.Argument(help="A folder that `primo paper start` wrote.", metavar="ACCOUNT")
]
BROKERS = "The broker: ledger for the built-in one, or alpaca for Alpaca's paper service."
Cap = Annotated[
    str | None, typer.Option(help="Stop if any order would be worth more than this.", metavar="N")
]


@paper.command()
def start(
    run: RunFolder,
    out: Annotated[Path, typer.Option(help="The account's folder.", metavar="ACCOUNT")],
    cash: Annotated[
        str | None, typer.Option(help="The starting cash. By default, the run's.", metavar="N")
    ] = None,
    strategy: StrategyName = None,
    seed: OneSeed = None,
    broker: Annotated[str, typer.Option(help=BROKERS)] = "ledger",
    max_order_value: Cap = None,
) -> None:
    """Open an account that trades a strategy of a saved run."""
    from primolab import start_account

    start_account(
        run,
        out,
        cash=_money("--cash", cash),
        strategy=strategy,
        seed=seed,
        broker=broker,
        max_order_value=_money("--max-order-value", max_order_value),
    )
    print(f"The account is in {out}. Before each session, run: primo paper step {out}")


@paper.command()
def step(
    account: Account,
    session: Annotated[
        str | None,
        typer.Option(
            help="The session to decide. By default, the first that has not closed.", metavar="DAY"
        ),
    ] = None,
    prices: LatestPrices = None,
    features: LatestFeatures = None,
    news: LatestNews = None,
    model: NewsModel = None,
    broker: Annotated[
        str | None, typer.Option(help=f"{BROKERS} By default, the account's own.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Record nothing, and send nothing.")
    ] = False,
    fetch: Annotated[
        bool, typer.Option(help="First update the files that `primo fetch` downloaded.")
    ] = True,
    max_order_value: Cap = None,
    accept_positions: Annotated[
        bool,
        typer.Option(
            "--accept-positions",
            help="If the broker's positions differ from the journal's, adopt the broker's.",
        ),
    ] = False,
    skip: Skip = "",
    accept: Accept = None,
    universe: Universe = None,
    context: Context = None,
    companies: Companies = None,
    timezone: Timezone = None,
    as_json: AsJson = False,
) -> None:
    """Update the data, fill earlier orders, and decide a session. It is safe to repeat."""
    from primolab import step_account
    from qtcore.progress import console

    done = step_account(
        account,
        prices,
        features or None,
        session=session,
        broker=broker,
        dry_run=dry_run,
        fetch=fetch,
        max_order_value=_money("--max-order-value", max_order_value),
        accept_positions=accept_positions,
        skip=split_names(skip) or (),
        accept=accept or (),
        news=news,
        model=model,
        universe=universe,
        context=context or None,
        companies=companies,
        timezone=timezone,
    )
    for note in done.as_json()["notes"]:
        console.print(f"Note. {note}")
    if as_json:
        print(json.dumps(done.as_json(), indent=2))
        return
    if len(done.fills):
        money = {"fill_price": "{:.6g}".format, "fee": "{:.2f}".format}
        fills = done.fills.to_string(index=False, formatters=money, float_format="{:.8g}".format)
        print("Filled", fills, "", sep="\n")
    print(f"The account is worth {done.value:,.2f}.\n")
    if done.decision:
        show_decision(done.decision)
        if done.replayed:
            print("\nThis decision came too late for its session, and is marked as replayed.")


@paper.command()
def move(
    account: Account, run: RunFolder, strategy: StrategyName = None, seed: OneSeed = None
) -> None:
    """Switch an account to a newer run. It keeps its holdings and its journal."""
    from primolab import move_account

    move_account(account, run, strategy=strategy, seed=seed)
    print(f"From its next step, {account} trades {run}.")


@paper.command()
def report(
    account: Account,
    out: Out,
    prices: Annotated[
        Path | None,
        typer.Option(help="The prices for the benchmark. By default, those of the last step."),
    ] = None,
    force: Force = False,
) -> None:
    """Compare an account's results with the benchmark, and write them as a run folder."""
    from primolab import report_account

    show(report_account(account, out, prices=prices, force=force))
    print(f"\nThe report is {out / 'report.html'}")


def _money(option: str, text: str | None) -> float | None:
    return None if text is None else number(option, text)
