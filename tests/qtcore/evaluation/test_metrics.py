import empyrical
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qtcore import Rules
from qtcore.evaluation import metrics
from support.markets import prices_of, trade


@given(
    st.integers(0, 1_000),
    st.integers(30, 400),
    st.sampled_from([52, 252, 1_764]),
    st.sampled_from([0.0, 0.04]),
)
def test_measures_agree_with_empyrical(seed, bars, year, risk_free):
    returns = np.random.default_rng(seed).standard_t(4, bars) * 0.01 + 0.0005
    series, rate = pd.Series(returns), (1 + risk_free) ** (1 / year) - 1
    pairs = [
        (metrics.cumulative_return(returns), empyrical.cum_returns_final(series)),
        (metrics.annual_return(returns, year), empyrical.annual_return(series, annualization=year)),
        (
            metrics.volatility(returns, year),
            empyrical.annual_volatility(series, annualization=year),
        ),
        (
            metrics.sharpe_ratio(returns, year, risk_free),
            empyrical.sharpe_ratio(series, rate, annualization=year),
        ),
        (
            metrics.sortino_ratio(returns, year, risk_free),
            empyrical.sortino_ratio(series, rate, annualization=year),
        ),
        (metrics.max_drawdown(returns), empyrical.max_drawdown(series)),
        (metrics.calmar_ratio(returns, year), empyrical.calmar_ratio(series, annualization=year)),
        (metrics.conditional_value_at_risk(returns), empyrical.conditional_value_at_risk(series)),
    ]
    ours, theirs = zip(*pairs, strict=True)
    assert ours == pytest.approx(theirs, rel=1e-9)


def test_a_worked_account():
    # Buys 5 at 100 for a fee of 5, and sells them at 120 for a fee of 6.
    prices = prices_of(A=[(100, 110), (104, 99), (120, 130), (125, 140)])
    record = trade(prices, Rules(cash=1_000, cost_bps=100), [[5], [0], [-5], [0]])
    measured = metrics.measure(record, 252)
    expected = {
        "cumulative_return": 0.089,
        "max_drawdown": 990 / 1_045 - 1,
        "cvar": 990 / 1_045 - 1,
        "turnover": (500 / 1_000 + 600 / 990) * 252 / 4,
        "exposure": (550 / 1_045 + 495 / 990) / 4,
        "costs": 11,
        "hit_rate": 2 / 3,
        "outperformance_rate": 2 / 4,  # long for two rises, and out for two
        "trades": 2,
    }
    assert {name: measured[name] for name in expected} == pytest.approx(expected)
    assert measured["daily_volatility"] == pytest.approx(record.returns.std(ddof=1))


def test_a_position_taken_at_a_close_faces_the_next_move():
    prices = prices_of(A=[100, 110, 100, 110, 100])
    record = trade(prices, Rules(fill="close"), [[1], [-1], [1], [-1], [1]])
    assert metrics.outperformance_rate(record) == 1


def test_a_loss_on_the_first_bar_is_a_drawdown():
    assert metrics.max_drawdown(np.array([-0.1, 0.05])) == pytest.approx(-0.1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("risk_free", [0.0, 0.05, -0.005])
def test_a_flat_account_scores_zero(risk_free):
    record = trade(prices_of(A=[100, 101, 102]), Rules(), [[0]] * 3)
    assert set(metrics.measure(record, 252, risk_free).values()) == {0}


@pytest.mark.filterwarnings("error")
def test_a_ruined_account_has_a_figure_for_everything():
    prices = prices_of(A=[100, (100, 300), 300, 300])
    record = trade(prices, Rules(cash=1_000, shorts=True), [[-9], [0], [0], [0]])
    measured = metrics.measure(record, 252)
    assert np.isfinite(list(measured.values())).all()
    assert measured["cumulative_return"] == measured["max_drawdown"] == -1


def test_steady_growth_is_no_risk_to_divide_by():
    equity = 100 * 1.001 ** np.arange(50)
    returns = equity[1:] / equity[:-1] - 1
    assert metrics.sharpe_ratio(returns, 252) == 0
    assert metrics.sortino_ratio(returns, 252) == metrics.calmar_ratio(returns, 252) == np.inf
