"""The demo, and the commands that follow a paper's method."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from primocli.options import (
    Context,
    Force,
    Out,
    RunFolder,
    Tickers,
    Timezone,
    Universe,
    Workers,
    given,
    split_names,
)

app = typer.Typer()

Days = tuple[str, str] | None


@app.command()
def demo(out: Out = Path("primo-demo"), force: Force = False) -> None:
    """Run the whole pipeline on a simulated market: fine-tune, score, train and report."""
    from primocli.display import show
    from primolab import run_demo

    outcome = run_demo(out, force=force)
    show(outcome.results)
    print("", *outcome.lines(), f"Report: {out / 'run' / 'report.html'}", sep="\n")


@app.command()
def transfer(
    run: RunFolder,
    out: Out,
    tickers: Tickers = None,
    prices: Annotated[Path | None, typer.Option(help="The new market's prices.")] = None,
    features: Annotated[Path | None, typer.Option(help="The new market's features.")] = None,
    universe: Universe = None,
    context: Context = None,
    timezone: Timezone = None,
    interval: Annotated[str | None, typer.Option(help="Merge bars, as in 1w or 2h.")] = None,
    episode_length: Annotated[int | None, typer.Option(help="Bars in an episode.")] = None,
    train: Annotated[Days, typer.Option(metavar="DAY DAY", help="The period to learn on.")] = None,
    validation: Annotated[
        Days, typer.Option(metavar="DAY DAY", help="The period that picks the checkpoint.")
    ] = None,
    test: Annotated[Days, typer.Option(metavar="DAY DAY", help="The period to test on.")] = None,
    source: Annotated[str | None, typer.Option(help="Whose agents, in a per-ticker run.")] = None,
    steps: Annotated[
        int | None, typer.Option(help="Of fine-tuning; 0 for none. By default, a fifth as many.")
    ] = None,
    frozen: Annotated[float, typer.Option(help="The share of layers to hold still.")] = 0.5,
    workers: Workers = None,
    force: Force = False,
) -> None:
    """Take a run's agents to other tickers, bars or episodes, and compare with starting afresh."""
    from primocli.display import show
    from primolab import run_locally, transfer_run

    data = given(tickers=split_names(tickers), prices=prices, features=features, timezone=timezone)
    data |= given(universe=universe, context=context or None)
    outcome = transfer_run(
        run,
        out,
        data=data | given(train=train, validation=validation, test=test),
        market=given(interval=interval, episode_length=episode_length),
        source=source,
        steps=steps,
        frozen=frozen,
        runner=partial(run_locally, workers=workers),
        force=force,
    )
    show(outcome.results)
    summary = outcome.summary.round(2).astype({"steps_to_reach": "string"})
    print("", summary.fillna({"steps_to_reach": "never"}).to_string(index=False), sep="\n")
    print(f"Report: {out / 'report.html'}")


@app.command()
def reproduce(
    paper: Annotated[str, typer.Argument(metavar="primo|qtmrl|rl4fin|sp500")],
    out: Out,
    data: Annotated[Path | None, typer.Option(help="Read this folder; download nothing.")] = None,
    features: Annotated[Path | None, typer.Option(help="Your scores of Primo's tickers.")] = None,
    full: Annotated[bool, typer.Option("--full", help="The paper's agents and budgets.")] = False,
    workers: Workers = None,
    force: Force = False,
) -> None:
    """Rerun a paper's tables beside the published figures, or the study of news on the S&P 500."""
    from primolab import reproduce, run_locally

    runner = partial(run_locally, workers=workers)
    reproduce(paper, out, data=data, features=features, full=full, runner=runner, force=force)
    print((out / "summary.txt").read_text("utf-8"), end="")
