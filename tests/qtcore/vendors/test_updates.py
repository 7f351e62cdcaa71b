from datetime import date

import pandas as pd

from qtcore import read_news, read_prices
from qtcore.vendors import fetch_news, fetch_prices
from qtcore.vendors.updates import update_downloads


def test_downloaded_prices_are_continued_and_other_files_left_alone(yahoo, tmp_path):
    fetch_prices(["CRM"], tmp_path, start="2024-01-02", end="2024-01-31")
    own = (tmp_path / "CRM.csv").read_text().replace("CRM", "MINE")
    (tmp_path / "MINE.csv").write_text(own)
    update_downloads(tmp_path, date(2024, 2, 9))
    spans = read_prices(tmp_path).groupby("ticker")["date"].agg(["min", "max"]).astype(str)
    assert spans.to_numpy().tolist() == [["2024-01-02", "2024-02-09"], ["2024-01-02", "2024-01-31"]]
    calls = len(yahoo.calls)
    update_downloads(tmp_path / "CRM.csv", date(2024, 1, 10))
    assert len(yahoo.calls) == calls


def test_downloaded_news_is_continued_from_its_vendor(vendor, tmp_path):
    def answer(request):
        if request["path"].endswith("profile2"):
            return {}
        days = pd.date_range(request["from"], request["to"], tz="UTC") + pd.Timedelta(hours=15)
        return [{"datetime": int(day.timestamp()), "headline": f"News of {day}"} for day in days]

    vendor.answer = answer
    fetch_news(["CRM"], tmp_path, start="2024-01-02", end="2024-01-05")
    update_downloads(tmp_path, date(2024, 1, 9))
    assert list(read_news(tmp_path)["published_at"].dt.day) == list(range(2, 10))
