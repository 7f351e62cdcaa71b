import json
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from primolab import Desk, backtest_run, decide, load_study
from primolab.evaluation.backtests import make_entries
from primolab.live import session as latest
from primolab.live.holdings import share_cash
from primolab.store.manifest import Manifest
from primolab.store.saved import SavedRun
from primolab.study.folds import refit_fold
from primolab.study.inputs import read_inputs
from qtcore import (
    Clock,
    InputError,
    Rules,
    backtest,
    read_features,
    read_prices,
    simulate_market,
    write_table,
)
from qtcore.execution.ledger import Ledger
from qtcore.storage.provenance import Provenance, provenance_path
from support.markets import prices_of, write_study
from support.runs import ALONE, QUICK, UNRESTRAINED, quick_run, run_here

DAY = "2024-02-01"
OHLC = ["open", "high", "low", "close"]
# Hardly trained, these agents change their minds often, which is what a comparison needs.
RESTLESS = "[agent]\nsteps = 1_024\nseeds = 3\ncopies = 16\nweight_decay = 0\n" + UNRESTRAINED
AGENTS = {
    "primorl": RESTLESS + "learning_rate = 0.05\nbatch_size = 256\n",
    "qtmrl": RESTLESS,
    "rl4fin": RESTLESS + "learning_starts = 512\n",
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return quick_run(tmp_path_factory.mktemp("study"), AGENTS["primorl"], refit=True)


@pytest.fixture
def prices(run):
    return read_prices(run.parent / "prices.csv")


@pytest.fixture
def features(run):
    return read_features(run.parent / "features.parquet")


def ordered_in_the_backtest(run, seed):
    """The orders of each day, before the open had its say."""
    manifest = Manifest.read(run)
    inputs = read_inputs(manifest.study)
    orders = {day: {} for day in inputs.test.dates}
    for entry in make_entries(SavedRun(run), inputs):

        def recorded(ledger, entry=entry, trader=entry.make_trader()):  # noqa: B008
            sizes = trader(ledger)
            named = zip(entry.panel.tickers, sizes[0], strict=True)
            orders[entry.panel.dates[ledger.accounts.row[0]]] |= {t: n for t, n in named if n}
            return sizes

        if entry.seed == seed:
            backtest(entry.panel, inputs.study.market, recorded)
    return orders


@pytest.mark.parametrize(
    ("env", "market", "seed"),
    [
        ("primorl", "", None),
        ("primorl", "fill = 'close'\naction = 'shares'\nshorts = true\nwindow = 3", 1),
        ("primorl", "[walk_forward]\nevery = 25", None),
        ("qtmrl", "", None),
        ("qtmrl", "preset = 'paper'", 2),
        ("rl4fin", "per_ticker = true", None),
        ("rl4fin", "per_ticker = true\nfill = 'close'", 0),
    ],
)
def test_day_by_day_with_what_was_known_gives_the_backtests_orders(tmp_path, env, market, seed):
    run = SavedRun(quick_run(tmp_path, f"{AGENTS[env]}[market]\nenv = '{env}'\n{market}"))
    rules, clock = run.rules, run.rules.clock
    prices = read_prices(tmp_path / "prices.csv")
    features = read_features(tmp_path / "features.parquet")
    trades = pd.read_csv(run.folder / "trades.csv", parse_dates=["date"])
    trades = trades[trades["seed"].fillna(-1) == (-1 if seed is None else seed)]
    expected = ordered_in_the_backtest(run.folder, seed)
    assert sum(map(bool, expected.values())) >= 8

    cash, held = dict.fromkeys(run.accounts, rules.cash), dict.fromkeys(run.tickers, 0)
    for day, orders in expected.items():
        balances = {account: max(amount, 0) for account, amount in cash.items()}
        decision = decide(
            run,
            prices[prices["date"] <= clock.shift(day, -clock.bar_lag)],
            features[features["available_at"] <= clock.decision_times([day])[0]],
            cash=balances if rules.per_ticker else balances["portfolio"],
            holdings=held,
            session=day,
            seed=seed,
            lot=rules.lot,
        )
        fills = trades[trades["date"] == day]
        if rules.fill == "close":  # the price is known, so the orders are the very fills
            orders = {fill.ticker: fill.shares for fill in fills.itertuples() if fill.shares}
        assert decision.shares == pytest.approx(orders)
        for fill in fills.sort_values("shares").itertuples():
            assert abs(fill.shares) <= abs(orders.get(fill.ticker, 0)) + 1e-6
            cash[fill.account] -= fill.shares * fill.price + fill.cost
            held[fill.ticker] += fill.shares


@pytest.mark.parametrize(("fill", "day"), [("next-open", "2024-01-16"), ("close", "2024-01-19")])
def test_a_weekly_run_decides_once_a_week(tmp_path, fill, day):
    market = simulate_market(2, 800, start="2021-01-04")
    weekly = f"[market]\ninterval = '1w'\nfill = '{fill}'\nshorts = true"
    study = write_study(tmp_path, AGENTS["primorl"] + ALONE + weekly)
    write_table(market.prices, tmp_path / "prices.csv")
    write_table(market.features, tmp_path / "features.parquet")
    study = load_study(study).changed(data={"test": ["2024-01-16", "2024-02-29"]})
    run_here(study, tmp_path / "run")
    desk = Desk(tmp_path / "run")
    weeks = ordered_in_the_backtest(tmp_path / "run", None)
    friday, orders = next(week for week in weeks.items() if week[1])
    if fill == "close":
        fills = pd.read_csv(tmp_path / "run/trades.csv", parse_dates=["date"])
        fills = fills[fills["seed"].isna() & (fills["date"] == friday)]
        orders = dict(zip(fills["ticker"], fills["shares"], strict=True))
    session = friday if fill == "close" else Clock().shift(friday - pd.Timedelta(days=5), 1)
    decision = desk.decide(100_000, session=session, lot=0)
    assert (decision.shares, str(decision.trained_through)) == (
        pytest.approx(orders),
        "2023-10-27",
    )  # a Friday
    with pytest.raises(InputError, match=f"weekly bars, and decides that week on {day}"):
        desk.decide(100_000, session="2024-01-17")


def test_a_backtest_keeps_the_handovers_of_a_walk_forward_with_a_gap(tmp_path):
    run = quick_run(tmp_path, AGENTS["primorl"] + "[walk_forward]\nevery = 25")
    backtest_run(run, tmp_path / "again")
    assert (tmp_path / "again/trades.csv").read_bytes() == (run / "trades.csv").read_bytes()


def test_later_data_changes_nothing(run, prices, features):
    honest = decide(run, prices, features, cash=50_000, session=DAY)
    prices.loc[prices["date"] >= DAY, OHLC] *= 3  # and adj_close with another factor, as at a split
    prices.loc[prices["date"] >= DAY, "adj_close"] *= 2
    features.loc[features["available_at"] > f"{DAY} 14:25Z", "sentiment"] *= -1
    assert honest.shares
    assert decide(run, prices, features, cash=50_000, session=DAY) == honest


def test_orders_are_real_shares_at_the_last_real_price(run, prices, features):
    plain = decide(run, prices, features, cash=50_000, holdings={"sim1": 40}, session=DAY)
    prices["adj_close"] /= 4  # a split that is yet to come
    prices.loc[prices["date"] < "2024-01-22", OHLC] *= 2  # and one that is past
    split = decide(run, prices, features, cash=50_000, holdings={"SIM1": 40}, session=DAY)
    assert split.shares == plain.shares
    closes = prices.loc[prices["date"] == "2024-01-31", "close"].tolist()
    assert split.features["last_price"].tolist() == pytest.approx(closes)


def test_orders_are_cut_to_the_holding_and_the_cash():
    rules = Rules(cash=1_000, cost_bps=100, lot=1)
    panel = rules.build_panel(prices_of(A=[10, (99, 99)], B=[20, (1, 1)])).period(range(1, 2))
    ledger = Ledger(panel, rules)
    ledger.accounts.shares[0] = [50, 0]
    # Selling 50 at 10 brings 495, and 1,495 buys 74 at 20.20.
    assert ledger.placeable(np.array([[-80.0, 500.0]])).tolist() == [[-50, 74]]
    assert (ledger.accounts.cash[0], ledger.accounts.row[0]) == (1_000, 0)


@pytest.fixture(scope="module")
def desk(run):
    return Desk(run)


@given(
    st.floats(0, 1e13), st.dictionaries(st.sampled_from(["SIM1", "SIM2"]), st.integers(0, 10**12))
)
def test_any_account_gets_orders_that_it_can_place(desk, cash, holdings):
    assume(cash >= 1e-9 or any(holdings.values()))
    decision = desk.decide(cash, holdings, session=DAY)
    values = [size * decision.seen[name]["last_price"] for name, size in decision.shares.items()]
    assert sum(values) <= cash
    assert all(size >= -holdings.get(name, 0) for name, size in decision.shares.items())


def test_one_sum_levels_the_accounts():
    assert share_cash(900, {"A": 0, "B": 300, "C": 5_000}) == {"A": 600, "B": 300, "C": 0}
    assert share_cash(300, {"A": -100, "B": 0}) == {"A": 200, "B": 100}
    with pytest.raises(InputError, match="cash of B is missing"):
        share_cash({"a": 5}, {"A": 0, "B": 0})


@given(st.floats(0, 1e9), st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=6))
def test_sharing_cash_makes_none_and_loses_none(cash, worths):
    shares = share_cash(cash, dict(enumerate(worths))).values()
    assert min(shares) >= 0
    assert sum(shares) == pytest.approx(cash, abs=1e-4)


