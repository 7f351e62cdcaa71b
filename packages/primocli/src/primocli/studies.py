"""Commands that train and back-test."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from primocli.options import Force

app = typer.Typer()

StudyFile = Annotated[Path, typer.Argument(help="The study, a TOML file.", metavar="STUDY.toml")]
RunFolder = Annotated[Path, typer.Argument(help="A folder that `primo run` wrote.", metavar="RUN")]
Out = Annotated[Path, typer.Option(help="The folder to write.", metavar="DIR")]
Workers = Annotated[
    int | None, typer.Option(min=1, help="Agents to train at once. By default, one for each core.")
]


@app.command()
def run(study: StudyFile, out: Out, workers: Workers = None, force: Force = False) -> None:
    """Train a study's agents, back-test them beside its baselines, and write a report."""
    from primocli.display import show
    from primolab import run_locally, run_study

    show(run_study(study, out, runner=partial(run_locally, workers=workers), force=force))
    print(f"Report: {out / 'report.html'}")


@app.command()
def backtest(
    run: RunFolder,
    out: Out,
    start: Annotated[str | None, typer.Option(metavar="DAY", help="The first day.")] = None,
    end: Annotated[str | None, typer.Option(metavar="DAY", help="The last day.")] = None,
    prices: Annotated[Path | None, typer.Option(help="Other prices of its tickers.")] = None,
    features: Annotated[Path | None, typer.Option(help="Other features of its tickers.")] = None,
    cash: Annotated[float | None, typer.Option(help="The starting cash.")] = None,
    cost_bps: Annotated[float | None, typer.Option(help="The fee, in basis points.")] = None,
    cost_per_order: Annotated[float | None, typer.Option(help="The fixed fee.")] = None,
    slippage_bps: Annotated[float | None, typer.Option(help="Slippage, in basis points.")] = None,
    force: Force = False,
) -> None:
    """Back-test a run's saved agents on other dates or at other costs."""
    from primocli.display import show
    from primolab import backtest_run

    data = _given(prices=prices, features=features)
    market = _given(
        cash=cash, cost_bps=cost_bps, cost_per_order=cost_per_order, slippage_bps=slippage_bps
    )
    show(backtest_run(run, out, start=start, end=end, data=data, market=market, force=force))
    print(f"Report: {out / 'report.html'}")


@app.command()
def tune(study: StudyFile, out: Out, workers: Workers = None, force: Force = False) -> None:
    """Search the agent's settings on the validation period, and write the best as a study."""
    from primolab import run_locally, tune_study

    tuning = tune_study(study, out, runner=partial(run_locally, workers=workers), force=force)
    print(tuning.trials.nlargest(10, "validation_sharpe").to_string())
    print(f"The best settings, ready for `primo run`: {out / 'best.toml'}")


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
