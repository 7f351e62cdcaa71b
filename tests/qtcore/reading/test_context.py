import numpy as np
import pandas as pd
import pytest

from qtcore import InputError, read_context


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


def test_monthly_figures_stamped_before_they_were_known_are_refused(tmp_path):
    text = "observation_date,CPI\n2024-01-01,1\n2024-02-01,2\n2024-03-01,3\n"
    with pytest.raises(InputError, match="dates of publication"):
        read(tmp_path, "CPI.csv", text)


def test_the_real_files(real_data):
    names = {name for file in (real_data / "market").iterdir() for name in read_context(file)}
    assert names >= {"dtb3", "mom", "mkt_rf", "vix_close"}
    assert "ticker" not in names