@pytest.mark.parametrize(
    ("now", "outcome"),
    [
        ("2024-02-02 22:00", "2024-02-05"),
        ("2024-02-05 14:29", "2024-02-05"),
        ("2024-02-05 15:00", "Ask again after 2024-02-05 16:00 EST"),
        ("2024-02-05 22:00", "SIM1, SIM2 are stale: they end on 2024-02-02"),
        ("2026-02-05 15:00", "SIM1, SIM2 are stale: they end on 2024-02-02"),
    ],
)
def test_the_default_session_is_the_next_to_open(run, prices, features, monkeypatch, now, outcome):
    monkeypatch.setattr(latest, "now", lambda: pd.Timestamp("2024-01-10", tz="UTC"))
    desk = Desk(run, prices[prices["date"] <= "2024-02-02"], features)
    monkeypatch.setattr(latest, "now", lambda: pd.Timestamp(now, tz="UTC"))
    try:
        said = str(desk.decide(1_000).session)
    except InputError as error:
        said = str(error)
    assert outcome in said


def test_stale_prices_name_a_session_only_if_it_can_be_decided(run, prices, features):
    desk = Desk(run, prices[prices["date"] <= "2023-09-29"], features)
    with pytest.raises(InputError, match=r"end on 2023-09-29.* Update them\.$"):
        desk.decide(1_000, session=DAY)
    desk = Desk(run, prices[prices["date"] <= "2024-01-19"], features)
    with pytest.raises(InputError, match="Update them, or name the session 2024-01-22"):
        desk.decide(1_000, session=DAY)
    assert str(desk.decide(1_000, session="2024-01-22").session) == "2024-01-22"
    with pytest.raises(InputError, match="features"):  # so that session is not advised below
        Desk(run).decide(1_000, session="2024-03-14")


