"""What cannot be read rightly is refused, with the file, the row and the cause."""

import gzip
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qtcore import InputError, read_features, read_news, read_prices
from qtcore.reading import ImpossibleBars
from qtcore.reading.formats import limits

HEAD = "A title\n\ndate,open,high,low,close,volume\n2024-01-11,2,3,1,2,9\n\n"
LAYOUTS = sorted((Path(__file__).parent / "layouts").iterdir())


@pytest.mark.parametrize(
    ("row", "error", "cause"),
    [
        ("2024-01-12,2,1,3,2,9", ImpossibleBars, "high '1' is below the low, 3"),
        ("2024-01-12,0,3,1,2,9", ImpossibleBars, "open '0' is not a positive price"),
        ("2024-01-12,2,3,1,-2,9", ImpossibleBars, "close '-2' is not a positive price"),
        ("2024-01-12,2,3,1,2,-9", ImpossibleBars, "volume '-9' is negative"),
        ("2024-01-12,2,3,1,,9", InputError, "close '' is empty"),
        ("2024-01-12,2,inf,1,2,9", InputError, "high 'inf' is not a finite number"),
        ("2024-01-12,2,3,#REF!,2,9", InputError, "low '#REF!' is not a number"),
        ("2024-01-12,2,3,1,2,\uff19", InputError, "volume .* is not a number"),
        ("2024-02-30,2,3,1,2,9", InputError, "date '2024-02-30' is not a date"),
        ("0024-01-12,2,3,1,2,9", InputError, "is not between the years"),
        (",2,3,1,2,9", InputError, "date '' is empty"),
        ("2024-01-12,2,3,1", InputError, "the header has 6 cells and this row 4"),
        ("2024-01-11,2,3,1,2.5,9", InputError, "conflicting duplicate: A at 2024-01-11 .*row 4"),
    ],
)
def test_a_faulty_bar(tmp_path, row, error, cause):
    (tmp_path / "A.csv").write_text(f"{HEAD}{row}\n", encoding="utf-8")
    with pytest.raises(error, match=f"A.csv, row 6: .*{cause}") as refusal:
        read_prices(tmp_path)
    assert refusal.type is error


def test_an_open_outside_the_range_and_a_missing_volume_are_accepted(tmp_path):
    (tmp_path / "A.csv").write_text(f"{HEAD}2024-01-12,3.5,3,1,2,-\n")
    assert read_prices(tmp_path)[["open", "volume"]].iloc[1].tolist() == [3.5, 0]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"sentiment": [0.5, 1.5]}, "row 2: sentiment '1.5' is off its scale, -1 to 1"),
        ({"News Relevance": [-1, 0]}, "row 1: News Relevance '-1' is off its scale, 0 to 2"),
        ({"own": ["1", "high"]}, "row 2: own 'high' is not a number"),
        ({"own": [1, -1e39]}, "row 2: own '-1e.39' is beyond 3.4e.38"),
        ({"sentiment": ["Positive", "Glum"]}, "row 2: sentiment 'Glum' is no known word"),
        ({"own": [1, 2], "articles": [1, 0.5]}, "row 2: articles '0.5' is not a count"),
        ({"own": [1, 2], "articles": 1, "available_at": "2024-01-11"}, "row 2: conflicting dup"),
        ({"note": ["a", "b"]}, "no numeric column"),
        ({"own": [1, 2], "date": ["2024-01-11 09:00"] * 2}, "row 1: .* has no time zone"),
        ({"own": [1, 2], "date": ["2024-01-11 09:00 IST"] * 2}, "row 1: .* unknown time zone"),
        ({"own": [1, 2], "date": ["2024-01-11 25:00Z"] * 2}, "row 1: .* not a time of day"),
        ({"own": [1, 2], "ticker": ["A", " "]}, "row 2: ticker '' is empty"),
    ],
)
def test_a_faulty_feature(cells, cause):
    with pytest.raises(InputError, match=cause):
        read_features(pd.DataFrame({"ticker": "A", "date": ["2024-01-11", "2024-01-12"]} | cells))


