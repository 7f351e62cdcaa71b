"""Screening sets aside just the rows that reading refuses."""

import pandas as pd
import pytest

from qtcore import InputError, read_prices
from qtcore.reading import screen_prices

SOUND = "date,open,high,low,close,adj close,volume\n2024-01-10,2,3,1,2,1,9\n"


@pytest.mark.parametrize(
    "rows",
    [
        "2024-01-11,0,3,1,2,1,9",
        "2024-01-11,2,3,1,,1,9",
        "2024-01-11,#REF!,3,1,2,1,9",
        "2024-01-11,2,1,3,2,1,9",
        "2024-01-11,2,3,1,2,1,-9",
        "2024-01-11,2,3,1,2,-1,9",
        "2024-01-11,2,3,1,2,1,9\n2024-01-11,2,3,1,3,1,9",
    ],
)
def test_a_fault_has_the_message_of_its_refusal(rows, tmp_path):
    (tmp_path / "A.csv").write_text(f"{SOUND}{rows}\n")
    with pytest.raises(InputError) as refusal:
        read_prices(tmp_path)
    bars, faults = screen_prices(tmp_path)
    assert faults.to_numpy().tolist() == [["A", pd.Timestamp("2024-01-11"), str(refusal.value)]]
    (tmp_path / "A.csv").write_text(SOUND)
    pd.testing.assert_frame_equal(bars, read_prices(tmp_path))


def test_an_adjusted_close_that_is_not_used_is_no_fault(tmp_path):
    (tmp_path / "A.csv").write_text(f"{SOUND}2024-01-11,2,3,1,2,-1,9\n2024-01-10,2,3,1,2,1.5,9\n")
    bars, faults = screen_prices(tmp_path, adjust=False)
    assert list(bars["close"]) == [2, 2]
    assert list(faults) == ["ticker", "date", "message"]
    assert faults.empty


def test_an_intraday_fault_bears_its_day_at_the_exchange(tmp_path):
    (tmp_path / "A.csv").write_text(
        "time,open,high,low,close\n2024-01-11T00:00Z,0,3,1,2\n2024-01-11T00:30Z,0,3,1,2\n"
    )
    bars, faults = screen_prices(tmp_path, tickers=["A"])
    assert bars.empty
    assert list(faults["date"]) == [pd.Timestamp("2024-01-10")] * 2