def test_one_stale_ticker_is_refused_by_name_or_left_alone(run, prices, features):
    desk = Desk(
        run, prices[(prices["ticker"] == "SIM1") | (prices["date"] < "2024-01-20")], features
    )
    with pytest.raises(InputError, match="prices of SIM2 are stale: they end on 2024-01-19"):
        desk.decide(0, {"SIM2": 900}, session=DAY)
    with pytest.raises(InputError, match=r"end by 2024-03-13.* Update them\.$"):
        desk.decide(0, {"SIM2": 900}, session="2024-04-01")
    assert "SIM2" in Desk(run).decide(0, {"SIM2": 900}, session=DAY).shares
    for either in (desk, Desk(run)):
        assert "SIM2" not in either.decide(0, {"SIM2": 900}, session=DAY, skip=["sim2"]).shares


def test_a_history_shorter_than_the_warm_up_is_refused_by_name(run, prices, features):
    def with_bars(count):
        start = Clock().shift(DAY, -count)
        kept = prices[(prices["ticker"] == "SIM1") | (prices["date"] >= start)]
        return decide(run, kept, features, cash=1_000, session=DAY)

    assert with_bars(60).features.notna().all(axis=None)
    with pytest.raises(InputError, match="history of SIM2 is shorter than the warm-up: 59 bar"):
        with_bars(59)


