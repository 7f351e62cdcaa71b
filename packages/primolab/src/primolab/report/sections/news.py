"""The features of each ticker, in rows under its price."""

import numpy as np

from primolab.report.blocks import Chart, Section, caption
from primolab.report.plots import TIMELINE, Figure, heatmap, label
from primolab.report.sections.trades import price_line
from primolab.report.view import RunView
from qtcore.arrays import Floats

MAX_FEATURES = 12
ROW_HEIGHT = 20
TOOLTIP = "x: %{x}<br>y: %{fullData.name}<br>z: %{z}<extra></extra>"


def section(run: RunView) -> Section | None:
    names = run.outcomes.test.news_names
    if not names:
        return None
    said = caption(
        "Each feature is shown under the first bar in which it could be traded. Blue is "
        "positive, red is negative, and white is zero or no news.",
        f"The first {MAX_FEATURES} features are shown." * (len(names) > MAX_FEATURES),
        run.timeline.how_merged("the last close, and the mean of the bars with news"),
    )
    tickers = list(run.holdings)
    figures = [_figure(run, ticker, names[:MAX_FEATURES]) for ticker in tickers]
    return Section("News against price", [said, Chart("news", figures)], tickers)


def _figure(run: RunView, ticker: str, names: list[str]) -> Figure:
    test, timeline = run.outcomes.test, run.timeline
    news = test.news[test.first :, test.tickers.index(ticker), : len(names)].astype(np.float64)
    with_news = timeline.reduce(np.add, news.any(axis=1, keepdims=True).astype(float))
    means = timeline.reduce(np.add, news) / np.maximum(with_news, 1)
    # A map for each feature gives each a colour scale of its own.
    rows = [
        heatmap(TIMELINE, [name], _three_digits(values)[None])
        | {
            "yaxis": "y2",
            "y": [row - 0.5, row + 0.5],
            "name": label(name),
            "hovertemplate": TOOLTIP,
        }
        for row, (name, values) in enumerate(zip(names, means.T, strict=True))
    ]
    height = 260 + ROW_HEIGHT * len(names)
    split = ROW_HEIGHT * len(names) / (height - 70)
    return timeline.figure(
        [price_line(run, ticker), *rows],
        height,
        xaxis={"anchor": "y2"},
        yaxis={"title": {"text": "Price"}, "domain": [split + 0.04, 1], "hoverformat": ",.6~g"},
        yaxis2={
            "tickvals": list(range(len(names))),
            "ticktext": list(map(label, names)),
            "domain": [0, split],
            "autorange": "reversed",
            "zeroline": False,
            "tickfont": {"size": 10},
        },
        hovermode="closest",
    )


def _three_digits(values: Floats) -> Floats:
    """Rounded to three digits of the largest, as these rows are most of a report's size."""
    return values.round(2 - int(np.floor(np.log10(np.abs(values).max() or 1))))
