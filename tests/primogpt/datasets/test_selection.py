import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from primogpt import select_days
from primogpt.prompts.template import day_text
from qtcore import InputError
from support import newsroom

PRICES = newsroom.prices()


def headlines(selection):
    sessions = selection.rows["session"].dt.strftime("%m-%d")
    return {
        session: [article.headline for article in day.articles]
        for session, day in zip(sessions, selection.days, strict=True)
    }


# 3 July 2024 was a half day, and the 4th a holiday.
NEWS = newsroom.articles(
    ("2024-07-02 09:25:00", "on the dot"),
    ("2024-07-02 09:25:01", "just too late"),
    ("2024-07-02 11:00", "midday"),
    ("2024-07-03 13:30", "after the early close"),
    ("2024-07-04 11:00", "holiday"),
    ("2024-07-08 16:00", "at the close"),
)


def test_an_article_reaches_the_first_decision_at_or_after_it():
    selection = select_days(NEWS, PRICES)
    assert headlines(selection) == {
        "07-02": ["on the dot"],
        "07-03": ["just too late"],
        "07-05": ["holiday", "after the early close"],
        "07-08": [],
        "07-09": ["at the close"],
    }
    assert selection.rows["available_at"][0] == pd.Timestamp("2024-07-02 09:25-04:00")
    assert selection.counts["filtered_hours"] == 1


def test_a_decision_at_the_close_sees_the_whole_day():
    selection = select_days(NEWS, PRICES, fill="close", hours="all")
    assert headlines(selection)["07-02"] == ["midday", "just too late", "on the dot"]
    assert headlines(selection)["07-08"] == ["at the close"]
    assert selection.rows["available_at"][1] == pd.Timestamp("2024-07-03 13:00-04:00")


@pytest.mark.parametrize(("fill", "move"), [("next-open", "U3"), ("close", "D5+")])
def test_the_last_move_is_the_last_one_known_and_ignores_splits(fill, move):
    prices = newsroom.bars(["2024-01-02", "2024-01-03", "2024-01-04"], [200, 102.5, 90])
    prices["adj_close"] = [100, 102.5, 90]
    [day] = select_days(newsroom.articles(("2024-01-04 07:00", "x")), prices, fill=fill).days
    assert day.move == move


def test_a_missing_bar_makes_the_move_unknown():
    prices = PRICES[PRICES["date"] != "2024-07-02"]
    selection = select_days(NEWS, prices)
    assert [day.move is None for day in selection.days] == [False, True, True, False, False]
    assert selection.summary(selection.days)["sessions_without_move"] == 2


@given(st.sampled_from(["next-open", "close"]), st.integers(0, 19), st.integers(0, 99))
def test_nothing_after_a_decision_changes_a_prompt_up_to_it(fill, row, seed):
    moments = pd.date_range("2024-03-01", "2024-04-05", freq="205min", tz="UTC")
    news = pd.DataFrame({"published_at": moments, "ticker": "ACME"})
    news["headline"] = [f"story {n % 9}" for n in range(len(news))]
    facts = pd.DataFrame(
        {"as_of": moments[::7], "ticker": "ACME", "size": range(len(moments[::7]))}
    )
    options = {"fill": fill, "hours": "all", "start": "2024-03-04", "end": "2024-04-03"}
    before = select_days(news, PRICES, companies=facts, **options)

    decision = before.rows["available_at"][row]
    news.loc[news["published_at"] > decision, "headline"] = "story 0"
    facts.loc[facts["as_of"] > decision, "size"] = -1
    closes = (PRICES["date"] + pd.Timedelta(hours=16)).dt.tz_localize("America/New_York")
    prices = PRICES.mask(closes > decision, newsroom.prices(seed=seed + 1), axis=0)
    after = select_days(news, prices, companies=facts, **options)
    assert after.days[: row + 1] == before.days[: row + 1]
    assert after.days[row + 1] != before.days[row + 1]


def test_the_order_of_the_file_does_not_matter():
    news = newsroom.articles(*[("2024-07-02 07:00", headline) for headline in "cab"])
    assert select_days(news, PRICES).days == select_days(news[::-1], PRICES).days


def test_duplicates_and_other_outlets_are_filtered_and_counted():
    news = newsroom.articles(
        ("2024-07-01 11:00", "Acme gains 1.5%", "CNBC"),
        ("2024-07-02 06:00", "Acme gains 1.5%", "Yahoo Finance"),
        ("2024-07-02 07:00", "ACME GAINS 1.5%!", "SeekingAlpha"),
        ("2024-07-02 07:30", "Acme gains 15%", "Market Watch"),
        ("2024-07-02 08:00", "A rumour", "Some blog"),
    )
    selection = select_days(news, PRICES, outlets=["paper"])
    assert headlines(selection) == {"07-02": ["Acme gains 15%", "Acme gains 1.5%"]}
    assert list(selection.counts.values()) == [0, 1, 1, 1]
    assert len(select_days(news, PRICES, keep_duplicates=True).days[0].articles) == 4


