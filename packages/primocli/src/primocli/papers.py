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
    """Find a weak signal in a simulated market's headlines: label, score, grade and trade."""
    from primocli.display import show, show_grade
    from primolab import run_demo

    outcome = run_demo(out, force=force)
    show_grade(outcome.grade)
    print()
    show(outcome.results)
    print("", *outcome.lines(), sep="\n")
    print(f"Grade: {out / 'grade' / 'report.html'}\nReport: {out / 'run' / 'report.html'}")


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
    interval: Annotated[
        str | None, typer.Option(help="Merge the bars into longer ones, such as 1w or 2h.")
    ] = None,
    episode_length: Annotated[
        int | None, typer.Option(help="The number of bars in an episode.")
    ] = None,
    train: Annotated[Days, typer.Option(metavar="DAY DAY", help="The training period.")] = None,
    validation: Annotated[
        Days, typer.Option(metavar="DAY DAY", help="The validation period.")
    ] = None,
    test: Annotated[Days, typer.Option(metavar="DAY DAY", help="The test period.")] = None,
    source: Annotated[
        str | None, typer.Option(help="In a per-ticker run, the ticker whose agents to take.")
    ] = None,
    steps: Annotated[
        int | None,
        typer.Option(
            help="The number of fine-tuning steps, or 0 for none. By default, a fifth of the "
            "original training."
        ),
    ] = None,
    frozen: Annotated[
        float, typer.Option(help="The share of each network's first layers to freeze.")
    ] = 0.5,
    workers: Workers = None,
    force: Force = False,
) -> None:
    """Fine-tune a run's agents on another market, and compare with training from scratch."""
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
    data: Annotated[
        Path | None, typer.Option(help="Read the data from this folder instead of downloading it.")
    ] = None,
    features: Annotated[
        Path | None, typer.Option(help="Your own features for the Primo paper's tickers.")
    ] = None,
    full: Annotated[
        bool,
        typer.Option("--full", help="Train the paper's own agents for their full number of steps."),
    ] = False,
    seeds: Annotated[
        int | None, typer.Option(help="The number of seeds of each agent, in place of five.")
    ] = None,
    workers: Workers = None,
    force: Force = False,
) -> None:
    """Rerun a paper's tables beside the published figures, or the study of news on the S&P 500."""
    from primolab import reproduce, run_locally

    runner = partial(run_locally, workers=workers)
    reproduce(
        paper, out, data=data, features=features, full=full, seeds=seeds, runner=runner, force=force
    )
    print((out / "summary.txt").read_text("utf-8"), end="")
