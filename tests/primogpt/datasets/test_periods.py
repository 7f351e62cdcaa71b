import pandas as pd
import pytest

import primogpt
from primogpt import select_days
from qtcore import InputError, read_features
from support import newsroom

MEMBERS = pd.DataFrame(
    [
        ("ACME", "2024-01-01", "2024-01-09"),
        ("ACME", "2024-01-11", None),
        ("LATE", "2024-01-01", None),
        ("QUIET", "2024-01-01", None),
        ("UNPRICED", "2024-01-01", None),
        ("ENDED", "2024-01-01", None),
        ("FORMER", "2020-01-01", "2021-01-01"),
    ],
    columns=["ticker", "start_date", "end_date"],
)
NEWS = pd.concat(
    [newsroom.news(20, ticker=name) for name in ("ACME", "UNPRICED", "ENDED", "STRANGER")]
    + [newsroom.news(1, "2024-01-29", "LATE")]
)
PRICES = pd.concat(
    [
        newsroom.prices(end="2024-02-29", tickers=["ACME", "LATE", "QUIET", "STRANGER"]),
        newsroom.prices(end="2024-01-05", tickers=["ENDED"]),
    ]
)


def test_a_universe_gives_its_members_days_and_no_others():
    selected = select_days(NEWS, PRICES, universe=MEMBERS, end="2024-01-12")
    rows = selected.rows.assign(articles=[len(day.articles) for day in selected.days])
    found = {
        ticker: dict(zip(own["session"].dt.day, own["articles"], strict=True))
        for ticker, own in rows.groupby("ticker")
    }
    silent = dict.fromkeys([4, 5, 8, 9, 10, 11, 12], 0)
    assert found == {
        "ACME": dict.fromkeys([4, 5, 8, 11, 12], 1),
        "ENDED": dict.fromkeys([4, 5, 8], 1),
        "LATE": silent,
        "QUIET": silent,
    }
    coverage = {"members": 5, "members_without_prices": 1, "members_without_news": 2}
    assert coverage.items() <= selected.counts.items()


def test_a_members_day_is_the_one_that_it_has_without_a_universe():
    alone = select_days(NEWS, PRICES, tickers=["ACME"], start="2024-01-11")
    member = select_days(NEWS, PRICES, tickers=["acme"], start="2024-01-11", universe=MEMBERS)
    assert (member.days, member.settings) == (alone.days, alone.settings)
    assert member.rows.equals(alone.rows)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"end": "2024-02-28"}, "The market has news from 2024-01-04 to 2024-02-01"),
        ({"tickers": ["STRANGER"]}, "never a member"),
        ({"tickers": ["UNPRICED"]}, "no prices of the universe's members"),
        ({"tickers": ["ACME"], "start": "2024-01-09", "end": "2024-01-10"}, "No member"),
    ],
)
def test_a_universe_that_leaves_nothing_sound_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        select_days(NEWS, PRICES, universe=MEMBERS, **options)


def test_label_and_score_take_a_universe(primo, server, tiny, tmp_path):
    options = ["--end", "2024-01-12"]
    for name, table in {"news": NEWS, "prices": PRICES, "universe": MEMBERS}.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
        options += [f"--{name}", tmp_path / f"{name}.csv"]
    scoring = primo("score", *options, "--model", tiny, "--out", tmp_path / "f.csv")
    assert "Members: 5, of which 1 have no prices" in scoring.out
    assert len(read_features(tmp_path / "f.csv")) == 22
    teacher = ["--teacher", "t", "--server", server.url]
    assert primo("label", *options, *teacher, "--out", tmp_path / "l.json").status == 0
    assert len(primogpt.read_examples(tmp_path / "l.json")) == 8
