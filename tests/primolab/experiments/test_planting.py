import numpy as np
import pytest

from primolab import grade_signal, parse_study, plant_edge
from qtcore import InputError, read_features, read_prices, simulate_market, write_table
from support.markets import write_study

FEATURE = "price_impact_potential"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A market that has an edge of its own, of a correlation of about 0.1."""
    folder, market = (
        tmp_path_factory.mktemp("market"),
        simulate_market(60, 800, kind="wide", sharpe=12),
    )
    write_table(market.prices, folder / "prices.parquet")
    write_table(market.features, folder / "features.parquet")
    data = {"prices": "prices.parquet", "features": "features.parquet"}
    return parse_study(
        {"data": data | {"test": market.sessions[[1, -1]].date.tolist()}}, folder / "s"
    )


def correlations(study, **scope):
    signal = grade_signal(*study.data.each("features"), study.data.prices, **scope).signal
    return signal[signal["feature"] == FEATURE].set_index("horizon")["ic"]


@pytest.mark.parametrize("fill", ["next-open", "close"])
def test_the_planted_correlation_is_the_one_that_is_graded(study, tmp_path, fill):
    study = study.changed(market={"fill": fill})
    none, some = (
        correlations(plant_edge(study, tmp_path / str(ic), FEATURE, ic), fill=fill)
        for ic in (0, -0.1)
    )
    assert (some - none)["1"] == pytest.approx(-0.1, abs=0.01)
    assert (some - none)["5"] == pytest.approx(-0.1 / 5**0.5, abs=0.01)


def test_the_real_edge_is_gone_and_the_prices_and_the_times_of_the_news_stay(study, tmp_path):
    copy = plant_edge(study, tmp_path / "copy", FEATURE, 0)
    assert correlations(study)["1"] > 0.06
    assert abs(correlations(copy)["1"]) < 0.03
    assert read_prices(copy.data.prices).equals(read_prices(study.data.prices))
    real, dealt = (read_features(one.data.each("features")[0]) for one in (study, copy))
    assert real[["ticker", "available_at"]].equals(dealt[["ticker", "available_at"]])
    assert sorted(real[FEATURE]) == sorted(dealt[FEATURE])


def test_a_slow_drift_adds_up_as_a_geometric_series(study, tmp_path):
    none, slow = (
        correlations(plant_edge(study, tmp_path / str(ic), FEATURE, ic, half_life=5))
        for ic in (0, 0.05)
    )
    five_bars = (0.5 ** (np.arange(5) / 5)).sum() / 5**0.5
    assert (slow - none)["5"] == pytest.approx(0.05 * five_bars, rel=0.15)


def test_the_command_writes_a_study_that_runs_and_keeps_an_earlier_one(primo, tmp_path):
    study = write_study(tmp_path, "[compare]\nindex = 'SIM2'\nbenchmark = 'sim2'")
    plant = ["plant", study, "--feature", "sentiment", "--ic", 0.05, "--out", tmp_path / "copy"]
    assert primo(*plant).status == 0
    assert (tmp_path / "copy/study.toml").read_text().startswith("# Simulated")
    assert primo("run", tmp_path / "copy/study.toml", "--out", tmp_path / "run").status == 0
    assert primo(*plant).status == 2


@pytest.mark.parametrize(
    ("feature", "ic", "options", "message"),
    [
        ("sentimant", 0.05, {}, "sentiment"),
        (FEATURE, 3, {}, "such as 0.03"),
        (FEATURE, float("nan"), {}, "such as 0.03"),
        (FEATURE, 0.05, {"half_life": -1}, "0 or more"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(study, tmp_path, feature, ic, options, message):
    with pytest.raises(InputError, match=message):
        plant_edge(study, tmp_path / "copy", feature, ic, **options)
    assert not list(tmp_path.iterdir())