def test_a_feature_that_starts_late_is_not_dropped():
    cells = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=1_002), "own": 1})
    late = read_features(cells.assign(late=["NA"] * 1_001 + ["2"]), ticker="A")["late"]
    assert late.dropna().to_dict() == {1_001: 2}
    with pytest.raises(InputError, match="row 1: late"):
        read_features(cells.assign(late=["#DIV/0!"] * 1_001 + ["2"]), ticker="A")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('date,title\n2024-01-11,"We win\n2024-01-12,Up\n', "line 2: a quote"),
        ('date,title\n2024-01-11,"We win\n2024-01-12,"Up"\n2024-01-13,On\n', "line 2: a quote"),
        ("title,date\n#1 again, says Acme,2024-01-11\nUp,2024-01-12\n", "row 2: the header has"),
    ],
)
def test_a_badly_quoted_headline_costs_no_article(tmp_path, text, cause):
    (tmp_path / "A.csv").write_text(text)
    with pytest.raises(InputError, match=f"A.csv, {cause}"):
        read_news(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("A.csv", b"", "is empty"),
        ("A.csv", b"date,open,high,low,close\n", "no rows"),
        ("A.csv", b"2024-01-12,2,3,1,2\n", "no header"),
        ("A.csv", b"date,close\n2024-01-12,2\n", "no 'open' column"),
        ("A.csv", b"date,open,high,low,close,Close\n2024-01-12,2,3,1,2,3\n", "two columns"),
        ("A.csv", b"<!doctype html><html>Sign in</html>", "web page"),
        ("A.csv", HEAD.encode("utf-16"), "not UTF-8"),
        ("A.csv.gz", gzip.compress(HEAD.encode())[:-12], "cannot be read"),
        ("A.json", b'{"Information": "Slow down"}', "vendor's 'Information'"),
        ("A.json", b"[1, 2]", "JSON object"),
        ("A.jsonl", b'{"date": 1}\n\n{"date": ', "line 3: not valid JSON"),
        ("A.parquet", b"text", "cannot be read"),
        ("A.xlsx", b"text", "not a workbook"),
        ("A.h5", b"text", "cannot be read"),
        ("A.pkl", b"text", "unknown kind of file"),
    ],
)
def test_a_faulty_file(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_prices(tmp_path / name)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ({"timezone": "America/NewYork"}, "closest are: America/New_York"),
        ({"date_order": "us"}, "dmy, mdy, ymd"),
        ({"decimal": ","}, "comma, point"),
        ({"columns": {"Schluss": "close"}}, "Unknown column 'Schluss'"),
        ({"tickers": []}, "empty"),
        ({"ticker": "A,B"}, "not one ticker"),
        ({"ticker": " "}, "not one ticker"),
    ],
)
def test_a_faulty_option(option, cause):
    with pytest.raises(InputError, match=cause):
        read_prices(LAYOUTS[0], **option)


def test_the_size_limit_applies_to_what_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 5000)
    (tmp_path / "A.csv.gz").write_bytes(gzip.compress(HEAD.encode()))
    assert len(read_prices(tmp_path)) == 1
    (tmp_path / "A.csv.gz").write_bytes(gzip.compress(HEAD.encode() + b"\n" * 5000))
    with pytest.raises(InputError, match="when unpacked"):
        read_prices(tmp_path)


@settings(max_examples=150)
@given(
    st.sampled_from(LAYOUTS),
    st.floats(0, 1),
    st.integers(0, 12),
    st.text(st.sampled_from([*',;"\n[]{}:-.09 ', "é", "\0"]), max_size=4),
)
def test_a_damaged_file_is_read_or_refused_and_never_crashes(
    tmp_path_factory, layout, at, cut, junk
):
    text = layout.read_text(encoding="utf-8")
    position = int(at * len(text))
    path = tmp_path_factory.mktemp("damaged") / layout.name
    path.write_text(text[:position] + junk + text[position + cut :], encoding="utf-8")
    for read in (read_prices, read_news, read_features):
        with suppress(InputError):
            rows = read(path, timezone="UTC")
            assert len(rows)
            assert (rows.iloc[:, :2] if read is read_features else rows).notna().all(axis=None)
