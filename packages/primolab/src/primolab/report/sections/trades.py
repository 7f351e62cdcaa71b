"""One seed's fills, on the price of each ticker."""

import numpy as np
import pandas as pd

from primolab.report.blocks import Chart, Section, caption
from primolab.report.plots import GAIN, INK, LOSS, MUTED, TIMELINE, Figure, Trace, line
from primolab.report.view import RunView

SIDES = {"bought": (1, GAIN, "triangle-up"), "sold": (-1, LOSS, "triangle-down")}
# Markers grow with the order up to so many pixels.
LARGEST_MARKER = 11


def section(run: RunView) -> Section:
    trades, first = run.results.trades, run.typical[0]
    chosen = trades["strategy"] == first.strategy
    trades = trades[chosen if first.seed is None else chosen & trades["seed"].eq(first.seed)]
    tickers = list(run.holdings)
    figures = [_figure(run, ticker, trades[trades["ticker"] == ticker]) for ticker in tickers]
    said = caption(
        run.whose_holdings,
        "Each marker is at the fill price, and its size shows the size of the order.",
        "Prices and shares are adjusted for splits and dividends." * run.outcomes.study.data.adjust,
        run.timeline.how_merged(
            "the last close, the summed volume, and the fills at their mean price"
        ),
    )
    return Section("Trades", [said, Chart("trades", figures)], tickers)


def price_line(run: RunView, ticker: str) -> Trace:
    test = run.outcomes.test
    close = pd.Series(test.candles.close[test.first :, test.tickers.index(ticker)])
    last = close.groupby(run.timeline.point_of(test.dates)).last()
    return line(TIMELINE, last, ticker, INK, width=1) | {"connectgaps": True}


def _figure(run: RunView, ticker: str, trades: pd.DataFrame) -> Figure:
    test, timeline = run.outcomes.test, run.timeline
    volume = np.nan_to_num(test.candles.volume[test.first :, test.tickers.index(ticker)])
    volumes = line(TIMELINE, timeline.reduce(np.add, volume), "volume", MUTED, shape="hvh", width=0)
    volumes |= {"yaxis": "y2", "fill": "tozeroy", "fillcolor": MUTED, "showlegend": False}
    sides = {
        side: _fills(run, trades[trades["shares"] * sign > 0]) for side, (sign, *_) in SIDES.items()
    }
    largest = pd.concat(sides.values())["shares"].max()
    # The price tells of its own bar's fills. A marker would also answer for the bars around it.
    told, markers = [""] * len(timeline.rows), []
    for side, fills in sides.items():
        for point, shares, price in fills.itertuples():
            told[point] += f"<br>{side} {shares:,.6g} at {price:,.6g}"
        sizes = 3 + (LARGEST_MARKER - 3) * np.sqrt(fills["shares"] / largest)
        _, colour, symbol = SIDES[side]
        marker = {"color": colour, "symbol": symbol, "size": sizes.round().astype(int).tolist()}
        markers.append(
            line([timeline.labels[point] for point in fills.index], fills["price"], side, colour)
            | {"mode": "markers", "hoverinfo": "skip", "marker": marker | {"line": {"width": 0}}}
        )
    price = price_line(run, ticker) | {"text": told, "hovertemplate": "%{y}%{text}"}
    return timeline.figure(
        [price, *markers, volumes],
        400,
        xaxis={"anchor": "y2"},
        yaxis={"title": {"text": "Price"}, "domain": [0.25, 1], "hoverformat": ",.6~g"},
        yaxis2={
            "title": {"text": "Volume"},
            "domain": [0, 0.19],
            "nticks": 3,
            "hoverformat": ",.0f",
        },
        hoversubplots="axis",
    )


def _fills(run: RunView, trades: pd.DataFrame) -> pd.DataFrame:
    """The `shares` and their mean `price` at each point of the timeline that has any."""
    shares, points = trades["shares"].abs(), run.timeline.point_of(trades["date"])
    total = shares.groupby(points).sum()
    return pd.DataFrame(
        {"shares": total, "price": (shares * trades["price"]).groupby(points).sum() / total}
    )
