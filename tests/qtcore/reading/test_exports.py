"""The layouts of vendors and terminals, filled with made-up values."""

import json

import numpy as np
import pandas as pd
import pytest

from qtcore import InputError, build_panel, read_features, read_news, read_prices
from support.markets import prices_of

DAYS = ["2024-01-08", "2024-01-09"]  # a Monday and a Tuesday
SHORT = {"o": 2, "h": 4, "l": 1, "c": 3}


def unix(time, per_second=1):
    moments = [pd.Timestamp(f"{day} {time}", tz="America/New_York") for day in DAYS]
    return [int(moment.timestamp()) * per_second for moment in moments]


def lines(header, row, cells):
    return "\n".join([*filter(None, [header]), *map(row.format, cells)]) + "\n"


OANDA_DAYS = [f"2024-01-0{day}T22:00:00.000000000Z" for day in (7, 8, 9)]
CANDLES = [
    {"complete": time != OANDA_DAYS[2], "volume": 70, "time": time, "mid": SHORT}
    for time in OANDA_DAYS
]
DOTTED = [day.replace("-", ".") for day in DAYS]
PRICES = {
    "polygon.json": {
        "ticker": "EURUSD",
        "adjusted": True,
        "results": [{"v": 70, "vw": 2.5, **SHORT, "t": t, "n": 5} for t in unix("00:00", 1000)],
    },
    "grouped.json": {
        "results": [{"T": "EURUSD", "v": 70, **SHORT, "t": t} for t in unix("16:00", 1000)]
    },
    "flat.csv": lines(
        "ticker,volume,open,close,high,low,window_start,transactions",
        "EURUSD,70,2,3,4,1,{},5",
        unix("00:00", 10**9),
    ),
    "EURUSD_Daily_202401080000_202401090000.csv": lines(
        "<DATE>\t<OPEN>\t<HIGH>\t<LOW>\t<CLOSE>\t<TICKVOL>\t<VOL>\t<SPREAD>",
        "{}\t2\t4\t1\t3\t70\t0\t5",
        DOTTED,
    ),
    "EURUSD1440.csv": lines("", "{},00:00,2,4,1,3,70", DOTTED),
    "EURUSDDaily.csv": lines("", "{},2,4,1,3,70,0", DOTTED),
    "BATS_EURUSD, 1D.csv": lines(
        "time,open,high,low,close,Volume,Volume MA", "{},2,4,1,3,70,NaN", unix("09:30")
    ),
    "FX_EURUSD, 1D.csv": lines(
        "time,open,high,low,close,Volume", "2024-01-0{}T17:00:00-05:00,2,4,1,3,70", (7, 8)
    ),
    "oanda.json": {"instrument": "EURUSD", "granularity": "D", "candles": CANDLES},
    "EURUSD_D.csv": pd.json_normalize(CANDLES).to_csv(),
    "EURUSD.csv": lines(",Open,High,Low,Close,Volume", "{},2,4,1,3,70", DAYS),
}


