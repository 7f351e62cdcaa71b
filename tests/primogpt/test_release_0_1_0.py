"""Files that commit a889ac8 made from simulated news: an adapter, and features scored with it.

The base model has random weights. The folder's own path was taken out of the records.
"""

from datetime import date
from pathlib import Path

import pandas as pd
import pytest
import torch

import primogpt
from qtcore import read_features
from qtcore.storage.provenance import read_provenance


@pytest.fixture(autouse=True)
def in_their_folder(monkeypatch):
    monkeypatch.chdir(Path(__file__).with_name("release_0_1_0"))


def test_the_adapter_gives_the_scores_that_it_gave(tmp_path):
    scorer = primogpt.Scorer("adapter", soft=True, dtype=torch.float32)
    primogpt.write_features(primogpt.score("news.csv", "prices.csv", scorer), tmp_path / "f.csv")
    today, then = read_features(tmp_path / "f.csv"), read_features("features.csv")
    pd.testing.assert_frame_equal(today, then, atol=2e-4, rtol=0)

    [record], [stored] = read_provenance(tmp_path / "f.csv"), read_provenance(Path("features.csv"))
    assert record.has_model_of(stored)
    changed = {"format_version", "model", "weights", "version_1_weights", "fingerprint"}
    stored.teachers, stored.selection["anonymise"] = ["rule"], False
    assert record.model_dump(exclude=changed) == stored.model_dump(exclude=changed)
    assert not primogpt.Scorer("base").provenance.has_model_of(stored)


def test_the_feature_file_opens_whole():
    table, [record] = read_features("features.csv"), read_provenance(Path("features.csv"))
    assert table["sentiment"].tolist() == [0.425, 0.402, 0.509, 0.7492, 0.5728, 0.2892]
    assert table["available_at"][0] == pd.Timestamp("2024-01-04 14:25", tz="UTC")
    assert (record.format_version, record.trained_from) == (1, date(2023, 1, 3))
