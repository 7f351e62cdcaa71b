import numpy as np
import pandas as pd
import pytest

from primolab import audit_study, parse_study
from primolab.evaluation.audit import audit_inputs
from qtcore import (
    Clock,
    InputError,
    read_features,
    read_prices,
    read_universe,
    simulate_market,
    write_table,
)
from qtcore.simulation.markets import KINDS
from qtcore.storage.provenance import Provenance, provenance_path
from support.markets import late_rows, write_study
from support.studies import inputs_of

PRICES = ["open", "high", "low", "close", "adj_close"]


@pytest.fixture(scope="module")
def market():
    return simulate_market(2, 500, start="2022-01-03")


def audit(market, /, prices=None, features=None, **tables):
    prices = market.prices if prices is None else prices
    features = market.features if features is None else features
    return audit_inputs(inputs_of(prices, features, test=market.sessions[[100, -1]], **tables))


def checks(said):
    return [each.check for each in said]


def authors_study(real_data, features):
    data = {"prices": real_data / "prices", "features": features, "tickers": ["CRM", "NFLX"]}
    periods = {"train": ["2022-04-05", "2024-07-31"], "test": ["2024-08-01", "2025-02-27"]}
    return parse_study({"data": data | periods, "agent": {}})


def test_the_authors_features_pass_as_given(real_data):
    assert audit_study(authors_study(real_data, real_data / "primogpt")).findings == []


def test_the_authors_features_are_flagged_when_stamped_before_their_days_open(real_data, tmp_path):
    features = read_features(real_data / "primogpt")
    features["available_at"] -= pd.Timedelta(hours=16)
    write_table(features, tmp_path / "early.csv")
    (finding,) = audit_study(authors_study(real_data, tmp_path / "early.csv")).findings
    assert finding.check == "look-ahead"
    assert "CRM's" in finding.message
    assert "NFLX's" in finding.message


@pytest.mark.parametrize("folder", ["prices", "prices-with-raw-close", "intraday"])
def test_real_prices_pass_with_all_their_crashes(real_data, folder):
    prices = read_prices(real_data / folder, timezone="America/New_York")
    assert audit_inputs(inputs_of(prices, test=["2000-01-01", "2025-02-28"])).findings == []


@pytest.mark.parametrize("tickers", [1, 5])
def test_a_strong_but_honest_signal_passes(tickers):
    for seed in range(5):
        assert audit(simulate_market(tickers, 500, seed)).findings == []


@pytest.mark.parametrize("fill", ["next-open", "close"])
@pytest.mark.parametrize(("ahead", "share"), [(0, 1.0), (2, 1.0), (0, 0.08)])
def test_a_feature_that_holds_a_future_return_is_flagged(market, fill, ahead, share):
    prices = market.prices.groupby("ticker")["open" if fill == "next-open" else "close"]
    future = (prices.shift(-1 - ahead) / prices.shift(-ahead) - 1).fillna(0)
    told = np.random.default_rng(0).random(len(future)) < share
    features = market.features[["ticker", "available_at"]].assign(oracle=-np.sign(future))[told]
    (finding,) = audit(market, features=features, market={"fill": fill}).findings
    assert "SIM1's oracle correlates -0." in finding.message
    assert ("2 bars later" if ahead else "traded on") in finding.message


@pytest.mark.parametrize("column", ["next month's return", "tomorrow's close", "with a -999"])
def test_the_future_is_flagged_in_a_file_with_dates(market, column):
    close = market.prices.groupby("ticker")["close"]
    values = {
        "next month's return": close.shift(-21) / close.shift(0) - 1,
        "tomorrow's close": close.shift(-1),
        "with a -999": (close.shift(-1) / close.shift(0) - 1).mask(close.cumcount() == 9, -999),
    }[column]
    features = read_features(market.prices[["ticker", "date"]].assign(leak=values).dropna())
    assert checks(audit(market, features=features).findings) == ["look-ahead"]


@pytest.mark.parametrize("kind", KINDS)
def test_the_markets_of_the_exam_pass(kind):
    exam = simulate_market(12, 600, kind=kind)
    assert audit(exam).findings == []


def test_the_exams_fat_tails_are_no_faults_in_the_prices():
    exam = simulate_market(kind="slow")
    assert audit_inputs(inputs_of(exam.prices, test=exam.sessions[[0, -1]])).findings == []


def test_rows_that_hold_the_next_sessions_news_are_flagged_if_they_bear_only_dates():
    market = simulate_market(20, 500, sharpe=0)
    dated = late_rows(market)
    assert checks(audit(market, features=dated).findings) == ["late rows"]
    timed = dated.assign(available_at=dated["available_at"] + pd.Timedelta(hours=7))
    assert audit(market, features=timed).findings == []


def test_degenerate_scores_get_a_remark(market):
    (remark,) = audit(market, features=market.features.assign(sentiment=1)).remarks
    assert "sentiment is always 1" in remark.message


