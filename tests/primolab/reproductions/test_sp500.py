"""The study of news on the S&P 500, cut down and on a simulated market."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from primolab import reproduce, run_locally
from primolab.reproductions import sp500
from qtcore import InputError, simulate_market, write_table
from qtcore.storage.provenance import read_provenance
from support.runs import simulated_news
from support.tiny_bert import build_tiny_bert


@pytest.mark.slow
def test_the_study_goes_from_headlines_to_its_tables(tmp_path, monkeypatch):
    market = simulate_market(12, 2_020, kind="none", start="2006-01-03")
    tickers = market.prices["ticker"].unique()
    news = simulated_news(tickers, "2007-01-01", "2013-12-31", every=3)
    news["source"] = np.resize(["Reuters", "press release"], len(news))
    write_table(news, tmp_path / "news.parquet")
    write_table(market.prices, tmp_path / "prices.parquet")
    members = pd.DataFrame({"ticker": tickers, "start_date": "2006-01-03", "end_date": ""})
    write_table(members, tmp_path / "members.csv")
    smaller = {
        "READER": build_tiny_bert(tmp_path / "tiny-bert"),
        "LEARNERS": ("forecast",),
        "VARIANTS": [sp500.Variant("press-releases", "long-only", 5, restraint=False)],
        "PLANTED": [(0.3, 0)],
        "DRAWS": 1,
    }
    for name, value in smaller.items():
        monkeypatch.setattr(sp500, name, value)

    out = tmp_path / "out"
    tables = reproduce("sp500", out, data=tmp_path, runner=partial(run_locally, workers=1))

    [record] = read_provenance(out / "press-releases.parquet")
    assert {year: day.year for year, day in record.yearly_readers.items()} == {
        year: year - 1 for year in range(2008, 2014)
    }
    run = out / "press-releases-long-only-5bp-forecast-unrestrained"
    results = tables["results"].set_index(["period", "against"])
    own = pd.read_csv(run / "comparisons.csv").set_index("against")
    for column in ("sharpe_difference", "low", "high"):
        assert results.at[("2010-2013", "benchmark"), column] == pytest.approx(
            own.at["equal-weight", column]
        )
    years = pd.read_csv(run / "years.csv").query("strategy == 'forecast' and year >= 2012")
    growth = (1 + years["cumulative_return"]).prod() ** (252 / years["bars"].sum())
    assert results.at[("2012-2013", "benchmark"), "annual_return"] == pytest.approx(growth - 1)
    counts = tables["signal"].groupby("news")["observations"].max()
    assert counts["press-releases"] < counts["all-news"]
    [planted] = tables["planted"].itertuples()
    assert planted.measured_ic > 0.2
    assert planted.low > 0


def test_the_study_needs_its_data_and_takes_no_other_features(tmp_path):
    changes = ({"features": tmp_path}, {"full": True}, {"seeds": 3})
    for options in ({}, *({"data": tmp_path} | change for change in changes)):
        with pytest.raises(InputError, match=r"a folder with news\.parquet"):
            reproduce("sp500", tmp_path / "out", force=True, **options)
