from dataclasses import replace

import numpy as np
import pytest

from qtcore.evaluation.signal.correlation import Score, Target, compare_scores, correlate
from qtcore.evaluation.signal.tables import HORIZONS
from support.signals import known_close, known_past, market


def estimate(returns, feature, bars=1):
    return correlate(Score.of(feature, returns.in_universe), Target.of(returns.scaled, bars))


@pytest.mark.parametrize("bars", HORIZONS)
def test_the_correlation_and_its_error_the_slow_way(bars):
    returns, feature = market(0, days=60, tickers=6)
    feature[np.random.default_rng(0).random(feature.shape) < 0.3] = np.nan
    x, y, daily = [], [], np.zeros(60)
    for day, ticker in zip(*np.nonzero(np.isfinite(feature)), strict=True):
        x.append(feature[day, ticker] - np.nanmean(feature[: day + 1]))
        window = returns.scaled[day : day + bars, ticker]
        y.append(window.sum())
        daily[day : day + bars] += x[-1] * window
    scale = np.linalg.norm(x) * np.linalg.norm(y)
    found = estimate(returns, feature, bars)
    assert found[:3] == pytest.approx((np.dot(x, y) / scale, np.linalg.norm(daily) / scale, len(x)))


def test_it_is_pearsons_correlation_for_a_feature_without_memory():
    returns, feature = market(1, tickers=30, ic=0.1, half_life=0.01)
    plain = np.corrcoef(feature.ravel(), returns.scaled.ravel())[0, 1]
    assert estimate(returns, feature).value == pytest.approx(plain, abs=1e-3)


@pytest.mark.parametrize("tickers", [1, 8])
def test_slow_features_and_price_levels_raise_no_more_alarms_than_they_should(tickers):
    alarms = []
    for seed in range(250):
        returns, feature = market(seed, days=250, tickers=tickers)
        tempting = (feature, known_close(returns), known_past(returns, 20))
        alarms.append([[estimate(returns, x, h).p_value < 0.05 for h in (1, 20)] for x in tempting])
    # Three standard errors above 5%, for each kind, and over all that the test is not blind.
    assert np.mean(alarms, axis=0).max() < 0.092
    assert 0.025 < np.mean(alarms) < 0.065


def test_a_correlation_of_a_fiftieth_is_found():
    found = [estimate(*market(seed, ic=0.02)) for seed in range(25)]
    assert np.mean([each.p_value < 0.05 for each in found]) >= 0.8
    assert found[0].detectable() < 0.02


@pytest.mark.parametrize("tickers", [1, 30])
def test_units_and_a_missing_value_code_change_little(tickers):
    returns, feature = market(2, tickers=tickers, ic=0.2)
    clean = estimate(returns, feature)
    assert estimate(returns, 1e9 + 1e3 * feature) == pytest.approx(clean, rel=1e-6)
    feature[100, 0] = -999
    assert estimate(returns, feature).value == pytest.approx(clean.value, rel=0.2)


def test_no_test_is_made_of_what_cannot_predict():
    returns, feature = market(3, days=100, tickers=10)
    few = np.where(np.arange(100)[:, None] < 19, feature, np.nan)
    for useless in (0 * feature + 0.1, feature[:, :1] + 0 * feature, few, np.nan * feature):
        assert np.isnan(estimate(returns, useless).p_value)


def test_only_members_count():
    returns, feature = market(4, days=100, tickers=10)
    member = returns.member & (np.arange(10) < 7)
    alone = replace(returns, candles=returns.candles.take(np.s_[:, :7]), member=member[:, :7])
    within = estimate(replace(returns, member=member), feature, 5)
    assert within == pytest.approx(estimate(alone, feature[:, :7], 5))


def test_the_paired_test_tells_the_better_reader_from_an_equal_one():
    p_values = []
    for seed in range(60):
        returns, truth = market(seed, days=250, tickers=20, ic=0.2, half_life=1)
        noise = np.random.default_rng(seed).standard_normal((3, *truth.shape))
        a, b, worse = (
            Score.of(x, returns.in_universe)
            for x in (truth + noise[0], -truth - noise[1], truth + 3 * noise[2])
        )
        target = Target.of(returns.scaled)
        p_values.append([compare_scores(a, other, target)[2].p_value for other in (b, worse)])
    equal, better = np.mean(np.array(p_values) < 0.05, axis=0)
    assert (equal < 0.14, better > 0.8) == (True, True)
    assert np.isnan(compare_scores(a, a, target)[2].p_value)