@pytest.mark.parametrize(("lag", "flagged"), [(0, []), (-21, ["look-ahead"])])
def test_context_is_checked_too(market, tmp_path, lag, flagged):
    write_table(market.prices, tmp_path / "prices.csv")
    index = market.prices.groupby("date")["close"].mean().shift(lag).dropna()
    write_table(index.rename("level").reset_index(), tmp_path / "index.csv")
    data = {"prices": tmp_path / "prices.csv", "context": tmp_path / "index.csv"}
    study = parse_study({"data": data | {"test": ["2022-06-01", "2023-10-31"]}})
    assert checks(audit_study(study).findings) == flagged


def spells(**ends):
    table = pd.DataFrame({"ticker": list(ends), "start_date": "2020-01-02"})
    return read_universe(table.assign(end_date=list(ends.values())))


def test_in_a_universe_only_members_count(market):
    for leaves, flagged in [("2023-02-01", []), ("2023-03-01", ["unadjusted split"])]:
        universe = spells(SIM1=None, SIM2=leaves, GONE="2022-12-01", EARLIER="2021-01-04")
        findings, remarks = audit(market, after_split(market, 2), universe=universe)
        assert checks(findings) == flagged
        assert "no prices for, 1 of its 3 members (GONE)" in str(remarks)


def test_in_a_universe_only_the_whole_feeds_silence_is_a_finding(market):
    features, universe = market.features, spells(SIM1=None, SIM2=None)
    findings, remarks = audit(
        market, features=features[features.ticker == "SIM1"], universe=universe
    )
    assert findings == []
    assert (
        "2 members with prices, 1 have news in the study's periods, on 50.0%" in remarks[0].message
    )
    (finding,) = audit(market, features=features.drop(range(600, 660)), universe=universe).findings
    assert "The whole feed has no news in the 30 sessions" in finding.message


def test_a_long_study_without_a_universe_gets_a_remark_on_survivorship():
    long = simulate_market(2, 900)
    assert checks(audit(long).remarks) == ["survivorship"]
    assert "survivorship" not in checks(audit(long, universe=spells(SIM1=None, SIM2=None)).remarks)


def after_split(market, ratio, columns=PRICES):
    prices = market.prices.copy()
    later = (prices["ticker"] == "SIM2") & (prices["date"] >= "2023-03-01")
    prices.loc[later, columns] /= ratio
    return prices


@pytest.mark.parametrize("interval", [None, "1w"])
def test_an_unadjusted_split_is_flagged(market, interval):
    prices = after_split(market, 2)
    (finding,) = audit(market, prices, market={"interval": interval}).findings
    assert "SIM2 opens" in finding.message
    assert "2023-03-01" in finding.message


def test_a_split_in_adj_close_is_a_finding_only_if_it_is_not_applied(market):
    prices = after_split(market, 4, columns=PRICES[:4])
    assert audit(market, prices).findings == []
    assert checks(audit(market, prices, data={"adjust": False}).findings) == ["unadjusted split"]


@pytest.mark.parametrize(
    ("entry", "accepted"),
    [
        ("Unadjusted split", True),
        ("unadjusted split, sim2, 2023-03-01", True),
        ("unadjusted split, 2023-03-01", True),
        ({"check": "unadjusted split", "ticker": "SIM2"}, True),
        ("unadjusted split, SIM1", False),
        ("unadjusted split, SIM2, 2023-03-02", False),
        ("bad price, SIM2", False),
    ],
)
def test_a_study_can_accept_a_finding(market, entry, accepted):
    findings, remarks = audit(market, after_split(market, 2), audit={"accept": [entry]})
    assert checks(findings) == ([] if accepted else ["unadjusted split"])
    assert checks(remarks) == ["accepted finding" if accepted else "nothing to accept"]
    assert ("SIM2 opens" in remarks[0].message) == accepted


@pytest.mark.parametrize("entry", ["split", "bad price, A, B", "bad price, 01/03/2023", 3])
def test_an_entry_that_names_no_finding_is_refused(market, entry):
    with pytest.raises(InputError, match=r"audit\.accept"):
        audit(market, audit={"accept": [entry]})


def test_prices_without_dividends_get_a_remark(market):
    quoted = market.prices.round(dict.fromkeys(PRICES, 2))
    paying = quoted.assign(adj_close=quoted["close"] * np.where(quoted.index < 400, 0.99, 1))
    assert checks(audit(market, quoted).remarks) == ["no dividends"]
    assert checks(audit(market, paying).remarks) == []
    assert checks(audit(market, paying, data={"adjust": False}).remarks) == ["no dividends"]


def test_real_prices_get_that_remark_only_without_their_dividends(real_data):
    adjusted = read_prices(real_data / "prices" / "CVX.csv")
    raw = read_prices(real_data / "prices-with-raw-close" / "CVX.csv")
    for prices, remarked in [(adjusted, 0), (raw, 0), (raw.assign(adj_close=raw["close"]), 1)]:
        remarks = audit_inputs(inputs_of(prices, test=["2012-01-03", "2019-12-31"])).remarks
        assert checks(remarks).count("no dividends") == remarked


def test_faults_outside_the_studys_periods_do_not_count(market):
    inputs = inputs_of(after_split(market, 2), test=["2023-09-01", "2023-12-01"])
    assert audit_inputs(inputs).findings == []


