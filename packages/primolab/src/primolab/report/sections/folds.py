"""A walk-forward's folds, with each retraining marked."""

from primolab.report.blocks import Chart, Section, caption
from primolab.report.plots import bars, dotted_line, figure, percent_axis
from primolab.report.sections.equity import equity_figure
from primolab.report.view import RunView


def section(run: RunView) -> Section | None:
    folds, timeline = run.results.folds, run.timeline
    if folds is None or folds["fold"].nunique() < 2:
        return None
    starts = folds.groupby("fold")["start"].first()
    marks = [dotted_line(timeline.labels[point]) for point in timeline.point_of(starts[1:])]
    names = [f"Fold {fold}<br>{start:%Y-%m-%d}" for fold, start in starts.items()]
    returns = folds.groupby(["strategy", "fold"])["cumulative_return"].mean()
    traces = [bars(names, returns[name], name, run.colours[name]) for name in run.leading]
    ticks = {"type": "category", "nticks": 4, "tickangle": 0}
    return Section(
        "Fold by fold",
        [
            caption(
                "At each dotted line, newly trained models took over the account.",
                "The bar chart gives the return in each fold, which starts on the date shown.",
                run.averaged,
                timeline.how_merged(),
            ),
            Chart("retrainings", equity_figure(run, run.leading, shapes=marks)),
            Chart("folds", figure(traces, 260, xaxis=ticks, yaxis=percent_axis("Return"))),
        ],
    )
