"""Commands that train and back-test."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from primocli.options import (
    Context,
    End,
    Force,
    Out,
    Ray,
    RunFolder,
    Start,
    StudyFile,
    Timezone,
    Universe,
    Workers,
    given,
    number,
    split_names,
)
from qtcore.errors import InputError

if TYPE_CHECKING:
    from primolab.training.local import Runner

app = typer.Typer()


@app.command()
def run(
    study: StudyFile,
    out: Out,
    refit: Annotated[
        bool,
        typer.Option(
            "--refit",
            help="Also train agents on data up to the last bar, for `primo decide`.",
        ),
    ] = False,
    workers: Workers = None,
    ray: Ray = None,
    force: Force = False,
) -> None:
    """Train a study's agents, back-test them beside its baselines, and write a report."""
    from primocli.display import show
    from primolab import run_study

    with _runner(workers, ray) as runner:
        show(run_study(study, out, runner=runner, refit=refit, force=force))
    print(f"Report: {out / 'report.html'}")


@app.command()
def backtest(
    run: RunFolder,
    out: Out,
    start: Start = None,
    end: End = None,
    prices: Annotated[Path | None, typer.Option(help="Other prices for the run's tickers.")] = None,
    features: Annotated[
        list[Path] | None, typer.Option(help="Other features. Repeat the option for several files.")
    ] = None,
    tickers: Annotated[
        str | None,
        typer.Option(
            help="In a per-ticker run, trade only these tickers' accounts.", metavar="A,B"
        ),
    ] = None,
    universe: Universe = None,
    context: Context = None,
    timezone: Timezone = None,
    cash: Annotated[str | None, typer.Option(help="The starting cash.", metavar="N")] = None,
    cost_bps: Annotated[
        float | None, typer.Option(help="The fee, in basis points of the traded value.")
    ] = None,
    cost_per_order: Annotated[
        float | None, typer.Option(help="The fixed fee for each order.")
    ] = None,
    slippage_bps: Annotated[float | None, typer.Option(help="Slippage, in basis points.")] = None,
    borrow_bps: Annotated[
        float | None, typer.Option(help="The yearly borrow fee on shorts, in basis points.")
    ] = None,
    lot: Annotated[
        float | None,
        typer.Option(help="The number of shares in a lot, or 0 for fractional shares."),
    ] = None,
    impact: Annotated[
        float | None, typer.Option(help="The coefficient of market impact, or 0 for none.")
    ] = None,
    force: Force = False,
) -> None:
    """Back-test a run's saved agents on other dates or at other costs."""
    from primocli.display import show
    from primolab import backtest_run

    data = given(
        prices=prices, features=features or None, tickers=split_names(tickers), timezone=timezone
    )
    data |= given(universe=universe, context=context or None)
    market = given(
        cash=cash and number("--cash", cash), cost_bps=cost_bps, cost_per_order=cost_per_order
    )
    market |= given(slippage_bps=slippage_bps, borrow_bps=borrow_bps, lot=lot, impact=impact)
    show(backtest_run(run, out, start=start, end=end, data=data, market=market, force=force))
    print(f"Report: {out / 'report.html'}")


@app.command()
def tune(
    study: StudyFile, out: Out, workers: Workers = None, ray: Ray = None, force: Force = False
) -> None:
    """Find the agent's best settings on the validation period, and write them as a study."""
    from primolab import tune_study

    with _runner(workers, ray) as runner:
        tuning = tune_study(study, out, runner=runner, force=force)
    print(tuning.trials.nlargest(10, "validation_sharpe").reset_index().to_string(index=False))
    print(f"The best settings, ready for `primo run`: {out / 'best.toml'}")


@app.command()
def plant(
    study: StudyFile,
    out: Out,
    feature: Annotated[str, typer.Option(help="The column that is to predict returns.")],
    ic: Annotated[
        float, typer.Option(help="The feature's correlation with the next bar's return.")
    ],
    half_life: Annotated[
        float, typer.Option(help="The half-life of the edge, in bars. With 0, it lasts one bar.")
    ] = 0,
    seed: Annotated[int, typer.Option(help="The seed with which the scores are shuffled.")] = 0,
    force: Force = False,
) -> None:
    """Copy a study with an edge of known size, to see whether the study would find it."""
    from primolab import plant_edge

    plant_edge(study, out, feature, ic, half_life=half_life, seed=seed, force=force)
    print(f"The simulated study, ready for `primo run`: {out / 'study.toml'}")


@contextmanager
def _runner(workers: int | None, ray: str | None) -> Iterator["Runner"]:
    from primolab import join_cluster, run_locally

    if ray is None:
        yield partial(run_locally, workers=workers)
    elif workers:
        raise InputError("--workers is for this machine. With --ray, leave it out.")
    else:
        with join_cluster(ray) as cluster:
            yield cluster.run
