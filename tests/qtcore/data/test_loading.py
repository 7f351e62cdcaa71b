import numpy as np
import pandas as pd
import pytest

from primorl import make_market
from qtcore import InputError, Rules, simulate_market
from qtcore.data.loading import read_tables
from qtcore.data.sources import Sources
from support.markets import prices_of


def panel_of(prices, **sources):
    return Rules().lay_out(read_tables(Sources(prices=prices, **sources), "XNYS"))


def test_context_without_tickers_holds_for_all_from_the_next_decision_until_it_is_stale(tmp_path):
    days = ["2024-01-02", "2024-01-03", "2024-01-05"]
    (vix := tmp_path / "vix-daily.csv").write_text(
        "DATE,CLOSE\n" + "".join(f"{day},{level}\n" for level, day in enumerate(days, 11))
    )
    panel = panel_of(prices_of(A=[10] * 11, B=[20] * 11), context=vix)
    assert (panel.tickers, panel.context_names) == (["A", "B"], ["vix_close"])
    # The last value is known when the 5th ends, and holds for a week.
    expected = [np.nan, 11, 12, 12, 13, 13, 13, 13, 13, np.nan, np.nan]
    np.testing.assert_array_equal(panel.context[:, :, 0].T, [expected] * 2)


def test_quarterly_figures_hold_for_their_own_ticker_until_two_reports_are_missing():
    reports = pd.DataFrame(
        {
            "date": ["2024-01-10", "2024-04-10", "2024-02-01"],
            "ticker": [*"AAB"],
            "margin": [1, 2, 3],
        }
    )
    prices = prices_of(A=[10] * 230, B=[20] * 230)
    panel = panel_of(prices, context=reports)
    held = pd.DataFrame(panel.context[:, :, 0], panel.dates)
    assert held.loc[["2024-04-10", "2024-04-11"]].to_numpy().tolist() == [[1, 3], [2, 3]]
    assert held[0].last_valid_index() == pd.Timestamp("2024-10-09")
    assert np.isnan(panel_of(prices, context=reports, context_days=5).context[15, 0, 0])


def test_feature_files_with_different_columns_join_and_those_with_the_same_add_up():
    def feed(ticker, **column):
        return pd.DataFrame({"date": ["2024-01-02"], "ticker": ticker, **column})

    feeds = [feed("A", tone=1), feed("B", tone=2), feed("A", buzz=7)]
    panel = panel_of(prices_of(A=[10] * 2, B=[20] * 2), features=feeds)
    assert (panel.news_names, panel.news[1].tolist()) == (["tone", "buzz"], [[1, 7], [2, 0]])
    with pytest.raises(InputError, match="Two inputs have a column named tone"):
        panel_of(prices_of(A=[10] * 2), features=feeds[0], context=feeds[0])


def test_floors_go_by_the_trailing_real_price_and_traded_value():
    prices = prices_of(CHEAP=[2] * 4, THIN=[50] * 4, SPLIT=[40] * 4).assign(volume=1_000)
    prices.loc[prices["ticker"] == "THIN", "volume"] = 10
    prices.loc[prices["ticker"] == "SPLIT", "adj_close"] = 1
    assert panel_of(prices, min_price=5).member[-1].tolist() == [False, True, True]
    assert panel_of(prices, min_traded_value=1_000).member[-1].tolist() == [True, True, False]


def test_a_history_that_ends_just_short_of_the_others_ends_every_period_there():
    panel = panel_of(prices_of(A=[10] * 20, STALE=[10] * 17, GONE=[10] * 10))
    assert (panel.rows(), panel.stale_tickers) == (range(17), ["STALE"])
    left = pd.DataFrame({"ticker": ["A", "STALE"], "start_date": "2020-01-01"})
    left["end_date"] = [None, "2024-01-20"]
    assert panel_of(prices_of(A=[10] * 20, STALE=[10] * 17), universe=left).rows() == range(20)


def test_more_tickers_than_a_run_can_hold_are_refused():
    one = prices_of(A=[10])
    prices = one.loc[[0] * 20_001].assign(ticker=[f"T{number}" for number in range(20_001)])
    with pytest.raises(InputError, match="at most 20,000"):
        panel_of(prices)


def test_an_environment_reads_its_prices_in_its_exchanges_zone():
    prices = simulate_market(1, 100).prices
    days = Rules(exchange="XTKS").clock.sessions("2023-01-04")[:100]
    prices["date"] = days.tz_localize("Asia/Tokyo").tz_convert("UTC")
    assert make_market(prices, exchange="XTKS").panel.dates[-1] == days[-1]


def test_a_rate_in_percent_is_refused():
    with pytest.raises(InputError, match="risk_free is a fraction"):
        make_market(simulate_market(1, 90).prices, risk_free=5)
