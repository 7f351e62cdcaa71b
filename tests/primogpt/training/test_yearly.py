import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import primogpt
from qtcore import InputError
from support.tiny_bert import QUICK, reacting_market

NEWS, PRICES = reacting_market("2020-10-01", "2023-02-28", ["ACME"], every=3)
RECIPE = QUICK.model_copy(update={"min_steps": 3, "validation_share": 0})


@pytest.fixture(scope="module")
def labels():
    return primogpt.label(NEWS, PRICES, "market", end="2022-11-30", horizon=5)


@pytest.fixture(scope="module")
def yearly(tiny_encoder, tmp_path_factory):
    def score(labels, folder=None, **options):
        folder = folder or tmp_path_factory.mktemp("yearly")
        options |= {"recipe": RECIPE, "soft": True, "cache": False}
        return primogpt.score_yearly(NEWS, PRICES, tiny_encoder, labels, folder, **options)

    return score


@pytest.fixture(scope="module")
def features(yearly, labels):
    return yearly(labels)


def test_the_first_year_is_left_out_and_the_record_names_each_readers_end(features):
    assert sorted(features["available_at"].dt.year.unique()) == [2021, 2022, 2023]
    record = features.provenance
    ends = {year: str(day) for year, day in record.yearly_readers.items()}
    assert ends == {2021: "2020-12-31", 2022: "2021-12-31", 2023: "2022-11-30"}
    assert record.trained_through is None
    assert record.model.endswith("2023")
    assert record.summary["sessions"] == len(features)


@settings(max_examples=4, deadline=None, derandomize=True)
@given(year=st.sampled_from([2021, 2022]), seed=st.integers(0, 99))
def test_no_score_depends_on_a_later_label(yearly, labels, features, year, seed):
    # Those of late December count too, as their prices lie in the next year.
    later = labels["known_on"] >= str(year)
    assert (labels["date"][later] < str(year)).any()
    random, changed = np.random.default_rng(seed), labels.copy()
    changed.loc[later, "output"] = [
        json.dumps({"direction": int(random.integers(-4, 5)), "size": 4})
        for _ in range(later.sum())
    ]
    other = yearly(changed[~later | (random.random(len(later)) < 0.8)])
    early = features["available_at"].dt.year <= year
    pd.testing.assert_frame_equal(other[early], features[early], check_exact=True)
    assert not other[~early].equals(features[~early])


def test_readers_are_used_again_and_replaced_only_by_force(yearly, labels, tmp_path):
    first = yearly(labels, tmp_path, end="2021-12-31")
    weights = tmp_path / "2021" / "model.safetensors"
    written = weights.stat().st_mtime_ns
    pd.testing.assert_frame_equal(yearly(labels, tmp_path, end="2021-12-31"), first)
    assert weights.stat().st_mtime_ns == written
    with pytest.raises(InputError, match="--force"):
        yearly(labels[2:], tmp_path, end="2021-12-31")


def test_labels_without_dates_or_earlier_years_are_refused(yearly, labels):
    with pytest.raises(InputError, match="have no date"):
        yearly(labels.drop(columns="date"))
    with pytest.raises(InputError, match="no later year"):
        yearly(labels, end="2020-12-31")
