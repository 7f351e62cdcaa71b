import pandas as pd
import pytest

from qtcore import InputError, read_universe
from qtcore.data.universe import membership

SPELLS = (
    "ticker,start_date,end_date\nb,2024-01-08,2024-01-10\nA,2024-01-08,\n"
    "C,2024-01-10,2024-01-12\nB,2024-01-12,\n"
)
LISTS = {"2024-01-08": "A,B", "2024-01-10": "A,C", "2024-01-11": "C,A", "2024-01-12": "A,B"}


def read(tmp_path, text):
    (tmp_path / "members.csv").write_text(text)
    return read_universe(tmp_path / "members.csv")


@pytest.mark.parametrize(
    "text",
    [
        SPELLS.replace(",\n", ",9999-12-31\n"),
        "date,tickers\n" + "".join(f'{day},"{names}"\n' for day, names in LISTS.items()),
        "Date,Symbol\n" + "".join(f"{day},{one}\n" for day in LISTS for one in LISTS[day][::2]),
        "date,ticker,in_index\n"
        + "".join(f"{day},{one},{int(one in LISTS[day])}\n" for day in LISTS for one in "ABC"),
    ],
)
def test_every_form_gives_the_same_spells(text, tmp_path):
    pd.testing.assert_frame_equal(read(tmp_path, text), read(tmp_path, SPELLS))


def test_a_spell_includes_its_start_and_not_its_end(tmp_path):
    sessions = pd.bdate_range("2024-01-05", "2024-01-12")
    members = membership(read(tmp_path, SPELLS), sessions, ["B", "A", "Z"])
    assert members.T.tolist() == [[0, 1, 1, 0, 0, 1], [0, 1, 1, 1, 1, 1], [0] * 6]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ticker,start_date,end_date\nA,2024-01-08,2023-01-08\n", "row 2.*before the start"),
        ("ticker\nA\n", "no 'start_date' column"),
        ("date,ticker,action\n2024-01-08,A,added\n", "lists changes"),
        ("date,ticker\n" + "".join(f"2024-01-1{n},A{n}\n" for n in range(5)), "each ticker once"),
    ],
)
def test_what_is_no_universe_is_refused(text, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_the_index_keeps_its_size_on_the_day_of_a_change(real_data):
    spells = read_universe(real_data / "sp500" / "members.csv")
    sessions = pd.bdate_range("2010-01-01", "2024-12-31")
    size = membership(spells, sessions, list(spells["ticker"].unique())).sum(axis=1)
    changes = sessions.get_indexer(spells["end_date"].dropna().unique())
    changes = changes[changes > 0]
    assert (size[changes] == size[changes - 1]).mean() > 0.75


def test_a_list_without_any_wanted_ticker_still_ends_a_spell():
    lists = pd.DataFrame({"date": list(LISTS), "tickers": list(LISTS.values())})
    assert read_universe(lists, tickers=["C"])["end_date"].tolist() == [pd.Timestamp("2024-01-12")]


def test_a_converted_universe_reads_back(primo, tmp_path):
    spells = read(tmp_path, SPELLS)
    primo("convert", "universe", tmp_path / "members.csv", "--out", tmp_path / "own.csv")
    pd.testing.assert_frame_equal(read_universe(tmp_path / "own.csv"), spells)
