import numpy as np
import pandas as pd
import pytest

from qtcore import Rules, backtest, follow
from support.markets import prices_of


def histories(prices, features=None, **terms):
    rules, seen = Rules(**terms), []
    backtest(rules.build_panel(prices, features), rules, follow(seen.append))
    return seen


def numbered_news(moments):
    """Features whose value is their position in `moments`, counted from 1."""
    known_at = pd.to_datetime(moments).tz_localize("America/New_York")
    return pd.DataFrame({"ticker": "A", "available_at": known_at, "n": range(1, len(moments) + 1)})


@pytest.mark.parametrize(
    ("fill", "closes", "news"),
    [("next-open", [10], [1, 2]), ("close", [10, 11], [1.5, 3])],
)
def test_a_strategy_is_shown_what_was_known_and_no_more(fill, closes, news):
    features = numbered_news(["2024-01-02 09:00", "2024-01-02 12:00", "2024-01-03 12:00"])
    second = histories(prices_of(A=[10, 11, 12]), features, fill=fill)[1]
    assert second.close[:, 0].tolist() == second.candles.high[:, 0].tolist() == closes
    assert second.news["n"][:, 0].tolist() == news


@pytest.mark.parametrize(
    ("fill", "interval", "closes", "news"),
    [
        ("next-open", None, [1], [0, 1]),
        ("close", None, [1, 2], [1, 2]),
        ("next-open", "2h", [2], [0, 1.5]),
        ("close", "2h", [2, 4], [1.5, 3.5]),
    ],
)
def test_within_a_day_it_is_shown_no_unfinished_bar_and_no_later_news(fill, interval, closes, news):
    starts = pd.date_range("2024-01-02 09:30", periods=6, freq="h")
    levels = dict.fromkeys(["open", "high", "low", "close", "adj_close", "volume"], range(1, 7))
    prices = pd.DataFrame({"timestamp": starts.tz_localize("America/New_York"), **levels})
    midway = numbered_news(starts + pd.Timedelta(minutes=30))
    second = histories(prices.assign(ticker="A"), midway, fill=fill, interval=interval)[1]
    assert second.close[:, 0].tolist() == closes
    assert second.news["n"][:, 0].tolist() == news


def test_a_strategy_cannot_rewrite_the_past():
    last = histories(prices_of(A=[10, 11, 12]), numbered_news(["2024-01-02 09:00"]))[-1]
    for values in (last.close, *last.candles, last.news["n"]):
        with pytest.raises(ValueError, match="read-only"):
            values[-1] = np.nan
