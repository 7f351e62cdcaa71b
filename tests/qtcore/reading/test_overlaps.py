"""Where downloads overlap, the newer one wins if the user asks, and no seam is left."""

import numpy as np
import pandas as pd
import pytest

from qtcore import InputError, read_features, read_prices

PRICES = ["open", "high", "low", "close", "adj_close"]
LEVEL = np.arange(100.0, 110)
TODAY = pd.DataFrame(
    {"date": pd.bdate_range("2024-02-05", periods=10), "ticker": "A", "volume": 800}
    | dict(zip(PRICES, [LEVEL, LEVEL + 2, LEVEL - 1, LEVEL + 1, LEVEL - 5], strict=True))
)


def joined(folder, older, newer, read=read_prices, **options):
    newer.to_csv(folder / "first by name.csv")
    older.to_csv(folder / "second.csv")
    return read(folder, **options)


@pytest.mark.parametrize("common", [1, 3])
@pytest.mark.parametrize(("split", "dividends"), [(1, 1), (4, 1), (0.1, 1.02), (1, 1.02)])
def test_older_rows_take_on_the_newer_adjustment(common, split, dividends, tmp_path):
    older = TODAY[: 4 + common].astype({"volume": float})
    older[PRICES] *= split
    older["adj_close"] *= dividends
    older["volume"] /= split
    older.loc[3 + common, ["close", "adj_close", "volume"]] *= 0.995  # It was still under way.
    with pytest.raises(InputError, match="--overlap newer"):
        joined(tmp_path, older, TODAY[4:])
    bars = joined(tmp_path, older, TODAY[4:], overlap="newer")
    pd.testing.assert_frame_equal(bars, read_prices(TODAY), check_dtype=False)


def test_a_correction_changes_no_other_row(tmp_path):
    older = TODAY[:7].copy()
    older.loc[4, "open"] = 99
    assert joined(tmp_path, older, TODAY[4:], overlap="newer").equals(read_prices(TODAY))


def test_a_file_that_contradicts_itself_is_still_refused(tmp_path):
    newer = pd.concat([TODAY[4:], TODAY[9:].assign(volume=1)])
    with pytest.raises(InputError, match="conflicting duplicate"):
        joined(tmp_path, TODAY[:7], newer, overlap="newer")


def test_newer_scores_win(tmp_path):
    days = TODAY[["date", "ticker"]]
    older, newer = days[:2].assign(own=1), days[1:3].assign(own=2)
    assert list(joined(tmp_path, older, newer, read_features, overlap="newer")["own"]) == [1, 2, 2]


def test_the_command_takes_the_option(primo, tmp_path):
    joined(tmp_path, TODAY[:7].assign(volume=1), TODAY[4:], overlap="newer")
    primo("convert", "prices", tmp_path, "--overlap", "newer", "--out", tmp_path / "all.parquet")
    assert list(read_prices(tmp_path / "all.parquet")["volume"]) == [1] * 4 + [800] * 6
