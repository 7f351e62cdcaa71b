import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qtcore import build_panel, simulate_market
from qtcore.data.bars import Candles
from qtcore.data.chart_indicators import heikin_ashi, ichimoku, supertrend
from qtcore.data.indicators import primo_indicators, qtmrl_indicators, rl4fin_indicators

SETS = [primo_indicators, qtmrl_indicators, rl4fin_indicators]


def candles(*bars):
    return Candles(*np.array(bars, float).T.copy(), np.ones(len(bars)))


def simulated(seed):
    return build_panel(simulate_market(1, 150, seed).prices).candles.take((slice(None), 0))


def test_heikin_ashi_by_hand():
    smooth = heikin_ashi(candles((10, 14, 8, 12), (12, 20, 12, 16), (9, 10, 8, 9)))
    assert smooth["close"].tolist() == [11, 15, 9]
    assert smooth["open"].tolist() == [11, 11, 13]
    assert smooth["high"].tolist() == [14, 20, 13]
    assert smooth["low"].tolist() == [8, 11, 8]


def test_ichimoku_by_hand():
    # The high is day + 2 and the low is day, so n days' midpoint is day + 1 - (n - 1) / 2.
    lines = ichimoku(candles(*[(day, day + 2, day, day) for day in range(101)]))
    assert {name: line[100] for name, line in lines.items()} == {
        "conversion": 97,
        "base": 88.5,
        "span_a": (71 + 62.5) / 2,
        "span_b": 49.5,
    }
    assert np.isnan(lines["span_b"]).sum() == 51 + 26


def test_supertrend_by_hand():
    # Every true range is 2, so the bands lie 1 from each bar's middle.
    middles, closes = [10, 10, 11, 12, 11.5, 10.5, 10], [10, 10, 12, 12, 11, 10, 10]
    bars = [(mid, mid + 1, mid - 1, close) for mid, close in zip(middles, closes, strict=True)]
    stop = supertrend(candles(*bars), bars=1, width=0.5)
    np.testing.assert_equal(stop, [np.nan, 11, 10, 11, 11, 11.5, 11])


@pytest.mark.parametrize("indicators", SETS)
@given(seed=st.integers(0, 999), cut=st.integers(1, 149))
def test_later_bars_change_no_earlier_value(indicators, seed, cut):
    bars = simulated(seed)
    whole = indicators(bars)
    for name, early in indicators(bars.take(slice(cut))).items():
        np.testing.assert_allclose(early, whole[name][:cut], rtol=1e-9, err_msg=name)
        assert np.isfinite(whole[name][80:]).all()


@pytest.mark.parametrize("indicators", SETS)
def test_a_later_split_changes_no_value(indicators):
    bars = simulated(0)
    split = indicators(Candles(*(prices / 8 for prices in bars[:4]), bars.volume * 8))
    for name, values in indicators(bars).items():
        np.testing.assert_allclose(split[name], values, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("indicators", SETS)
def test_a_still_price_without_volume_has_values(indicators):
    still = Candles(*np.full((4, 100), 5.0), np.zeros(100))
    assert np.isfinite([values[-1] for values in indicators(still).values()]).all()
