import numpy as np
import pandas as pd
import pytest

from qtcore import InputError, read_context, read_features


def read(tmp_path, name, text, **options):
    (tmp_path / name).write_text(text)
    return read_context(tmp_path / name, **options)


def test_an_index_is_no_ticker_and_names_its_columns(tmp_path):
    rows = read(tmp_path, "VIX-daily.csv", "DATE,OPEN,CLOSE\n2024-01-11,12,13\n", tickers=["A"])
    known = pd.Timestamp("2024-01-12 05:00Z")
    assert rows.to_dict("records") == [{"available_at": known, "vix_open": 12, "vix_close": 13}]


@pytest.mark.parametrize("gap", ["", ".", "-99.99"])
def test_a_gap_is_not_zero(gap, tmp_path):
    rows = read(tmp_path, "DTB3.csv", f"observation_date,DTB3\n2024-01-12,5.2\n2024-01-15,{gap}\n")
    np.testing.assert_array_equal(rows["dtb3"], [5.2, np.nan])


@pytest.mark.parametrize("title", ["", "Date"])
def test_factors_between_paragraphs(title, tmp_path):
    text = (
        f"These factors are simulated, by size, value, and more.\nThey are daily.\n\n"
        f"{title},Mkt-RF,RF\n20240111,   -0.5,  0.02\n20240112,    0.25,  0.02\n\nCopyright X\n"
    )
    rows = read(tmp_path, "factors.csv", text)
    assert rows.drop(columns="available_at").to_dict("list") == {
        "mkt_rf": [-0.5, 0.25],
        "rf": [0.02, 0.02],
    }


def test_figures_of_tickers(tmp_path):
    text = "symbol,available_at,EPS Growth,note\na,2024-02-01T21:30Z,3,up\nb,2024-02-02T12:00Z,4,\n"
    rows = read(tmp_path, "quarters.csv", text, tickers=["A", "C"])
    known = pd.Timestamp("2024-02-01 21:30Z")
    assert rows.to_dict("records") == [{"available_at": known, "ticker": "A", "eps_growth": 3}]


@pytest.mark.parametrize("column", ["observation_date", "DATE"])
def test_monthly_figures_stamped_before_they_were_known_are_refused(tmp_path, column):
    text = f"{column},CPI\n2024-01-01,1\n2024-02-01,2\n2024-03-01,3\n"
    with pytest.raises(InputError, match="dates of publication"):
        read(tmp_path, "CPI.csv", text)


@pytest.mark.parametrize("reader", [read_context, read_features])
@pytest.mark.parametrize(
    ("column", "first", "interval", "options", "known"),
    [
        ("time", "2024-01-08 14:30Z", "5min", {}, "2024-01-08 14:35Z"),
        ("time", "2024-01-08 14:30Z", "5min", {"bar_stamp": "end"}, "2024-01-08 14:30Z"),
        ("available_at", "2024-01-08 14:30Z", "5min", {}, "2024-01-08 14:30Z"),
        ("time", "2024-01-07 23:00Z", "D", {}, "2024-01-08 23:00Z"),  # as futures are
        ("time", "2024-01-08 14:30Z", "B", {}, "2024-01-09 05:00Z"),
        ("time", "2024-01-08 21:00Z", "B", {}, "2024-01-09 05:00Z"),
        ("date", "2024-01-08", "B", {}, "2024-01-09 05:00Z"),
        ("date", "2024-01-08", "7D", {}, "2024-01-15 05:00Z"),
        ("time", "2024-01-01", "MS", {}, "2024-02-01 05:00Z"),
    ],
)
def test_a_row_that_describes_a_bar_is_known_when_the_bar_ends(
    reader, column, first, interval, options, known
):
    times = pd.DataFrame({column: pd.date_range(first, periods=9, freq=interval)})
    bars = times.merge(pd.DataFrame({"ticker": ["A", "B"]}), how="cross")
    bars = bars.assign(open=1.0, high=2.0, low=1.0, close=2.0, rsi=50.0)
    assert reader(bars, **options)["available_at"][0] == pd.Timestamp(known)


@pytest.mark.parametrize("rows", [1, 200])
def test_articles_with_prices_beside_them_keep_their_times(rows):
    minutes = np.random.default_rng(0).exponential(3_000, rows).cumsum().round()
    times = pd.Timestamp("2023-01-03 12:01Z") + pd.to_timedelta(minutes, "min")
    table = pd.DataFrame({"time": times, "ticker": "A", "open": 1, "close": 2, "sentiment": 1})
    assert read_features(table)["available_at"].tolist() == times.tolist()


def test_the_real_files(real_data):
    names = {name for file in (real_data / "market").iterdir() for name in read_context(file)}
    assert names >= {"dtb3", "mom", "mkt_rf", "vix_close"}
    assert "ticker" not in names
