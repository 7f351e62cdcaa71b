import numpy as np
import pandas as pd
import pytest
from scipy.stats import kurtosis

from primorl import market_rules
from qtcore import InputError, backtest, follow, simulate_market
from qtcore.evaluation.metrics import sharpe_ratio
from qtcore.simulation.exam import DESIGNS


def grid(market, column):
    return market.prices.pivot(index="date", columns="ticker", values=column)


def test_the_planted_market_is_the_one_that_the_first_release_gave():
    market = simulate_market(3, 300, 7)
    assert market.prices["close"].iloc[-1] == pytest.approx(30.88352980272248)
    assert market.prices["high"].sum() == pytest.approx(45814.22002333828)
    assert market.prices["volume"].sum() == 1138604436
    assert market.features["sentiment"].sum() == -9


@pytest.mark.parametrize("kind", sorted(DESIGNS.keys() - {"none"}))
def test_the_oracle_earns_the_sharpe_ratio_that_was_asked_for(kind):
    market = simulate_market(6, 3_000, kind=kind, sharpe=4)
    rules = market_rules(cash=1e6, impact=0, **market.market)
    panel = rules.build_panel(market.prices).period(range(100, 3_000))
    record = backtest(panel, rules, follow(market.oracle(market.sessions[100])))
    # Three standard errors of a Sharpe ratio over eleven years.
    assert sharpe_ratio(record.returns, 252) == pytest.approx(4, abs=0.9)


def test_the_exam_has_sparse_news_fat_tails_and_a_weak_edge():
    market = simulate_market(kind="wide")
    returns = grid(market, "open").pct_change().shift(-1).to_numpy()[:-1]
    assert len(market.features) / len(market.prices) == pytest.approx(0.25, abs=0.01)
    assert kurtosis(returns).mean() > 2
    assert returns.std(axis=0).max() > 1.5 * returns.std(axis=0).min()
    correlation = np.corrcoef(returns.ravel(), market.signal[:-1].ravel())[0, 1]
    assert correlation == pytest.approx(0.025, abs=0.005)


def test_without_an_edge_the_oracle_holds_equal_weights():
    assert (simulate_market(4, 100, kind="none").best_weights == 0.25).all()


def test_the_oracle_holds_only_members():
    market = simulate_market(9, 500, kind="changing")
    held = pd.DataFrame(market.best_weights != 0, market.sessions, market.universe["ticker"])
    for ticker, start, end in market.universe.fillna(market.sessions[-1]).itertuples(index=False):
        assert held.loc[start:end, ticker].sum() == held[ticker].sum() > 0
    assert not held.iloc[0].all()
    assert not held.iloc[-1].all()


def test_an_unknown_kind_is_refused():
    with pytest.raises(InputError, match="wide"):
        simulate_market(kind="wid")
