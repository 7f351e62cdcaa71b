import numpy as np
import pytest

from qtcore.evaluation.signal.late_rows import first_bar_edges
from qtcore.evaluation.signal.leaks import find_leaks
from qtcore.evaluation.signal.returns import shifted
from support.signals import future, honest_columns, known_past, market

DAYS = 500
RECENT = np.arange(DAYS) >= 350


def with_missing_code(returns):
    values = future(returns, 1)
    values[7] = -999
    return values


LEAKS = {
    "a week's return": lambda returns: future(returns, 5),
    "a month's return": lambda returns: future(returns, 21),
    "a quarter's return": lambda returns: future(returns, 63),
    "whether the month rose": lambda returns: 1.0 * (future(returns, 21) > 0),
    "tomorrow's close": lambda returns: returns.candles.close,
    "next month's close": lambda returns: shifted(returns.candles.close, -20),
    "next week's close, weekly": lambda returns: (
        shifted(returns.candles.close, -4) * (np.arange(DAYS) % 5 == 0)[:, None]
    ),
    "one row of -999": with_missing_code,
    "only in the test period": lambda returns: np.where(
        RECENT[:, None], future(returns, 1), known_past(returns, 1)
    ),
}


@pytest.mark.parametrize("kind", LEAKS)
@pytest.mark.parametrize("tickers", [1, 6])
def test_the_future_is_found(kind, tickers):
    returns, feature = market(0, DAYS, tickers)
    leaks = find_leaks({"honest": feature, kind: LEAKS[kind](returns)}, returns, RECENT)
    assert {leak.name for leak in leaks} == {kind}


def test_a_leak_too_rare_for_any_ticker_is_found_in_all_of_them():
    returns, feature = market(0, DAYS, 40)
    rare = future(returns, 1) * (np.random.default_rng(0).random(feature.shape) < 0.02)
    (leak,) = find_leaks({"rare": rare}, returns, RECENT)
    assert (leak.ticker, leak.bars) == (None, 1)


@pytest.mark.parametrize("tickers", [1, 6])
def test_past_returns_slow_series_and_price_levels_pass(tickers):
    for seed in range(15):
        returns, feature = market(seed, DAYS, tickers, ic=0.05)
        assert find_leaks(honest_columns(returns, feature, seed), returns, RECENT) == []


def test_an_edge_that_is_gone_after_its_first_session():
    returns, lasting = market(0, DAYS, 40, ic=0.06)
    noise = 0.3 * np.random.default_rng(0).standard_normal(lasting.shape)
    session, day = future(returns, 1), returns.candles.close / returns.candles.open - 1
    features = {
        "lasting": lasting,
        "the next session's news": session + noise,
        "a forecast of the day": day + noise,
        "the day's own news, with some drift": session + 5 * known_past(returns, 1) + noise,
    }
    assert {edge.name: edge.mirrors_the_session for edge in first_bar_edges(features, returns)} == {
        "the next session's news": True,
        "a forecast of the day": False,
        "the day's own news, with some drift": False,
    }
