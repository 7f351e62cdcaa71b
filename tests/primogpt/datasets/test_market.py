import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import primogpt
from primogpt.datasets.market import MarketMoves, market_scores
from qtcore import Clock, InputError
from support import newsroom

TICKERS = ["ACME", "BOLT", "COG", "DYNE", "ECHO", "FLUX"]
PRICES = newsroom.prices("2024-01-02", "2024-05-31", TICKERS)
NEWS = pd.concat([newsroom.news(60, "2024-03-01", ticker) for ticker in TICKERS[:2]])
SESSIONS = Clock().sessions("2024-01-02", "2024-05-31")


def column(field, ticker):
    return PRICES.loc[PRICES["ticker"] == ticker, field].to_numpy()


@pytest.mark.parametrize("horizon", [0, 4])
def test_a_move_is_the_excess_return_over_the_trailing_volatility(horizon):
    day, members = 80, TICKERS[:5]
    universe = pd.DataFrame({"ticker": members, "start_date": "2020-01-01"})
    if horizon:
        returns = [column("open", t)[day + 4] / column("open", t)[day] - 1 for t in members]
    else:
        returns = [column("open", t)[day] / column("close", t)[day - 1] - 1 for t in members]
    closes = column("close", "ACME")[day - 61 : day]
    volatility = np.std(closes[1:] / closes[:-1] - 1, ddof=1) * (2 if horizon else 1)

    rows = pd.DataFrame({"ticker": ["ACME"], "session": [SESSIONS[day]]})
    found = MarketMoves(PRICES, universe).of(rows, horizon).iloc[0]
    assert found["move"] == pytest.approx((returns[0] - np.mean(returns)) / volatility)
    assert found["known_on"] == SESSIONS[day + horizon]


def test_moves_become_whole_numbers():
    moves = [0.3, -0.6, 1.4, -4]
    assert list(map(market_scores, moves)) == [(1, 0), (-1, 1), (3, 2), (-8, 4)]


def test_no_prompt_holds_a_price_and_the_file_gives_the_same_examples(tmp_path):
    labels = primogpt.label(NEWS, PRICES, "market", end="2024-04-30")
    assert not labels["input"].str.contains("move|%").any()
    assert list(json.loads(labels["output"][0])) == ["direction", "size"]
    primogpt.write_examples(labels, tmp_path / "labels.json")
    examples = primogpt.read_examples(tmp_path / "labels.json")
    assert examples == primogpt.read_examples(labels)
    assert {example.day.move for example in examples} == {"withheld"}


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    last=st.integers(55, 95),
    horizon=st.sampled_from([0, 1, 5]),
    change=st.sampled_from(["other", "missing", "dividend", "impossible"]),
    seed=st.integers(1, 99),
)
def test_no_price_after_the_end_changes_a_label(last, horizon, change, seed):
    end, changed = SESSIONS[last], PRICES.copy()
    later = PRICES["date"] > end
    if change == "other":
        changed[later] = newsroom.prices("2024-01-02", "2024-05-31", TICKERS, seed)[later]
    elif change == "missing":
        changed = PRICES[~later]
    elif change == "dividend":
        changed.loc[~later, "adj_close"] *= 1 - seed / 1_000
    else:
        changed.loc[later.idxmax(), "close"] = -1
    before, after = (
        primogpt.label(NEWS, prices, "market", end=end, horizon=horizon)
        for prices in (PRICES, changed)
    )
    pd.testing.assert_frame_equal(before, after)
    assert before["date"].max() == f"{SESSIONS[last - horizon]:%Y-%m-%d}"


@pytest.mark.parametrize(
    ("teacher", "options", "message"),
    [
        ("market", {"tell_next_move": True}, "are for a model"),
        ("market", {"horizon": 200}, "No session has both news and a move"),
        ("openai:gpt-4o", {"horizon": 1}, "is for --teacher market"),
    ],
)
def test_options_that_do_not_fit_are_refused(teacher, options, message):
    with pytest.raises(InputError, match=message):
        primogpt.label(NEWS, PRICES, teacher, **options)
