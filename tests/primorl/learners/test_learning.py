"""Every algorithm finds an edge, sits still without one, and sees nothing of the future."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from primorl import Training, agent_settings
from qtcore import InputError, backtest, follow, strategies
from qtcore.data.bars import Candles
from qtcore.execution.ledger import Ledger
from support.exam import FIRST_TEST, exam

OFF_POLICY = {"steps": 8_000, "copies": 32, "learning_rate": 3e-3, "batch_size": 128}
QUICK = {
    "forecast": {},
    "rrl": {"updates": 20, "learning_rate": 0.15},
    "ppo": {"steps": 30_000, "copies": 64, "batch_size": 512},
    "a2c": {"steps": 30_000, "copies": 64},
    **dict.fromkeys(("sac", "td3", "ddpg"), OFF_POLICY),
}
NEW = ["forecast", "rrl", "ppo"]


@cache
def model_of(algorithm, kind="crossed"):
    return exam(kind).fit(algorithm, **QUICK[algorithm])


def record_of(model, panel, kind="crossed"):
    return backtest(panel, exam(kind).rules, model.trader(panel))


@pytest.mark.parametrize("algorithm", QUICK)
def test_it_finds_an_edge_in_the_product_of_two_scores(algorithm):
    model = model_of(algorithm)
    assert exam("crossed").share_of_the_oracle(model) > 0.75
    assert model.input_shares.idxmax() == "news_relevance x sentiment, against the others"
    assert model.input_shares.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("env", "algorithm", "keys"),
    [
        *[("rl4fin", name, {"steps": 20_000}) for name in ("dqn", "ddqn", "dueling-ddqn")],
        ("qtmrl", "a2c", {"steps": 30_000}),
    ],
)
def test_an_agent_with_discrete_actions_finds_an_edge(env, algorithm, keys):
    market = exam("planted", 1, 8, env=env, window=1)
    model = market.fit(algorithm, **keys)
    assert market.sharpe(model) > 0.25 * 8
    assert model.input_shares.idxmax() == "price_impact_potential"


@pytest.mark.parametrize(
    "kind", ["slow", "reversal", "long-only", "rare", "diffuse", "regime", "changing"]
)
def test_the_forecast_finds_each_kind_of_edge(kind):
    assert exam(kind).share_of_the_oracle(model_of("forecast", kind)) > 0.7


@pytest.mark.parametrize("algorithm", NEW)
def test_without_an_edge_it_holds_equal_weights_or_with_shorts_cash(algorithm):
    market = exam("none")
    model = market.fit(algorithm)
    equal = backtest(market.test, market.rules, follow(strategies.equal_weight()))
    assert record_of(model, market.test, "none").equity == pytest.approx(equal.equity, rel=1e-3)
    assert "no input predicted returns" in model.input_shares.index[0]
    neutral = exam("none", shorts=True)
    trader = neutral.fit(algorithm).trader(neutral.test)
    assert not backtest(neutral.test, neutral.rules, trader).traded.any()


def test_an_edge_that_cannot_pay_its_costs_is_left_alone():
    market = exam("crossed", cost_bps=300)
    trader = market.fit("forecast").trader(market.test)
    assert not backtest(market.test, market.rules, trader).traded.any()


@pytest.mark.parametrize("algorithm", NEW)
def test_an_edge_that_is_gone_in_the_validation_period_is_left_alone(algorithm):
    market = exam("crossed")
    reversed_news = market.test.news * np.where(
        np.array(market.test.news_names) == "sentiment", -1, 1
    )
    learner = agent_settings(algorithm=algorithm, **QUICK[algorithm])
    validation = replace(market.test, news=reversed_news.astype(np.float32))
    model = learner.fit(Training(market.training, market.rules), validation, 0)
    assert not record_of(model, market.test).traded.any()


@pytest.mark.parametrize("algorithm", NEW)
def test_with_shorts_it_is_market_neutral(algorithm):
    weights = record_of(model_of(algorithm), exam("crossed").test).weights
    assert np.abs(weights.sum(axis=1)).mean() < 0.05
    assert np.abs(weights).sum(axis=1).mean() > 0.3


@pytest.mark.parametrize("cut", [FIRST_TEST + 3, FIRST_TEST + 90])
@pytest.mark.parametrize("algorithm", NEW)
def test_later_data_changes_no_earlier_trade(algorithm, cut):
    market, rules, _, test = exam("crossed")
    prices, features = market.prices.copy(), market.features.copy()
    later = prices["date"] > market.sessions[cut]
    prices.loc[later, ["open", "high", "low", "close", "adj_close"]] *= 1.5
    features.loc[features["available_at"] > test.schedule["decided_at"][cut], "sentiment"] *= -1
    other = rules.build_panel(prices, features).period(range(FIRST_TEST, FIRST_TEST + 120))
    ours, theirs = (record_of(model_of(algorithm), panel).traded for panel in (test, other))
    known = cut - FIRST_TEST + 1
    np.testing.assert_allclose(ours[:known], theirs[:known], rtol=1e-4, atol=1e-3)
    assert not np.allclose(ours[known:120], theirs[known:])


@pytest.mark.parametrize("algorithm", NEW)
def test_a_decision_needs_only_the_holdings_and_not_its_own_bar(algorithm):
    _, rules, _, test = exam("crossed")
    record, row = record_of(model_of(algorithm), test), 200
    today = test.period(range(FIRST_TEST + row, FIRST_TEST + row + 1))
    unknown = Candles(*(np.vstack([field[:-1], np.nan * field[-1:]]) for field in today.candles))
    orders = []
    for panel, start in ((test, row), (replace(today, candles=unknown), 0)):
        ledger = Ledger(panel, rules)
        ledger.accounts.row[:], ledger.accounts.cash[:] = start, record.cash[row - 1]
        ledger.accounts.shares[:] = record.shares[row - 1]
        orders.append(model_of(algorithm).trader(panel)(ledger))
    np.testing.assert_allclose(*orders, rtol=1e-4, atol=1e-3)
    assert orders[0].any()


@pytest.mark.parametrize("algorithm", NEW)
def test_a_saved_model_makes_the_same_trades(algorithm, tmp_path):
    model, test = model_of(algorithm), exam("crossed").test
    model.save(tmp_path)
    again = agent_settings(algorithm=algorithm).load(tmp_path)
    np.testing.assert_equal(record_of(model, test).traded, record_of(again, test).traded)


def test_a_damaged_model_and_a_missing_column_are_named(tmp_path):
    (tmp_path / "model.json").write_text('{"format_version": 1, "plan": {')
    with pytest.raises(InputError, match=r"model\.json is damaged"):
        agent_settings(algorithm="rrl").load(tmp_path)
    market, rules, *_ = exam("crossed")
    with pytest.raises(InputError, match="news_relevance, which this market lacks"):
        model_of("forecast").trader(rules.build_panel(market.prices))


def test_a_seed_of_rrl_learns_the_same_alone_as_in_a_batch():
    market = exam("crossed")
    learner = agent_settings(algorithm="rrl", **QUICK["rrl"])
    other, same = learner.fit_seeds(Training(market.training, market.rules), None, [1, 0])
    alone = model_of("rrl").plan.pace
    assert same.plan.pace == {name: pytest.approx(part, rel=1e-3) for name, part in alone.items()}
    assert other.plan.pace["tilt"] != pytest.approx(alone["tilt"], rel=1e-3)
