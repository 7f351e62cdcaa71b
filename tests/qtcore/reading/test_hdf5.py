import h5py
import numpy as np
import pandas as pd
import pytest

from qtcore import InputError, read_news, read_prices

# PyTables warns about the pickles that it writes.
pytestmark = pytest.mark.filterwarnings("ignore")


def bars(zone=None):
    times = pd.date_range("2024-01-15", periods=3, freq="h" if zone else "D", tz=zone, name="date")
    return pd.DataFrame(
        {"close": [2.0, 2.5, 2.25], "volume": [7, 8, 9], "open": 2.1, "high": 3.0, "low": 1.0},
        times,
    )


@pytest.mark.parametrize("layout", ["fixed", "table"])
@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Tokyo"])
def test_stores_that_pandas_wrote(tmp_path, layout, zone):
    path = tmp_path / "store.h5"
    bars(zone).to_hdf(path, key="ACME", format=layout)
    bars(zone).to_hdf(path, key="ZEN/prices", format=layout, complevel=5)
    long = bars(zone).reset_index().assign(ticker="NA", note=["a", "b", "a"])
    long.astype({"ticker": object, "note": object}).to_hdf(path, key="all", format=layout)
    long.assign(ticker="B").to_hdf(path, key="more", format=layout)
    parts = [bars(zone).assign(ticker=ticker) for ticker in ("ACME", "ZEN", "NA", "B")]
    assert read_prices(path).equals(read_prices(pd.concat(parts)))


@pytest.mark.parametrize("layout", ["fixed", "table"])
def test_a_ticker_in_the_index(tmp_path, layout):
    frame = (
        bars().assign(ticker=pd.Series("A", bars().index, object)).set_index("ticker", append=True)
    )
    frame.to_hdf(tmp_path / "store.h5", key="df", format=layout)
    assert read_prices(tmp_path / "store.h5").equals(read_prices(frame))


@pytest.mark.parametrize("layout", ["fixed", "table"])
def test_text_with_gaps(tmp_path, layout):
    news = pd.DataFrame({"date": "2024-01-15", "title": ["Café", "b"], "summary": [None, "c"]})
    news.to_hdf(tmp_path / "A.h5", key="news", format=layout)
    assert read_news(tmp_path / "A.h5").equals(read_news(news, ticker="A"))


def test_stores_that_h5py_wrote(tmp_path):
    frame = (
        bars().reset_index().assign(date=np.array([b"2024-01-15", b"2024-01-16", b"2024-01-17"]))
    )
    with h5py.File(tmp_path / "store.h5", "w") as store:
        store["ACME"] = frame.to_records(index=False, column_dtypes={"date": "S10"})
        for name in frame:
            store[f"ZEN/{name}"] = store["ACME"][name]
    expected = pd.concat([bars().assign(ticker="ACME"), bars().assign(ticker="ZEN")])
    assert read_prices(tmp_path / "store.h5").equals(read_prices(expected))


def test_a_pickle_is_never_run(tmp_path):
    marker = tmp_path / "ran"

    class Trap:
        def __reduce__(self):
            return open, (str(marker), "w")

    bars().assign(note=Trap()).to_hdf(tmp_path / "A.h5", key="bars")
    with pytest.raises(InputError, match="pickled objects"):
        read_prices(tmp_path / "A.h5")
    assert not marker.exists()