def test_features_that_stop_short_are_stale_unless_they_have_gaps(run, prices, features):
    earlier = features[features["available_at"] < DAY]
    with pytest.raises(InputError, match=r"features of SIM1, SIM2 are stale.* 2024-01-31"):
        decide(run, prices, earlier, cash=1_000, session=DAY)
    gappy = earlier.iloc[np.arange(len(earlier)) % 7 > 1]
    decision = decide(run, prices, gappy, cash=1_000, session=DAY)
    assert "counts as no news" in decision.notes[0]
    assert not decision.features["news_relevance"].any()
    with pytest.raises(InputError, match="more than 9 sessions beyond"):
        decide(run, prices, gappy, cash=1_000, session="2024-02-20")


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"model": "moved", "fingerprint": "other hardware"}, None),
        ({"model": "other", "weights": "2"}, "the model is other, not ours"),
        ({"weights": "2"}, "not the weights that it had then"),
        ({"prompt_version": "2"}, "prompt version is 2, not 1"),
        ({"soft": True}, "soft is True, not False"),
        ({"selection": {"hours": "all"}}, "hours is all, not outside"),
    ],
)
def test_features_from_another_model_or_prompt_are_refused(run, tmp_path, change, complaint):
    record = Provenance(
        model="ours", weights="1", prompt_version="1", selection={"hours": "outside"}
    )
    saved = SavedRun(run)
    saved.manifest.features_from = [record]
    path = tmp_path / "features.parquet"
    shutil.copy(run.parent / path.name, path)
    assert "no record" in decide(saved, features=path, cash=90_000, session=DAY).notes[0]
    provenance_path(path).write_text(record.model_copy(update=change).model_dump_json())
    if complaint:
        with pytest.raises(InputError, match=complaint):
            Desk(saved, features=path)
    else:
        assert decide(saved, features=path, cash=90_000, session=DAY).notes == []


def test_a_refit_serves_the_sessions_after_its_last_bar_and_no_earlier_one(run, features, tmp_path):
    last_day = features[features["available_at"] == features["available_at"].max()]
    next_day = last_day.assign(available_at=Clock().decision_times(["2024-03-14"])[0])
    desk = Desk(run, features=pd.concat([features, next_day]))
    assert str(desk.decide(1_000, session="2024-03-13").trained_through) == "2023-10-31"
    assert str(desk.decide(1_000, session="2024-03-14").trained_through) == "2024-03-13"
    assert len({path.read_bytes() for path in run.glob("agents/*/weights.*")}) == 6

    plain = quick_run(tmp_path, AGENTS["primorl"])
    backtest_run(run, tmp_path / "again")
    for other in (plain, tmp_path / "again"):
        assert (other / "trades.csv").read_bytes() == (run / "trades.csv").read_bytes()
    assert Manifest.read(tmp_path / "again").refit == Manifest.read(run).refit


def test_after_its_last_bar_the_refit_trades_in_a_backtest_as_in_a_decision(run, tmp_path):
    longer = simulate_market(2, 330, seed=5, start="2023-01-03")
    files = {"prices": tmp_path / "prices.csv", "features": tmp_path / "features.csv"}
    write_table(longer.prices, files["prices"])
    write_table(longer.features, files["features"])
    later = tmp_path / "later"
    results = backtest_run(run, later, start="2024-03-14", end="2024-04-24", data=files)
    day, orders = next(one for one in ordered_in_the_backtest(later, None).items() if one[1])
    decision = decide(run, **files, cash=100_000, session=day, lot=0)
    assert (decision.shares, str(decision.trained_through)) == (pytest.approx(orders), "2024-03-13")
    for notes in (results.notes, decision.notes):
        assert "After 2024-03-13 the agent is the refit" in " ".join(notes)


def test_a_refit_keeps_a_rolling_window_and_needs_features_to_the_end(tmp_path, features):
    study = load_study(
        write_study(tmp_path, f"{QUICK}[walk_forward]\nevery = 9\nwindow = 'rolling'")
    )
    assert refit_fold(read_inputs(study)).train == range(300 - 209, 300)
    write_table(features[features["available_at"] < "2024-03-01"], tmp_path / "features.parquet")
    with pytest.raises(
        InputError, match=r"A refit trains up to the last bar\. The features of SIM1"
    ):
        run_here(study, tmp_path / "run", refit=True)


