import numpy as np
import pandas as pd
import pytest
from arch.bootstrap import CircularBlockBootstrap
from dieboldmariano import dm_test
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

from qtcore import InputError, compare_sharpes, deflated_sharpe, diebold_mariano
from qtcore.evaluation.metrics import sharpe_ratio
from qtcore.evaluation.statistics import (
    RESAMPLES,
    evidence_needed,
    holm,
    luckiest_sharpe,
    resample_sharpes,
)
from support.no_edge import KINDS, false_alarms


def noise(seed, *shape):
    return np.random.default_rng(seed).normal(0, 0.01, shape)


@given(st.integers(0, 1_000), st.integers(60, 300), st.integers(1, 4))
def test_diebold_mariano_agrees_with_another_implementation(seed, bars, horizon):
    ours, theirs = noise(seed, 2, bars)
    expected = dm_test(np.zeros(bars), ours, theirs, loss=lambda _, gain: -gain, h=horizon)
    assert diebold_mariano(-ours, -theirs, horizon) == pytest.approx(expected, rel=1e-5)


def test_resampled_sharpe_ratios_are_those_of_the_resampled_returns():
    returns = noise(0, 145) + 0.001
    slowly = CircularBlockBootstrap(5, returns, seed=0).apply(
        lambda drawn: np.atleast_1d(sharpe_ratio(drawn, 252, 0.03)), RESAMPLES
    )
    assert resample_sharpes(returns, 252, 0.03).resampled == pytest.approx(slowly)


@pytest.mark.parametrize("bars", [900, 20_011])
def test_the_error_over_days_matches_the_formula_for_normal_returns(bars):
    market, own = noise(1, 2, bars)
    difference = compare_sharpes(0.8 * market + 0.6 * own, market, 252)
    assert difference.days_error == pytest.approx(np.sqrt(2 * (1 - 0.8) * 252 / bars), rel=0.12)


def test_seeds_that_differ_only_in_skill_get_students_test():
    market, skill = noise(2, 500), np.array([1.0, 3.0, -0.5, 2.0, 2.5])
    difference = compare_sharpes(market + skill[:, None] * 1e-4, market, 252)
    assert difference.p_value == pytest.approx(stats.ttest_1samp(skill, 0).pvalue, rel=0.03)


@given(st.integers(0, 1_000), st.integers(1, 5), st.floats(0, 0.003))
def test_a_comparison_reads_the_same_from_both_sides(seed, seeds, edge):
    ours, theirs = noise(seed, seeds, 145) + edge, noise(seed + 1, 2, 145)
    there, back = compare_sharpes(ours, theirs, 252), compare_sharpes(theirs, ours, 252)
    assert there[:4] == pytest.approx((-back.estimate, -back.high, -back.low, back.p_value))
    assert (there.p_value < 0.05) == (there.low > 0 or there.high < 0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("returns", [np.zeros(145), noise(3, 145)])
def test_a_strategy_never_differs_from_itself_at_any_size(returns):
    difference = compare_sharpes(np.stack([returns * 0.3] * 3), returns, 252)
    assert difference[:4] == pytest.approx((0, 0, 0, 1), abs=1e-9)
    assert diebold_mariano(returns, returns) == (0, 1)


def test_a_few_bars_prove_nothing():
    assert compare_sharpes(noise(4, 5) + 0.1, noise(5, 5), 252).p_value == 1


@pytest.mark.parametrize(
    ("kind", "days"),
    [
        *((kind, 145) for kind in KINDS),
        ("shadows", 1_000),
        *(pytest.param(kind, 1_000, marks=pytest.mark.slow) for kind in KINDS[1:]),
    ],
)
def test_without_an_edge_a_difference_is_declared_at_most_7_times_in_100(kind, days):
    assert 0.01 < false_alarms(kind, days) <= 0.07


def test_the_data_said_to_be_needed_finds_the_edge_four_times_in_five():
    edge, error_in_a_year = 2.0, 2**0.5
    bars = round(252 * evidence_needed(edge, error_in_a_year))
    sets = noise(6, 200, 2, bars)
    daily_edge = edge / 252**0.5 * 0.01
    found = [compare_sharpes(one + daily_edge, other, 252).p_value < 0.05 for one, other in sets]
    assert np.mean(found) == pytest.approx(0.8, abs=0.08)


def test_the_luckiest_trial_is_the_expected_maximum():
    trials = stats.norm.ppf(np.linspace(0.005, 0.995, 100), scale=0.7)
    simulated = np.random.default_rng(7).normal(0, trials.std(ddof=1), (5_000, 100)).max(axis=1)
    assert luckiest_sharpe(trials) == pytest.approx(simulated.mean(), rel=0.02)


def test_deflating_discounts_the_best_of_many_trials_without_skill():
    winners = []
    for trials in noise(8, 60, 100, 250):
        sharpes = sharpe_ratio(trials, 252)
        best = trials[sharpes.argmax()]
        winners.append([deflated_sharpe(best, 252), deflated_sharpe(best, 252, sharpes)])
    naive, deflated = np.mean(winners, axis=0)
    assert naive > 0.98
    assert deflated == pytest.approx(0.5, abs=0.06)


def test_the_deflated_sharpe_ratio_allows_for_skew_and_fat_tails():
    returns = 0.011 - np.random.default_rng(9).exponential(0.01, 500)
    sharpe = returns.mean() / returns.std(ddof=1)
    spread = 1 - stats.skew(returns) * sharpe + (stats.kurtosis(returns) + 2) / 4 * sharpe**2
    expected = stats.norm.cdf(sharpe * np.sqrt(499 / spread))
    assert deflated_sharpe(returns, 252) == pytest.approx(expected)


@settings(max_examples=15)
@given(st.lists(st.floats(0, 0.3), min_size=2, max_size=8))
def test_holms_correction_agrees_with_statsmodels(p_values):
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


def test_a_larger_p_value_never_ends_up_the_smaller():
    assert holm([0.04, 0.03, 0.001]) == pytest.approx([0.06, 0.06, 0.003])


@pytest.mark.parametrize(
    "test",
    [
        lambda ours, theirs: compare_sharpes(ours, theirs, 252),
        lambda ours, theirs: compare_sharpes(theirs, ours, 252),
        diebold_mariano,
        lambda ours, _: deflated_sharpe(ours, 252),
    ],
)
def test_pandas_returns_give_the_arrays_result_and_a_missing_one_is_refused(test):
    prices = pd.DataFrame(np.random.default_rng(0).normal(0.002, 0.01, (300, 2)).cumsum(axis=0) + 1)
    ours, theirs = (column for _, column in prices.pct_change().items())
    assert test(ours[1:], theirs[1:]) == test(ours[1:].to_numpy(), theirs[1:].to_numpy())
    with pytest.raises(InputError, match="1 missing"):
        test(ours, theirs.fillna(0))


def test_series_of_different_lengths_are_not_paired():
    with pytest.raises(InputError, match="`loss` has 30 and `other_loss` has 1"):
        diebold_mariano(np.arange(30), [0.0])
