import pandas as pd

from qtcore import read_prices
from qtcore.vendors.registry import VENDORS

CLIENT = """
import pandas as pd
from qtcore.vendors.interface import PriceVendor

class Flat(PriceVendor):
    name = "Flat"

    def bars(self, ticker, start, end):
        days = pd.bdate_range(start, end, tz="America/New_York")
        bars = pd.DataFrame(10.0, days, ["open", "high", "low", "close", "volume"])
        yield self.bar_page(ticker, bars, (start, end))
"""


def test_a_new_vendor_is_one_module_and_one_line(primo, monkeypatch, tmp_path):
    (tmp_path / "flat_vendor.py").write_text(CLIENT)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(VENDORS, "flat", "flat_vendor:Flat")
    command = ["fetch", "prices", "--vendor", "flat", "--tickers", "A", "--out", tmp_path / "out"]
    for end in ("2024-01-15", "2024-01-31"):
        assert primo(*command, "--start", "2024-01-02", "--end", end).status == 0
    dates = read_prices(tmp_path / "out")["date"]
    assert dates.tolist() == pd.bdate_range("2024-01-02", "2024-01-31").tolist()
