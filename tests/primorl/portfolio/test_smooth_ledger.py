from dataclasses import replace

import numpy as np
import pytest
import torch

from primorl import market_rules
from primorl.edges.inputs import Input, Reader
from primorl.portfolio.plan import Plan
from primorl.portfolio.rule import Mandate
from primorl.portfolio.sample import Sample
from qtcore import backtest
from qtcore.execution.ledger import Ledger
from support.exam import exam

TERMS = {
    "neutral": {"shorts": True, "cost_bps": 10, "slippage_bps": 3, "borrow_bps": 400},
    "long only": {"cost_bps": 10, "max_weight": 0.2},
    "130/30": {"shorts": True, "max_exposure": 1.6, "net_exposure": (0.9, 1.1)},
    "borrowing": {"max_exposure": 1.5, "margin_bps": 900},
    "impact": {"shorts": True, "cost_bps": 0, "cash": 1e9},
    "thin volume": {"shorts": True, "impact": 0, "cash": 1e9, "max_volume_share": 0.002},
    "band and fixed fee": {"shorts": True, "no_trade_band": 0.03, "cost_per_order": 5},
    "close": {"shorts": True, "fill": "close", "cost_bps": 10},
}
# The real ledger applies these at the fill's prices, and the smooth one at the decision's.
ROUGH = {"130/30", "band and fixed fee"}


def fitted(keys, kind="changing"):
    """A rule that trades briskly on the last moves, for a quarter in which cash earns interest."""
    rules = market_rules(**keys)
    panel = exam(kind, 12, fill=rules.fill).training.period(range(200, 260))
    panel = replace(panel, schedule=panel.schedule.assign(risk_free=0.05))
    reader = Reader(panel)
    column = next(one for one in reader.fit_columns() if one.name == "return")
    inputs = [Input(columns=(column,), mean=0, half_life=2, scope="own")]
    sample = Sample.of(reader.read(inputs), reader, rules)
    pace = sample.pace(np.array([0.8]), 1, 0.9, 0.7, 0.2)
    return rules, panel, sample, Plan(mandate=Mandate.of(rules, 12), inputs=inputs).at(pace)


@pytest.mark.parametrize("name", TERMS)
def test_its_returns_are_the_real_ledgers(name):
    rules, panel, sample, plan = fitted(TERMS[name])
    smooth = sample.ledger.run(plan.paced()).returns
    record = backtest(panel, rules, plan.trader(panel))
    real = record.returns - Ledger(panel, rules).quotes.interest
    if rules.fill == "close":  # a decision's gain then shows only at the next close
        assert np.corrcoef(smooth[:-1], real[1:])[0, 1] > 0.99
    else:
        assert (smooth - real).std() < (0.08 if name in ROUGH else 0.01) * real.std()
    assert smooth.mean() == pytest.approx(real.mean(), abs=1e-4 if name in ROUGH else 1e-5)


def test_the_rule_keeps_the_limits_by_itself():
    _, _, sample, plan = fitted(TERMS["130/30"] | {"max_weight": 0.3}, "wide")
    weights = sample.ledger.run(plan.paced()).weights
    assert np.abs(weights).sum(axis=1).max() <= 1.6 + 1e-5
    assert np.abs(weights).max() <= 0.3 + 1e-5
    assert weights.min() < -0.05
    assert np.median(weights.sum(axis=1)) == pytest.approx(1, abs=0.11)


def test_the_gradient_is_that_of_finite_differences():
    _, _, sample, plan = fitted(TERMS["impact"])
    precise, pace = sample.ledger.map(lambda array: array.astype(float)), plan.paced()
    pace = type(pace)(*(part.astype(float) for part in pace))
    tensors = type(pace)(*(torch.tensor(part, requires_grad=True) for part in pace))
    precise.map(torch.tensor).run(tensors, torch).returns.sum().backward()
    higher, lower = (
        precise.run(pace._replace(rate=pace.rate + change)).returns.sum()
        for change in (1e-7, -1e-7)
    )
    assert tensors.rate.grad.item() == pytest.approx((higher - lower) / 2e-7, rel=1e-3)


@pytest.mark.parametrize(
    ("keys", "tickers", "benchmark"),
    [
        ({}, 5, 1),
        ({"max_exposure": 0.6}, 5, 0.6),
        ({"max_exposure": 2}, 5, 1),
        ({"shorts": True}, 5, 0),
        ({"shorts": True}, 1, 1),
        ({"shorts": True, "net_exposure": (-0.1, 0.1)}, 5, 0),
        ({"shorts": True, "max_exposure": 1.6, "net_exposure": (1, 1)}, 5, 1),
    ],
)
def test_the_benchmark_follows_the_limits(keys, tickers, benchmark):
    assert Mandate.of(market_rules(**keys), tickers).benchmark == benchmark
