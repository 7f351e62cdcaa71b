import json

import numpy as np
import pandas as pd
import pytest

import primogpt
from primogpt.grading.labels import agreement
from qtcore import FEATURES, Clock, InputError
from support import newsroom

TABLE_2 = {"CRM": [47, 46, 45, 47, 46, 43], "NFLX": [50, 47, 46, 50, 48, 52]}


def test_the_papers_table_2_is_reproduced(primo, real_data):
    files = ["--features", real_data / "primogpt", "--prices", real_data / "prices"]
    result = primo("grade", *files, "--start", "2024-01-01", "--end", "2024-07-31", "--json")
    table = pd.DataFrame(json.loads(result.out)["prices"]).set_index(["ticker", "feature"])
    for ticker, published in TABLE_2.items():
        assert (100 * table.loc[ticker, "accuracy"][FEATURES[1:]]).round().tolist() == published


def test_agreement_by_hand():
    labels = pd.DataFrame({"sentiment": [1, 1, 1, -1], "trend_direction": [1, 0, -1, 0]})
    scores = pd.DataFrame({"sentiment": [0.9, 0.6, 0.1, -0.8], "trend_direction": 0})
    table = agreement(scores, labels)
    correlation = np.corrcoef(scores["sentiment"], labels["sentiment"])[0, 1]
    expected = [
        [0.75, 0.75, correlation, 4],
        [0.5, 0.5, np.nan, 4],
        [0.625, 0.625, correlation / 2, 4],
    ]
    np.testing.assert_allclose(table, expected)


def test_accuracy_by_hand():
    sessions = Clock().sessions("2024-01-02", "2024-01-09")
    prices = newsroom.bars(sessions, [100, 99, 101, 100, 102, 103])
    features = pd.DataFrame({"ticker": "ACME", "date": sessions[:5], "sentiment": [0, 1, 0, -1, 1]})
    features = features.assign(trend_direction=[-1, 0, 0, 1, 1], news_relevance=[1, 1, 1, 1, 0])
    table = primogpt.grade_prices(features, prices).loc["ACME", "accuracy"]
    # The next moves are down, up, down, up, up.
    assert table["always up"] == 3 / 5
    # Sentiment says up (a first zero), up, down (as two closes before), down, up.
    assert table["sentiment"] == 3 / 5
    # Combined says down, up, down, up (cancelled out), down (not relevant).
    assert table["combined"] == 4 / 5


@pytest.mark.parametrize("fill", ["next-open", "close"])
def test_an_echo_of_the_past_is_told_from_a_tradable_signal(fill):
    prices, clock = newsroom.prices().set_index("date"), Clock(fill=fill)
    filled = prices["open" if fill == "next-open" else "close"]
    features = pd.DataFrame(
        {
            "ticker": "ACME",
            "available_at": clock.decision_times(prices.index),
            "echo": prices["close"].pct_change().shift(clock.bar_lag),
            "oracle": filled.pct_change().shift(-1),
        }
    ).dropna()
    table = primogpt.grade_prices(features, prices.reset_index(), fill=fill).loc["ACME"]
    assert table.loc["echo", "past_correlation"] == pytest.approx(1)
    assert table.loc["oracle", "tradable_correlation"] == pytest.approx(1)
    assert abs(table.loc["echo", "tradable_correlation"]) < 0.2


def test_a_split_is_no_move_and_no_move_after_the_period_counts():
    prices = newsroom.prices(end="2024-03-28")
    days = Clock().decision_times(prices["date"])
    features = pd.DataFrame(
        {"ticker": "ACME", "available_at": days, "own": np.sin(range(len(days)))}
    )
    period = {"start": "2024-01-10", "end": "2024-03-15"}
    expected = primogpt.grade_prices(features, prices, **period)

    prices.loc[prices["date"] < "2024-02-15", ["open", "high", "low", "close"]] *= 4
    prices.loc[prices["date"] > period["end"], "adj_close"] = 1
    pd.testing.assert_frame_equal(primogpt.grade_prices(features, prices, **period), expected)
    assert expected["days"].max() == len(Clock().sessions(**period)) - 1


def test_features_meet_the_labels_of_their_own_session():
    sessions = Clock().sessions("2023-01-03")[:6]
    features = pd.DataFrame([newsroom.GOOD, newsroom.BAD] * 3, columns=FEATURES)
    features = features.assign(ticker="ACME", available_at=Clock().decision_times(sessions))
    assert primogpt.grade_labels(features, newsroom.examples()).loc[
        "mean"
    ].tolist() == pytest.approx([1, 0.5, 1, 6])
    with pytest.raises(InputError, match="in common"):
        primogpt.grade_labels(features.assign(ticker="BETA"), newsroom.examples())


def test_the_command_grades_a_model(primo, adapter, tmp_path):
    primogpt.write_examples(newsroom.examples(), tmp_path / "labels.json")
    result = primo(
        "grade", "--model", adapter, "--labels", tmp_path / "labels.json", "--start", "2023-01-05"
    )
    assert result.out.splitlines()[-1].split() == ["mean", "100.0%", "50.0%", "1.000", "22"]
    assert primo("grade", "--model", adapter).status == 2


def test_a_ticker_without_labels_is_refused(tiny):
    assert primogpt.grade_model(tiny, newsroom.examples(2), tickers=["acme"])["days"].max() == 2
    with pytest.raises(InputError, match="'NONE'"):
        primogpt.grade_model(tiny, newsroom.examples(2), tickers=["ACME", "NONE"])


def test_a_models_option_is_refused_for_a_feature_file(primo):
    result = primo("grade", "--features", "f.csv", "--prices", "p.csv", "--soft")
    assert (result.status, "--model" in result.err) == (2, True)


def test_a_mistyped_option_is_refused():
    with pytest.raises(InputError, match="'ticker'"):
        primogpt.grade_prices("features.csv", "prices.csv", ticker="ACME")
