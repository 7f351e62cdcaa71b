"""Whether training worked: its curves, its results against the test's, and the inputs used."""

from itertools import cycle
from typing import Any

import pandas as pd

from primolab.evaluation.tables import (
    inputs_table,
)
from primolab.evaluation.training import FIT_BARS
from primolab.report.blocks import (
    Block,
    Chart,
    Section,
    Table,
    caption,
)
from primolab.report.plots import (
    INK,
    LEAD,
    PALETTE,
    Figure,
    Trace,
    figure,
    line,
    percent_axis,
    ratio_axis,
)
from primolab.report.view import RunView

ACTION_SHARE = "share_"
CURVES = {
    "reward": "Training reward",
    "validation_sharpe": "Validation Sharpe ratio",
    "monitored_sharpe": "Test Sharpe ratio (not used to select)",
}
PERIODS = {"train_sharpe": "Training", "validation_sharpe": "Validation", "sharpe": "Test"}
STEPS = {"title": {"text": "Training steps"}}
SHARE = {
    "Share": "How much the input drives the decisions in the training period, as a mean over the "
    "models."
}


def section(run: RunView) -> Section | None:
    blocks = [*_before_and_after(run), *_curves(run)]
    if (inputs := inputs_table(run.training.input_shares)).rows:
        blocks += [
            caption("These are the inputs that the models rely on most."),
            Table(inputs, SHARE),
        ]
    return Section("Whether training worked", blocks) if blocks else None


def _before_and_after(run: RunView) -> list[Block]:
    folds = run.results.folds
    if folds is None or folds["train_sharpe"].isna().all():
        return []
    own = folds[folds["strategy"] == run.subject].fillna({"seed": 0})  # as in its model's name
    models = own.groupby(["seed", "fold"])[list(PERIODS)].mean().dropna(axis=1, how="all")
    periods, traces = [PERIODS[column] for column in models], []
    for (seed, fold), sharpes in models.iterrows():
        traces.append(_of_model(run, periods, sharpes, seed, fold))
    traces.append(line(periods, models.mean(), "mean", INK, width=3) | {"mode": "lines+markers"})
    said = caption(
        f"Each line is one seed and fold of {run.subject}. It shows the Sharpe ratio after costs "
        f"on the days that it learned from (the last {FIT_BARS:,} bars at most), and on the test "
        "days that it traded. A steep fall means that it learned noise, though a short test is "
        "noisy too.",
        "Figures are means over the tickers' accounts." * run.per_ticker,
    )
    chart = figure(
        _once_in_legend(traces),
        300,
        xaxis={"type": "category"},
        yaxis=ratio_axis(),
        hovermode="closest",
    )
    return [said, Chart("train-test", chart)]


def _curves(run: RunView) -> list[Block]:
    if (curves := run.training.curves) is None:
        return []
    charts = []
    own = curves[curves["strategy"] == run.subject].dropna(axis=1, how="all")
    for column in filter(own.__contains__, CURVES):
        points = own.groupby(["seed", "fold", "steps"])[column].mean().dropna()
        traces = [
            _of_model(run, model.index.get_level_values("steps").tolist(), model, seed, fold)
            for (seed, fold), model in points.groupby(["seed", "fold"])
        ]
        values = {"title": {"text": CURVES[column]}, "hoverformat": ".3f"}
        traces = _once_in_legend(traces) + _means_of_others(run, curves, column)
        charts.append(
            Chart(column, figure(traces, 280, xaxis=STEPS, yaxis=values, hovermode="closest"))
        )
    if own.columns.str.startswith(ACTION_SHARE).any():
        charts.append(Chart("actions", _action_mix(own)))
    said = caption(
        f"These are the learning curves, with a line for each seed and fold of {run.subject}, and "
        "a dashed line for the mean of each other strategy. An agent's reward is in units of the "
        "market's volatility. A model that found no evidence of an edge was not trained, and has "
        "no line."
    )
    return [said, *charts] if charts else []


def _of_model(run: RunView, x: list[Any], values: pd.Series, seed: int, fold: int) -> Trace:
    seeds = run.outcomes.main_metrics(run.subject)["seed"].fillna(0).tolist()
    colour = [LEAD, *PALETTE][seeds.index(seed) % (len(PALETTE) + 1)]
    return line(x, values, f"seed {seed}", colour, width=1) | {
        "text": f"fold {fold}",
        "mode": "lines+markers",
        "marker": {"size": 4},
    }


def _once_in_legend(traces: list[Trace]) -> list[Trace]:
    last = {trace["name"]: trace for trace in traces}
    return [trace | {"showlegend": last[trace["name"]] is trace} for trace in traces]


def _means_of_others(run: RunView, curves: pd.DataFrame, column: str) -> list[Trace]:
    traces = []
    for name, own in curves.dropna(subset=column).groupby("strategy", sort=False):
        if name != run.subject and name in run.colours:
            models = own.pivot_table(column, "steps", ["seed", "fold"]).interpolate("index")
            mean = models.dropna().mean(axis=1)
            traces.append(
                line(mean.index.tolist(), mean, str(name), run.colours[name], dash="dash", width=2)
            )
    return traces


def _action_mix(curves: pd.DataFrame) -> Figure:
    """The share of each discrete action while the agent trained, averaged over its models."""
    shares = curves.filter(regex=f"^{ACTION_SHARE}").groupby(curves["steps"]).mean()
    traces = [
        line(shares.index.tolist(), share, name.removeprefix(ACTION_SHARE), colour)
        | {"stackgroup": "actions"}
        for (name, share), colour in zip(shares.items(), cycle([LEAD, *PALETTE]))
    ]
    return figure(traces, 280, xaxis=STEPS, yaxis=percent_axis("Share of actions"))
