import csv
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from qtcore import InputError, read_features, read_news, write_table

SUFFIXES = [".csv", ".jsonl", ".parquet"]
awkward = st.text(st.sampled_from([*"=+-@'\"\t\r\n ,;aé1", "\u2028"]), max_size=6)


@pytest.mark.parametrize("suffix", SUFFIXES)
@given(headlines=st.lists(awkward, min_size=1, max_size=5))
@example(headlines=["=SUM(A1)", "'=1", "-5% today", "NA", "null", "007", "'Tis"])
def test_headlines_read_back_unchanged(tmp_path_factory, suffix, headlines):
    moments = pd.date_range("2024-01-01 09:00", periods=len(headlines), tz="America/New_York")
    path = tmp_path_factory.mktemp("news") / f"news{suffix}"
    write_table(
        pd.DataFrame({"published_at": moments, "ticker": "NA", "headline": headlines}), path
    )
    news = read_news(path)
    assert news["headline"].tolist() == headlines
    assert news["published_at"].tolist() == moments.tolist()


@given(st.lists(awkward, min_size=1, max_size=5))
def test_no_text_in_a_csv_file_is_a_formula(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("formulas") / "table.csv"
    write_table(pd.DataFrame({"=name": texts, "kind": pd.Categorical(texts), "n": -1.5}), path)
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file))
    assert [row[2] for row in rows[1:]] == ["-1.5"] * len(texts)
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for row in rows for cell in row[:2])


@pytest.mark.parametrize("suffix", SUFFIXES)
@given(values=st.lists(st.floats(-3e38, 3e38), min_size=1, max_size=5))
def test_floats_and_times_are_not_rounded(tmp_path_factory, suffix, values):
    moments = pd.date_range("2024-01-01 09:00:00.000123", periods=len(values), tz="UTC")
    path = tmp_path_factory.mktemp("floats") / f"A{suffix}"
    write_table(pd.DataFrame({"available_at": moments, "own": values}), path)
    features = read_features(path)
    assert features["own"].tolist() == values
    assert features["available_at"].tolist() == moments.tolist()


def test_dates_offsets_and_gaps(tmp_path):
    frame = pd.DataFrame(
        {
            "date": pd.to_datetime(["2024-07-01"]),
            "at": pd.to_datetime(["2024-07-01 09:25"]).tz_localize("America/New_York"),
            "seed": pd.array([None], dtype="Int64"),
            "sharpe": np.nan,
        }
    )
    write_table(frame, tmp_path / "a.csv")
    write_table(frame, tmp_path / "a.jsonl")
    write_table(frame[:0], tmp_path / "none.csv")
    assert (tmp_path / "a.csv").read_text().split()[1] == "2024-07-01,2024-07-01T09:25:00-04:00,,"
    record = json.loads((tmp_path / "a.jsonl").read_text())
    assert list(record.values()) == ["2024-07-01", "2024-07-01T09:25:00-04:00", None, None]
    assert (tmp_path / "none.csv").read_text() == "date,at,seed,sharpe\n"


def test_every_slice_of_a_long_table_is_written_alike(tmp_path, monkeypatch):
    monkeypatch.setattr("qtcore.storage.writing._ROWS_AT_ONCE", 1)
    times = pd.to_datetime(["2024-07-01 00:00", "2024-07-01 09:30"])
    write_table(
        pd.DataFrame({"at": times, "who": pd.Categorical(["a", "b,c"])}), tmp_path / "a.csv"
    )
    lines = ["at,who", '"2024-07-01T00:00:00","a"', '"2024-07-01T09:30:00","b,c"']
    assert (tmp_path / "a.csv").read_text().splitlines() == lines


def test_a_failure_leaves_what_was_there(tmp_path, monkeypatch):
    def fill_the_disk(table, file, options):
        file.write(b"half")
        raise OSError("disk full")

    monkeypatch.setattr("pyarrow.csv.write_csv", fill_the_disk)
    (tmp_path / "a.csv").write_text("mine")
    with pytest.raises(OSError, match="disk full"):
        write_table(pd.DataFrame({"a": [1]}), tmp_path / "a.csv")
    with pytest.raises(InputError, match=r"\.csv, \.jsonl, \.parquet"):
        write_table(pd.DataFrame({"a": [1]}), tmp_path / "a.xlsx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
