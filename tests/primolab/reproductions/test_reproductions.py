"""The papers' rows that need no training, against the published figures."""

import pandas as pd
import pytest

from primolab import parse_study, reproduce, run_study
from primolab.reproductions.papers import open_as_close, stamped_too_early
from qtcore import InputError, read_prices, write_table

FOUR = ["cumulative_return", "sharpe", "volatility", "max_drawdown"]


def metrics_of(prices, folder, test, baselines, adjust=True, **market):
    write_table(prices, folder / "prices.parquet")
    study = {
        "data": {"prices": folder / "prices.parquet", "test": test, "adjust": adjust},
        "market": {"fill": "close", "cost_bps": 0, "per_ticker": True, **market},
        "compare": {"baselines": baselines},
    }
    metrics = run_study(parse_study(study), folder / "run").metrics
    return metrics.set_index(["account", "strategy"])[FOUR] * [100, 1, 100, 100]


def test_primos_buy_and_hold_runs_from_open_to_open(real_data, tmp_path):
    prices = open_as_close(read_prices(real_data / "prices", tickers=["NFLX", "AMZN", "DJI"]))
    test = ["2024-08-01", "2025-02-27"]
    ours = metrics_of(prices, tmp_path, test, ["buy-and-hold"], cash=1e10).droplevel("strategy")
    assert ours.loc[["NFLX", "AMZN", "DJI"], FOUR[0]].tolist() == pytest.approx(
        [58.12, 15.35, 6.35], abs=0.01
    )
    assert ours.loc["NFLX", "max_drawdown"] == pytest.approx(-10.90, abs=0.015)
    # Our first return, from the starting cash to the first fill, is one zero more than theirs.
    assert ours.loc["NFLX", ["sharpe", "volatility"]].tolist() == pytest.approx(
        [2.62, 32.82], rel=0.005
    )


# Published, and measured from the same prices with fractional shares. The paper's exact days are
# unknown, so ours may be as far from the first as the second is.
MOVING_AVERAGES = {
    2020: {
        "ma-10": ([8.38, 0.42, 45.75, -34.23], [7.78, 0.41, 45.95, -34.32]),
        "ma-20": ([11.88, 0.40, 40.46, -35.52], [10.25, 0.36, 40.81, -35.52]),
        "ma-30": ([8.54, 0.37, 39.01, -35.05], [6.17, 0.29, 39.48, -35.30]),
    },
    2021: {
        "ma-10": ([28.11, 1.15, 24.51, -16.58], [27.26, 1.12, 24.94, -16.63]),
        "ma-20": ([26.60, 1.08, 24.59, -16.67], [26.38, 1.06, 24.71, -16.81]),
        "ma-30": ([11.39, 0.52, 20.15, -16.00], [14.02, 0.70, 23.94, -19.23]),
    },
}


@pytest.mark.parametrize("year", MOVING_AVERAGES)
def test_qtmrls_moving_averages(real_data, tmp_path, year):
    prices, rows = read_prices(real_data / "prices-with-raw-close"), MOVING_AVERAGES[year]
    cold, test = prices[prices["date"].dt.year == year], [f"{year}-01-01", f"{year}-12-31"]
    ours = metrics_of(cold, tmp_path, test, list(rows), adjust=False, cash=1e10).loc["mean"]
    for name, (published, measured) in rows.items():
        allowed = (pd.Series(published) - measured).abs() + [0.1, 0.01, 0.1, 0.1]  # noqa: RUF005
        assert ((ours.loc[name] - published).abs() <= allowed.to_numpy()).all(), ours


def test_the_leaked_copy_is_known_before_its_own_days_open():
    evening = pd.DataFrame({"available_at": pd.to_datetime(["2024-07-06 04:00Z"])})
    assert stamped_too_early(evening)["available_at"][0] == pd.Timestamp("2024-07-05 13:25Z")


def test_an_unknown_paper_or_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="primo, qtmrl, rl4fin"):
        reproduce("finrl", tmp_path / "out")
    with pytest.raises(InputError, match="absent"):
        reproduce("qtmrl", tmp_path / "out", data=tmp_path / "absent")