def test_runs_that_cannot_decide_are_refused_by_name(run, tmp_path):
    manifest = Manifest.read(run)
    manifest.model_copy(update={"intraday": True}).write(tmp_path)
    with pytest.raises(InputError, match="trained on intraday bars"):
        Desk(tmp_path)
    run_here(write_study(tmp_path), tmp_path / "baselines")
    with pytest.raises(InputError, match=r"baselines alone\. Name one with --strategy: buy-and"):
        Desk(tmp_path / "baselines").decide(1_000, session=DAY)


def test_the_command_prints_a_table_or_json(primo, run):
    files = ["--prices", run.parent / "prices.csv", "--features", run.parent / "features.parquet"]
    command = ["decide", run, *files, "--cash", 9_000, "--holdings", "SIM1=10, sim2 = 5"]
    expected = decide(run, cash=9_000, holdings={"SIM1": 10, "SIM2": 5}, session=DAY, seed=1)
    printed = json.loads(primo(*command, "--session", DAY, "--seed", 1, "--json").out)
    assert printed["session"] == DAY
    assert printed["orders"] == expected.orders.to_dict("records") != []
    after = {name: n + expected.shares.get(name, 0) for name, n in [("SIM1", 10), ("SIM2", 5)]}
    assert printed["positions"] == {name: shares for name, shares in after.items() if shares}
    price = expected.features["last_price"]
    value = 9_000 + 10 * price["SIM1"] + 5 * price["SIM2"]
    weights = {name: shares * price[name] / value for name, shares in printed["positions"].items()}
    assert printed["target_weights"] == pytest.approx(weights)
    table = primo(*command, "--session", DAY, "--seed", 1).out
    assert all(word in table for word in [DAY, "sentiment", *map(str, expected.shares.values())])


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--cash nan", "cash must be from 0"),
        ("--cash -5", "cash must be from 0"),
        ("--cash 0", "worth nothing"),
        ("--cash 5e-324", "worth nothing"),
        ("--cash 1,000", "--cash: '1,000' is not a number"),
        ("--cash SIM1=5", "single account"),
        ("--holdings SIM1", "cannot read 'SIM1'"),
        ("--holdings SIM1=1,000", "cannot read '000'"),
        ("--cash 25.000", "may mark thousands or decimals"),
        ("--holdings SIM1=1.500", "may mark thousands or decimals"),
        ("--holdings SIM1=inf", "not a number of shares"),
        ("--lot -1", "lot must be from 0"),
        ("--strategy dqn", "Choose from: ppo, ppo-ensemble"),
        ("--accept typo", "Unknown check 'typo'"),
        ("--holdings SIM1=-1", "allows no shorts"),
        ("--holdings SIM1=1,sim1=2", "listed twice"),
        ("--holdings AAPL=1", "Unknown ticker 'AAPL'"),
        ("--skip AAPL", "Unknown ticker 'AAPL'"),
        ("--seed 7", "Choose from: 0, 1, 2"),
        ("--session 2024-02-03", "not a session of XNYS"),
        ("--session 0001-01-01", "not a session of XNYS"),
        ("--session 01/02/2024", "Write it like"),
        ("--session 2023-10-31", "have seen the market up to 2023-10-31"),
        ("--session 2022-06-01", "start after"),
        ("--session 2024-06-03", "end on 2024-03-13"),
        ("--prices prices.csv", "need news"),
        ("--features features.parquet --news news.csv", "not both"),
    ],
)
def test_mistakes_end_with_status_2_and_their_cause(primo, run, monkeypatch, options, complaint):
    monkeypatch.chdir(run.parent)
    result = primo("decide", run, "--cash", 1_000, "--session", DAY, *options.split())
    assert (result.status, result.out) == (2, "")
    assert complaint in result.err


def test_a_session_that_only_the_prices_have_is_decided_and_seen(run, prices, features):
    saturday = prices[prices["date"] == "2024-02-02"].assign(date=pd.Timestamp("2024-02-03"))
    prices = pd.concat([prices, saturday])
    options = {"features": features, "cash": 1e5}
    assert str(decide(run, prices, session="2024-02-03", **options).session) == "2024-02-03"
    behind = (prices["date"] == "2024-02-03") & (prices["ticker"] == prices["ticker"].iloc[0])
    with pytest.raises(InputError, match="needs the bar of 2024-02-03"):
        decide(run, prices[~behind], session="2024-02-05", **options)
