import numpy as np
import pytest
from statsmodels.tsa.arima.model import ARIMA

from primorl.learners.classifiers import classifier
from qtcore import Rules, backtest, follow
from qtcore.evaluation.metrics import sharpe_ratio
from qtcore.strategies.autoregression import arima, fit
from support.markets import prices_of


def reverting(days=700):
    """Closes whose every move undoes 60% of the one before, and adds noise."""
    moves = np.random.default_rng(0).normal(0, 0.02, days)
    for day in range(1, days):
        moves[day] -= 0.6 * moves[day - 1]
    return 100 * np.exp(moves.cumsum())


def test_the_fit_agrees_with_maximum_likelihood():
    expected = ARIMA(np.log(reverting()), order=(5, 1, 0)).fit().arparams
    assert fit(reverting()) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("kind", ["arima", "ann", "cnn", "lstm"])
def test_a_forecaster_finds_a_pattern_in_the_past_alone(kind):
    rules, closes = Rules(fill="close", cost_bps=0), reverting()

    def traded(closes):
        panel = rules.build_panel(
            prices_of("2020-01-02", A=list(closes), B=[None] * 600 + [5] * 100)
        )
        strategy = arima() if kind == "arima" else classifier(kind, seed=0)
        return backtest(panel.period(range(500, 700)), rules, follow(strategy))

    record = traded(closes)
    assert sharpe_ratio(record.returns, 252) > 3
    altered = traded(np.concatenate([closes[:600], closes[:99:-1][:100]]))
    np.testing.assert_equal(altered.traded[:100], record.traded[:100])
