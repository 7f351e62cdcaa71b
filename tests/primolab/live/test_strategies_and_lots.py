"""Decisions for any strategy, in lots, and only on sound prices."""

import json

import pandas as pd
import pytest

from primolab import Desk, Extensions, decide, load_study, run_study
from qtcore import InputError, read_prices, write_table
from support.markets import write_study

DAY = "2024-02-01"
BAR = ["open", "high", "low", "close", "adj_close"]
RULES = ["buy-and-hold", "equal-weight", "macd", "mean-variance", "random"]


def every_third_bar():
    calls = []

    def strategy(history):
        calls.append(1)
        return [len(calls) % 3 == 0, 0]

    return strategy


OWN = Extensions(strategies={"thirds": every_third_bar()})


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    tables = f"[market]\nfill = 'close'\nlot = 1\n[compare]\nbaselines = {RULES}\nindex = 'SIM3'"
    run_study(write_study(folder, tables, tickers=3), folder / "run", extensions=OWN)
    return folder / "run"


@pytest.fixture
def prices(run):
    return read_prices(run.parent / "prices.csv")


@pytest.mark.parametrize("strategy", [*RULES, "thirds"])
def test_any_strategy_decides_as_it_traded_even_if_it_keeps_state(run, strategy):
    seed = 43 if strategy == "random" else None
    trades = pd.read_csv(run / "trades.csv").fillna({"seed": 43})
    trades = trades[(trades["strategy"] == strategy) & (trades["seed"] == 43)]
    desk = Desk(run, extensions=OWN)
    for day in trades["date"].unique()[[0, -1]]:
        earlier, fills = trades[trades["date"] < day], trades[trades["date"] == day]
        cash = 100_000 - (earlier["shares"] * earlier["price"] + earlier["cost"]).sum()
        held = earlier.groupby("ticker")["shares"].sum().to_dict()
        decision = desk.decide(cash, held, session=day, strategy=strategy, seed=seed)
        assert decision.shares == dict(zip(fills["ticker"], fills["shares"], strict=True))


def test_the_command_takes_a_strategy_and_a_lot_and_a_rule_needs_no_features(primo, run):
    options = ["--prices", run.parent / "prices.csv", "--cash", 100_000, "--session", DAY, "--json"]
    printed = json.loads(primo("decide", run, *options, "--strategy", "SIM3", "--lot", 100).out)
    [order] = printed["orders"]
    assert order == {
        "ticker": "SIM3",
        "shares": 99_950 // (100 * printed["features"]["SIM3"]["last_price"]) * 100,
    }
    assert printed["trained_through"] is None


def test_rounding_is_noted_when_it_moves_a_position_by_over_a_hundredth(run, prices):
    price = prices.loc[prices["date"] == DAY, "close"].iloc[0]
    small, large = (
        decide(run, cash=cash, session=DAY, strategy="equal-weight") for cash in (3 * price, 1e5)
    )
    assert (small.shares["SIM1"], large.notes) == (1, [])
    assert "Rounding to whole shares moves SIM1 by 16." in small.notes[0]


def test_a_market_that_never_closes_gets_fractions(tmp_path):
    study = load_study(write_study(tmp_path, tickers=1, features=False))
    coin = read_prices(tmp_path / "prices.csv").assign(
        date=pd.date_range("2023-06-01", periods=300)
    )
    coin[BAR] *= 1_000
    write_table(coin, tmp_path / "prices.csv")
    study = study.changed(market={"exchange": "24/7"}, compare={"baselines": ["buy-and-hold"]})
    run_study(study, tmp_path / "run")
    decision = decide(tmp_path / "run", cash=1_000, session=DAY)
    assert decision.shares["SIM1"] * decision.seen["SIM1"]["last_price"] == pytest.approx(
        999.5, abs=0.1
    )


@pytest.mark.parametrize(
    ("rows", "factor", "complaint"),
    [
        (f"'2024-01-31' < date <= '{DAY}'", 0.01, "SIM1"),
        ("date < '2024-01-10'", 4, "(?i)split"),
        ("'2023-02-01' < date < '2024-01-10'", None, "SIM1"),
        ("'2024-01-09' < date <= '2024-01-10'", -1, "(?i)positive price|below the low"),
        (f"'2024-01-31' < date <= '{DAY}'", -1, "(?i)positive price|below the low"),
    ],
)
def test_bad_prices_before_the_session_are_refused_unless_skipped(
    run, prices, rows, factor, complaint
):
    wrong = prices.eval(f"ticker == 'SIM1' and {rows}")
    if factor:
        prices.loc[wrong, BAR] *= factor
    desk = Desk(run, prices if factor else prices[~wrong])
    with pytest.raises(InputError, match=complaint):
        desk.decide(25_000, session=DAY, strategy="equal-weight")
    assert list(
        desk.decide(25_000, session=DAY, strategy="equal-weight", skip=["SIM1"]).shares
    ) == ["SIM2"]


def test_a_finding_can_be_accepted_in_the_words_of_its_refusal(run, prices):
    prices.loc[prices.eval("ticker == 'SIM1' and date < '2024-01-10'"), BAR] *= 4
    account = {"cash": 25_000, "session": DAY, "strategy": "equal-weight"}
    with pytest.raises(InputError) as refusal:
        decide(run, prices, **account)
    entry = str(refusal.value).split('--accept "')[1].split('"')[0]
    assert len(decide(run, prices, accept=[entry], **account).shares) == 2