def test_a_mistyped_outlet_is_refused_and_a_silent_one_is_not():
    news = newsroom.articles(
        ("2024-07-02 06:00", "Up", "CNBC"), ("2024-07-02 07:00", "Down", "Benzinga")
    )
    assert headlines(select_days(news, PRICES, outlets=["CNBC", "Reuters"])) == {"07-02": ["Up"]}
    with pytest.raises(InputError, match=r"'benzniga'. The news has 'Benzinga'"):
        select_days(news, PRICES, outlets=["CNBC", "benzniga"])


def test_a_headline_is_a_duplicate_only_within_its_ticker_and_session():
    rows = [("2024-07-02 07:00", "Sector rallies"), ("2024-07-03 07:00", "Sector rallies")]
    news = pd.concat([newsroom.articles(*rows, ticker=ticker) for ticker in ("ACME", "BETA")])
    selection = select_days(news, newsroom.prices(tickers=["ACME", "BETA"]))
    assert [len(day.articles) for day in selection.days] == [1] * 4


def test_news_and_facts_with_only_a_date_follow_the_exchanges_own_day():
    row = pd.DataFrame({"ticker": ["ACME"], "date": "2024-07-01"})
    news, facts = row.assign(headline="x"), row.assign(name="Acme")
    selection = select_days(
        news, PRICES[PRICES["date"].dt.month >= 6][:30], exchange="XTKS", companies=facts
    )
    assert headlines(selection) == {"07-02": ["x"]}
    assert selection.days[0].company == "name Acme"


def test_company_facts_enter_once_their_day_has_ended(tmp_path):
    path = tmp_path / "companies.csv"
    path.write_text(
        "Ticker;As of;Name;Employees\n"
        "ACME;2024-07-02;Acme;10\nACME;2024-07-05;Acme;\nB;2020-01-01;B;1\n"
    )
    days = select_days(NEWS, PRICES, companies=path).days
    assert [day.company for day in days] == [
        "",
        *["name Acme; employees 10"] * 2,
        *["name Acme"] * 2,
    ]
    assert "Company: name Acme\n" in day_text(days[-1])


def test_company_facts_are_as_written_and_without_row_numbers(tmp_path):
    facts = {"ticker": "ACME", "as_of": "2024-01-02", "industry": "Web 2.0", "employees": 10.0}
    pd.DataFrame([facts]).to_csv(tmp_path / "companies.csv")
    days = select_days(NEWS, PRICES, companies=tmp_path).days
    assert days[0].company == "industry Web 2.0; employees 10"


@pytest.mark.parametrize(("ticker", "as_of"), [("ACM", "2024-01-02"), ("ACME", "2024-07-09")])
def test_company_facts_that_reach_no_prompt_are_reported(capsys, ticker, as_of):
    facts = pd.DataFrame([{"ticker": ticker, "as_of": as_of, "name": "Acme"}])
    assert not any(day.company for day in select_days(NEWS, PRICES, companies=facts).days)
    assert "no facts about ACME" in capsys.readouterr().err


def test_five_sessions_beyond_the_news_are_days_without_any():
    assert len(select_days(NEWS, PRICES, start="2024-06-25", end="2024-07-16").days) == 15


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "2024-06-24"}, "more than 5 beyond"),
        ({"end": "2024-07-17"}, "more than 5 beyond"),
        ({"tickers": ["ACME", "NONE"]}, "NONE"),
        ({"start": "2024-07-06", "end": "2024-07-07"}, "no session"),
        ({"start": "2024-07-09", "end": "2024-07-02"}, "after the end"),
        ({"start": "02/07/2024"}, "like 2024-01-31"),
        ({"outlets": ["Wier"]}, "from 'Wire'"),
        ({"hours": "night"}, "Unknown hours"),
        ({"companies": pd.DataFrame({"ticker": ["ACME"], "name": ["x"]})}, "no as_of"),
        (
            {"companies": pd.DataFrame({"ticker": "ACME", "as_of": "2024-01-02", "size": [1, 2]})},
            "conflicting duplicate",
        ),
        ({"prices": newsroom.prices(end="2024-07-03"), "end": "2024-07-08"}, "add the prices"),
        ({"prices": newsroom.prices(tickers=["OTHER"])}, "ACME"),
    ],
)
def test_what_the_data_cannot_answer_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        select_days(**{"news": NEWS, "prices": PRICES} | options)


def test_a_session_that_only_the_prices_have_is_scored():
    saturday = PRICES[PRICES["date"] == "2024-07-05"].assign(date=pd.Timestamp("2024-07-06"))
    assert "07-06" in headlines(select_days(NEWS, pd.concat([PRICES, saturday])))


def test_a_faulty_price_stops_only_the_days_that_use_it():
    prices = PRICES.assign(open=PRICES["open"].mask(PRICES["date"] == "2024-07-01", 0))
    assert list(headlines(select_days(NEWS, prices, start="2024-07-08"))) == ["07-08", "07-09"]
    with pytest.raises(InputError, match="not a positive price"):
        select_days(NEWS, prices)


def test_a_market_that_never_closes_keeps_its_news():
    prices = newsroom.bars(pd.date_range("2024-07-01", "2024-07-10"), 100.0)
    selected = select_days(NEWS, prices, exchange="24/7")
    assert sum(len(day.articles) for day in selected.days) == len(NEWS)
    assert selected.settings["hours"] == "all"
