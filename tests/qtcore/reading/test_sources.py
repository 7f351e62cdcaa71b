import pandas as pd
import pytest

from qtcore import InputError, read_features, read_news, read_prices
from qtcore.reading import source_files
from qtcore.storage.provenance import Provenance, provenance_path, read_provenance

BAR = "date,open,high,low,close\n2024-01-12,2,3,1,2\n"


@pytest.fixture
def folder(tmp_path):
    for name in ("B.csv", "A.csv"):
        (tmp_path / name).write_text(BAR)
    for name in (".A.csv", "A.csv.meta.json", "~$A.xlsx", "README.txt", "notes.md"):
        (tmp_path / name).write_text("not data")
    return tmp_path


def test_a_folder_stands_for_its_tables(folder):
    assert source_files(folder) == [folder / "A.csv", folder / "B.csv"]
    assert source_files([str(folder / "B.csv"), folder])[:2] == [folder / "B.csv", folder / "A.csv"]
    assert source_files(pd.DataFrame()) == []
    assert read_prices([folder, folder / "A.csv"])["ticker"].tolist() == ["A", "B"]
    with pytest.raises(InputError, match="does not exist"):
        source_files(folder / "absent")


def test_unwanted_files_are_not_parsed_unless_they_name_their_own_tickers(folder):
    (folder / "C.csv").write_text(BAR + "a broken,row\n")
    (folder / "D.csv").write_text("date,ticker,open,high,low,close\n2024-01-16,A,2,3,1,2\n")
    assert read_prices(folder, tickers=["a"])["date"].dt.day.tolist() == [12, 16]
    with pytest.raises(InputError, match="no rows for D, Z"):
        read_prices(folder, tickers=["A", "D", "Z"])


def test_a_ticker_picks_among_files_that_are_named_after_theirs(tmp_path):
    for ticker in "AB":
        (tmp_path / f"{ticker}.csv").write_text(f"date,title\n2024-01-12,About {ticker}\n")
    assert read_news(tmp_path, ticker="B")["headline"].tolist() == ["About B"]


def test_files_that_disagree_are_both_named(folder):
    (folder / "A_2024.csv").write_text(BAR.replace(",2\n", ",2.5\n"))
    with pytest.raises(InputError, match=r"A_2024.csv, row 2: conflicting .*A.csv, row 2"):
        read_prices(folder)
    (folder / "A_2024.csv").write_text(BAR.replace("date", "time").replace("-12", "-12T15:00Z"))
    with pytest.raises(InputError, match="date or timestamp"):
        read_prices(folder)


def test_a_frame_is_read_by_its_index_too_and_is_left_alone(folder):
    bars = read_prices(folder)
    indexed = bars.set_index(["ticker", "date"])
    assert read_prices(indexed).equals(bars)
    assert read_prices(bars.convert_dtypes(dtype_backend="pyarrow")).equals(bars)
    assert read_prices(
        bars.assign(date=bars["date"].dt.date).astype({"ticker": "category"})
    ).equals(bars)
    again = read_prices(bars)
    again.loc[0, ["open", "close", "ticker"]] = [7.0, 7.0, "Z"]
    assert bars.equals(read_prices(folder))
    assert again["adj_close"][0] == 2


def test_a_result_can_be_edited(folder):
    bars = read_prices(folder / "A.csv")
    bars.loc[0, "close"] = 2.5
    assert bars[["close", "adj_close"]].iloc[0].tolist() == [2.5, 2]


def test_articles_of_one_moment_keep_one_order_and_lose_only_exact_copies():
    news = pd.DataFrame(
        {"published_at": "2024-01-12T09:00Z", "ticker": "A", "headline": list("bab")}
    )
    assert read_news(news)[["headline", "summary"]].to_numpy().tolist() == [["a", ""], ["b", ""]]
    assert read_news(news[::-1]).equals(read_news(news))


def test_features_put_the_scores_first_and_the_count_last():
    cells = {"articles": 3, "My Own": 9.5, "note": "x", "SENTIMENT": 0.25, "Unnamed: 0": 0}
    features = read_features(pd.DataFrame([{"date": "2024-01-12", "tic": "a", **cells}]))
    assert features.iloc[0].to_dict() == {
        "ticker": "A",
        "available_at": pd.Timestamp("2024-01-13 05:00Z"),
        "sentiment": 0.25,
        "my_own": 9.5,
        "articles": 3,
    }
    assert list(features)[2:] == ["sentiment", "my_own", "articles"]


def test_convert(primo, tmp_path):
    path, out = tmp_path / "export.csv", tmp_path / "out.csv"
    path.write_text("Tag;open;high;low;close\n01.02.2024;2,5;3;1;2\n")
    options = ["--out", out, "--ticker", "^dji", "--column", "date=Tag"]
    refused = primo("convert", "prices", path, *options)
    assert (refused.status, out.exists()) == (2, False)
    assert "--date-order" in refused.err

    assert primo("convert", "prices", path, *options, "--date-order", "dmy").status == 0
    written = "date,ticker,open,high,low,close,adj_close,volume\n2024-02-01,^DJI,2.5,3,1,2,2,0\n"
    assert out.read_text() == written
    again = ["convert", "prices", path, *options, "--date-order", "mdy"]
    assert (primo(*again).status, out.read_text()) == (2, written)
    assert primo(*again, "--force").status == 0
    assert "2024-01-02" in out.read_text()


@pytest.mark.parametrize("name", ["A.json", "A.jsonl"])
def test_half_an_emoji_does_not_cost_the_file(tmp_path, name):
    (tmp_path / name).write_text(r'{"date": "2024-01-12", "title": "\ud83d\ude00 Up \ud83d"}')
    assert read_news(tmp_path)["headline"].tolist() == ["\N{GRINNING FACE} Up ?"]


def test_converted_features_keep_the_record_of_their_model(primo, tmp_path):
    def scored(ticker, model):
        path = tmp_path / f"{ticker}.csv"
        path.write_text("date,sentiment\n2024-01-12,1\n")
        record = Provenance(
            model=model, prompt_version="1", trained_through="2024-06-28", summary={"sessions": 1}
        )
        provenance_path(path).write_text(record.model_dump_json())
        return path

    out = tmp_path / "all.parquet"
    primo("convert", "features", scored("A", "m"), scored("B", "m"), "--out", out)
    [record] = read_provenance(out)
    assert (str(record.trained_through), record.summary) == ("2024-06-28", {"sessions": 2})

    command = ["convert", "features", scored("A", "m"), scored("B", "other"), "--out", out]
    assert "no record of a model" in primo(*command, "--force").err
    assert read_provenance(out) == []
