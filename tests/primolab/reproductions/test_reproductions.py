"""The papers' rows that need no training, against the published figures."""

from functools import partial

import pandas as pd
import pytest

from primolab import parse_study, reproduce, run_locally, run_study
from primolab.reproductions.papers import open_as_close, stamped_too_early
from primolab.reproductions.reproduction import Reproduction
from qtcore import InputError, read_prices, simulate_market, write_table

FOUR = ["cumulative_return", "sharpe", "volatility", "max_drawdown"]


def metrics_of(prices, folder, test, baselines, adjust=True, **market):
    write_table(prices, folder / "prices.parquet")
    study = {
        "data": {"prices": folder / "prices.parquet", "test": test, "adjust": adjust},
        "market": {"preset": "paper", "per_ticker": True, **market},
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


@pytest.mark.parametrize("year", [2020, 2021])
def test_qtmrls_baselines_agree_with_pandas(real_data, tmp_path, year):
    prices = read_prices(real_data / "prices-with-raw-close")
    cold, test = prices[prices["date"].dt.year == year], [f"{year}-01-01", f"{year}-12-31"]
    ours = metrics_of(cold, tmp_path, test, ["buy-and-hold", "ma-20"], adjust=False, lot=0)
    close = cold.pivot(index="date", columns="ticker", values="close")
    for name, held in {
        "buy-and-hold": close > 0,
        "ma-20": close > close.rolling(20).mean(),
    }.items():
        returns = (close.pct_change() * held.shift(fill_value=False)).fillna(0)
        growth = (1 + returns).cumprod()
        direct = [
            100 * (growth.iloc[-1] - 1),
            returns.mean() / returns.std() * 252**0.5,
            100 * returns.std() * 252**0.5,
            100 * (growth / growth.cummax() - 1).min(),
        ]
        assert ours.loc["mean", name].tolist() == pytest.approx([one.mean() for one in direct])


def test_reproduce_sets_its_figures_beside_the_published_ones(tmp_path, monkeypatch):
    tickers = Reproduction(*[tmp_path] * 2, *[None] * 5).study("qtmrl/stocks").data.tickers
    prices = simulate_market(len(tickers), 3_100, start="2009-10-01").prices
    prices["ticker"] = prices["ticker"].map(dict(zip(prices["ticker"], tickers, strict=False)))
    write_table(prices, tmp_path / "data/prices-with-raw-close/all.parquet")
    shipped = Reproduction.study

    def quick(self, name):
        agent, compare = {"steps": 64}, {"baselines": ["buy-and-hold"], "ablations": []}
        return shipped(self, name).changed(
            data={"tickers": tickers[:2]}, agent=agent, compare=compare
        )

    monkeypatch.setattr(Reproduction, "study", quick)
    here = partial(run_locally, workers=1)
    tables = reproduce("qtmrl", tmp_path / "out", data=tmp_path / "data", seeds=2, runner=here)
    figures = tables["figures"]
    assert figures.query("strategy == 'a2c'")["seeds"].tolist() == [2, 2]
    holding = figures.set_index(["run", "strategy"]).loc["2020", "buy-and-hold"]
    close = prices.pivot(index="date", columns="ticker", values="close").loc["2020", tickers[:2]]
    assert holding["return"] == pytest.approx(
        100 * (close.iloc[-1] / close.iloc[0] - 1).mean(), abs=0.5
    )
    assert holding["published_return"] == -2.55
    assert set(figures["run"]) == {"2020", "2020-cold", "2021", "2021-cold"}
    assert "buy-and-hold" in (tmp_path / "out/summary.txt").read_text()


def test_the_leaked_copy_is_known_before_its_own_days_open():
    evening = pd.DataFrame({"available_at": pd.to_datetime(["2024-07-06 04:00Z"])})
    assert stamped_too_early(evening)["available_at"][0] == pd.Timestamp("2024-07-05 13:25Z")


def test_an_unknown_paper_or_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="primo, qtmrl, rl4fin"):
        reproduce("finrl", tmp_path / "out")
    with pytest.raises(InputError, match="absent"):
        reproduce("qtmrl", tmp_path / "out", data=tmp_path / "absent")