def saved(folder, name, content):
    (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder / name


@pytest.mark.parametrize("name", PRICES)
def test_daily_prices(name, tmp_path):
    bars = read_prices(saved(tmp_path, name, PRICES[name]))
    expected = [[pd.Timestamp(day), "EURUSD", 2, 4, 1, 3, 3, 70] for day in DAYS]
    assert bars.to_numpy().tolist() == expected


def test_polygons_file_for_each_day(tmp_path):
    for day, start in zip(DAYS, unix("00:00", 10**9), strict=True):
        header = "ticker,volume,open,close,high,low,window_start"
        saved(tmp_path, f"{day}.csv", lines(header, f"{{}},70,2,3,4,1,{start}", "CV"))
    assert list(read_prices(tmp_path, tickers=["C"])["date"]) == list(pd.to_datetime(DAYS))


def test_metatraders_hours_are_in_the_brokers_zone(tmp_path):
    path = saved(tmp_path, "EURUSD60.csv", lines("", "2024.01.08,1{}:00,2,4,1,3,70", "01"))
    with pytest.raises(InputError, match="has no time zone"):
        read_prices(path)
    assert read_prices(path, timezone="EET")["timestamp"].dt.hour.tolist() == [8, 9]


@pytest.mark.parametrize(
    ("names", "cells", "volume"),
    [
        ("Volume USDT,Volume BTC", "7000,700", 700),
        ("Volume (Currency),Volume (BTC)", "7000,700", 700),
        ("volumefrom,volumeto", "700,7000", 700),
        ("tick_volume,real_volume", "9,700", 700),
        ("Avg Volume,Total Volume", "9,700", 700),
        ("Shares Traded,Turnover", "700,7000", 700),
        ("Volume ('000),Volatility", "7,0.2", 7000),
        ("Volume MA,Volatility", "9,0.2", 0),
    ],
)
def test_the_volume_under_other_names(names, cells, volume, tmp_path):
    path = saved(tmp_path, "A.csv", f"date,open,high,low,close,{names}\n2024-01-08,2,4,1,3,{cells}")
    assert read_prices(path)["volume"].tolist() == [volume]


WHEN = "2024-01-08T15:00:00Z"
INSIGHTS = [{"ticker": "A", "sentiment": "positive"}, {"ticker": "B", "sentiment": "negative"}]
POLYGON = {"published_utc": WHEN, "title": "Up", "publisher": {"name": "Wire"}}
NEWS = {
    "polygon": {
        "results": [
            POLYGON | {"tickers": ["A", "B"], "insights": INSIGHTS},
            POLYGON | {"tickers": []},
        ]
    },
    "tradingview": {
        "items": [
            {
                "published": unix("10:00")[0],
                "title": "Up",
                "provider": "Wire",
                "relatedSymbols": [{"symbol": "A"}, {"symbol": "B"}],
            }
        ]
    },
    "benzinga": [
        {"created": WHEN, "title": "Up", "source": "Wire", "stocks": [{"name": "A"}, {"name": "B"}]}
    ],
}


@pytest.mark.parametrize("vendor", NEWS)
def test_news(vendor, tmp_path):
    news = read_news(saved(tmp_path, "news.json", NEWS[vendor]))
    assert news.to_numpy().tolist() == [[pd.Timestamp(WHEN), t, "Up", "", "Wire"] for t in "AB"]


def test_sentiment_for_each_ticker_of_an_article(tmp_path):
    scores = read_features(saved(tmp_path, "news.json", NEWS["polygon"]))
    assert scores[["ticker", "sentiment"]].to_numpy().tolist() == [["A", 1], ["B", -1]]


@pytest.mark.parametrize("column", ["Sentiment", "ticker_sentiment_label"])
def test_words_for_sentiment(column):
    words = ["Negative", "Somewhat-Bullish", "neutral", "Somewhat_Bearish", "BULLISH", ""]
    frame = pd.DataFrame({"date": pd.date_range("2024-01-08", periods=6), column: words})
    scores = read_features(frame, ticker="A")["sentiment"]
    np.testing.assert_array_equal(scores, [-1, 0.5, 0, -0.5, 1, np.nan])


def test_an_empty_score_is_no_news_and_dilutes_nothing(tmp_path):
    saved(tmp_path, "A.csv", "date,llm\n2024-01-02,\n2024-01-05,4\n2024-01-06,\n2024-01-07,2\n")
    saved(tmp_path, "B.csv", "date,llm\n2024-01-02,\n")
    panel = build_panel(prices_of(A=[10] * 5, B=[10] * 5), read_features(tmp_path))
    assert panel.news[..., 0].T.tolist() == [[0, 0, 0, 0, 3], [0] * 5]


def test_articles_of_one_minute_are_averaged_and_a_repeat_counts_once(tmp_path):
    text = lines("date,url,gpt", "2024-01-08 22:14Z,{}", ["a,5", "b,5", "c,2", "c,2"])
    assert read_features(saved(tmp_path, "A.csv", text))["gpt"].tolist() == [4]