def test_a_close_outside_its_bar_is_flagged(market):
    prices = market.prices.copy()
    prices.loc[600, ["close", "adj_close"]] *= 1.2
    (finding,) = audit(market, prices).findings
    assert finding.check == "impossible bars"
    assert f"its low and high on {prices.loc[600, 'date']:%Y-%m-%d}" in finding.message


@pytest.mark.parametrize("how", ["rows missing", "no articles"])
@pytest.mark.parametrize(("sessions", "kind"), [(4, None), (12, "remarks"), (40, "findings")])
def test_a_silence_in_a_daily_feed_is_reported_by_its_length(market, how, sessions, kind):
    features = market.features.assign(articles=1)
    silent = features.index[features["ticker"] == "SIM2"][300 : 300 + sessions]
    if how == "rows missing":
        features = features.drop(silent)
    else:
        features.loc[silent, features.select_dtypes("number").columns] = 0
    for name, said in audit(market, features=features)._asdict().items():
        gaps = [each.message for each in said if each.check == "gap in the news"]
        assert len(gaps) == (name == kind)
        assert all(f"SIM2 has no news in the {sessions} sessions" in gap for gap in gaps)


def test_rare_news_and_neutral_news_are_no_gap(market):
    rare = market.features[np.random.default_rng(0).random(len(market.features)) < 0.05]
    neutral = market.features.assign(articles=2)
    neutral.loc[300:500, list(market.features.columns[2:])] = 0
    for features in (rare, neutral):
        assert audit(market, features=features).findings == []


@pytest.mark.parametrize("key", ["trained_through", "knowledge_cutoff"])
@pytest.mark.parametrize(
    ("day", "flagged", "overlaps_training"),
    [
        ("2023-01-02", [], False),
        ("2023-10-31", [], True),
        ("2023-11-01", ["validation"], True),
        ("2024-01-02", ["validation", "test"], True),
    ],
)
def test_dates_that_the_model_may_remember(tmp_path, key, day, flagged, overlaps_training):
    study = write_study(tmp_path, "[agent]", data="validation = [2023-11-01, 2023-12-29]")
    record = Provenance(model="llama", prompt_version="1", **{key: day})
    provenance_path(tmp_path / "features.parquet").write_text(record.model_dump_json())
    findings, remarks = audit_study(study)
    assert checks(findings) == ["model memory"] * bool(flagged)
    for period in ("validation", "test"):
        assert (f"{day}, and the {period} period starts" in str(findings)) == (period in flagged)
    assert any("the train period" in remark.message for remark in remarks) == overlaps_training


def test_a_period_that_the_prices_cut_short_is_pointed_out(market):
    last = market.sessions[-1]
    for beyond, expected in [(5, []), (6, ["shortened period"])]:
        test = [market.sessions[100], Clock().shift(last, beyond)]
        findings, remarks = audit_inputs(inputs_of(market.prices, test=test))
        assert (findings, checks(remarks)) == ([], expected)
    assert f"to {last.date()} of it" in remarks[0].message


def test_a_walk_forward_is_audited_between_its_periods_too(market):
    prices = market.prices.copy()
    prices.loc[prices["date"] < market.sessions[200], PRICES] *= 2
    study = {"data": {"train": market.sessions[[0, 99]].date.tolist()}, "agent": {}}
    for walk, expected in [(None, []), ({"every": 20}, ["unadjusted split"])]:
        inputs = inputs_of(prices, test=market.sessions[[350, -1]], walk_forward=walk, **study)
        assert checks(audit_inputs(inputs).findings) == expected


def test_fills_at_the_close_are_called_optimistic(market):
    findings, remarks = audit(market, market={"fill": "close"})
    assert (findings, checks(remarks)) == ([], ["optimistic fills"])


def test_the_command_exits_with_0_1_or_2(tmp_path, primo):
    study = write_study(tmp_path)
    passed = primo("audit", study)
    assert (passed.status, passed.out.splitlines()[-1]) == (0, "The audit passes.")

    prices = read_prices(tmp_path / "prices.csv")
    write_table(prices.rename(columns={"high": "low", "low": "high"}), tmp_path / "prices.csv")
    failed = primo("audit", study)
    assert failed.status == 1
    assert "Impossible bars" in failed.out
    assert "prices.csv" in failed.out

    assert primo("audit", tmp_path / "absent.toml").status == 2


def test_a_leak_in_hourly_bars_is_found_though_news_reaches_one_bar_a_day(market):
    opens = Clock().opens(market.sessions[:120])
    hours = pd.DatetimeIndex([day + pd.Timedelta(hours=hour) for day in opens for hour in range(3)])
    prices = market.prices[market.prices["ticker"] == "SIM1"][: len(hours)].drop(columns="date")
    first_hour = prices["open"].pct_change().shift(-1).to_numpy()[::3]
    features = pd.DataFrame({"ticker": "SIM1", "available_at": opens, "tone": np.sign(first_hour)})
    inputs = inputs_of(prices.assign(timestamp=hours), features, test=market.sessions[[60, 119]])
    assert checks(audit_inputs(inputs).findings) == ["look-ahead"]
