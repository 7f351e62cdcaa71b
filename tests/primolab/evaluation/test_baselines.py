import numpy as np
import pytest

from primolab import Extensions, parse_study, run_study
from qtcore import InputError, simulate_market, write_table
from support.studies import baseline_entries, inputs_of


@pytest.fixture(scope="module")
def market():
    return simulate_market(2, 120, start="2024-01-02")


def with_index(market, folder, days=slice(None), **compare):
    index = market.prices[market.prices["ticker"] == "SIM2"].assign(ticker="DOW")[days]
    index[["open", "high", "low", "close", "adj_close"]] *= 900
    write_table(market.prices, folder / "stocks.csv")
    write_table(index, folder / "index.csv")
    data = {"prices": folder, "tickers": ["SIM1"], "test": ["2024-03-01", "2024-05-31"]}
    study = {"data": data, "market": {"cost_bps": 0}, "compare": {"index": "dow", **compare}}
    return parse_study(study), index.set_index("date")


def test_an_index_of_any_level_is_held_in_full(market, tmp_path):
    study, index = with_index(market, tmp_path, baselines=["buy-and-hold"])
    row = run_study(study, tmp_path / "run").metrics.set_index("strategy").loc["DOW"]
    # An open below the last close leaves that gap in cash, as for any order.
    paid, last_close = index.loc["2024-03-01", "open"], index.loc["2024-02-29", "close"]
    gain = (index.loc["2024-05-31", "close"] - paid) / max(paid, last_close)
    assert row["cumulative_return"] == pytest.approx(gain, abs=1e-5)


def test_an_index_that_ends_early_is_refused(market, tmp_path):
    study, _ = with_index(market, tmp_path, slice(80))
    with pytest.raises(InputError, match=r"compare\.index: .*DOW.*2024-05-31"):
        run_study(study, tmp_path / "run")


@pytest.mark.parametrize("name", ["buy-and-hodl", "ma-0", "ma-1", "ma-", "ma-2.5", "finrl-dqn"])
def test_an_unknown_baseline_is_refused_with_the_choices(market, name):
    with pytest.raises(InputError, match=r"compare.baselines: Unknown baseline .* buy-and-hold"):
        inputs_of(market.prices, test=market.sessions[[60, -1]], compare={"baselines": [name]})


def test_each_account_gets_its_own_copy_of_a_strategy_and_its_own_random_trades(market):
    class FirstBarOnly:
        calls = 0

        def __call__(self, history):
            self.calls += 1
            return [1.0] if self.calls == 1 else None

    inputs = inputs_of(
        market.prices,
        test=market.sessions[[60, -1]],
        market={"per_ticker": True},
        compare={"baselines": ["random"]},
    )
    entries = baseline_entries(inputs, {"mine": FirstBarOnly()})
    days = [np.flatnonzero(entry.trade(inputs.study.market).traded) for entry in entries]
    assert [entry.seed for entry in entries] == [42, 43, 44, 45, 46] * 2 + [None] * 2
    assert len({tuple(traded) for traded in days[:10]}) == 10
    assert [traded.tolist() for traded in days[10:]] == [[0], [0]]


def test_a_scripts_strategy_cannot_take_a_baselines_name(market, tmp_path):
    study, _ = with_index(market, tmp_path)
    with pytest.raises(InputError, match="already has a strategy named 'macd'"):
        run_study(study, tmp_path / "run", extensions=Extensions(strategies={"macd": print}))
