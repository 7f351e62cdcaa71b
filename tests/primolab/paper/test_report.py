import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from primolab import report_account, start_account, step_account
from primolab.paper.drift import drift_table
from primolab.paper.report.expectation import expect
from qtcore import Clock
from support.accounts import backtested
from support.markets import replay


def test_forward_and_replayed_bars_are_reported_apart(rules, prices, tmp_path, time):
    account, out = tmp_path / "account", tmp_path / "out"
    start_account(rules, account, strategy="momentum", cash=50_000)
    days = Clock().sessions("2024-01-02", "2024-01-10")
    for day, hour in zip(
        days, ["10:00", "10:00", "09:00", None, "09:00", "09:00", "09:00"], strict=True
    ):
        if hour:
            time.set(f"{day.date()} {hour}")
            value = step_account(account).value
    results = report_account(account, out)

    equity = results.equity.query("strategy == 'paper'")["value"].to_numpy()
    assert equity[-1] == pytest.approx(value)
    trades = results.trades.query("strategy == 'paper'")
    assert replay(trades, prices, 50_000, days[:-1])[0] == pytest.approx(equity)
    holding = results.equity.query("strategy == 'buy-and-hold'")["value"]
    assert list(holding) == pytest.approx(list(backtested(rules, "buy-and-hold")[:6] / 2), rel=1e-3)
    kinds = pd.read_csv(out / "expectation.csv", index_col="kind")
    assert kinds["bars"].to_dict() == {"forward": 4, "replayed": 2}
    returns = {"forward": equity[-1] / equity[1] - 1, "replayed": equity[1] / 50_000 - 1}
    assert kinds["cumulative_return"].to_dict() == pytest.approx(returns)
    assert list(pd.read_csv(out / "sessions.csv")["missed"]) == [0, 0, 0, 1, 0, 0]
    page = (out / "report.html").read_text()
    assert all(words in page for words in ("in 4 forward bars", "back-test predicts", "drifted"))


def test_the_range_of_one_bar_is_the_prediction_interval_of_statsmodels():
    logs = np.random.default_rng(0).normal(0.001, 0.01, 40)
    low, high = sm.OLS(logs, np.ones(40)).fit().get_prediction([1]).conf_int(obs=True)[0]
    found = expect(pd.Series([1]), {1: np.expm1(logs)})
    assert (found.low, found.high) == pytest.approx(np.expm1([low, high]))
    assert expect(pd.Series([1]), {1: logs[:5]}) is None


def test_a_record_like_its_backtest_falls_outside_one_time_in_twenty():
    random, outside = np.random.default_rng(1), []
    for returns in random.standard_t(4, (1_000, 400)) * 0.007 + 0.0004:
        found = expect(pd.Series([1] * 150), {1: returns[:250]})
        outside.append(not found.low < np.prod(1 + returns[250:]) - 1 < found.high)
    assert 0.03 < np.mean(outside) < 0.07


@pytest.mark.parametrize(
    ("mean", "deviation", "drifted"), [(0, 1, False), (1, 1, True), (0, 0, True), (0, 3, True)]
)
def test_a_shift_or_a_feed_that_falls_silent_is_drift(mean, deviation, drifted):
    random = np.random.default_rng(2)

    def days(values):
        return np.column_stack([values.mean(axis=1), (values**2).mean(axis=1)]).tolist()

    training = {"tone": days(random.normal(0, 1, (500, 10))), "flat": [[1.0, 1.0]] * 500}
    seen = [
        {"tone": [day], "flat": [[2.0, 4.0]]}
        for day in days(random.normal(mean, deviation, (30, 10)))
    ]
    (row,) = drift_table(training, seen).itertuples()
    assert row.drifted == drifted
    assert (row.shift, row.rms_distance) == pytest.approx(
        (mean, np.hypot(mean, deviation)), abs=0.25
    )
