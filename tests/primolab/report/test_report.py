import pandas as pd
import pytest

from primolab.evaluation.training import TrainingRecord
from primolab.experiments.outputs import write_results
from qtcore import Clock, simulate_market
from support.pages import hover
from support.studies import baseline_entries, inputs_of, reader_of, stand_ins

MARKUP = '</script><b id="tag">R&D</b><img src=x onerror="window.ran=1">'
SIGNAL = "price_impact_potential"


def write_report(folder, prices, features, test, *, feature=SIGNAL, terms=None, **options):
    inputs = inputs_of(prices, features, test=test, market=terms or {})
    entries = stand_ins(inputs, "ppo", "agent", reader_of(feature), range(3))
    entries += stand_ins(inputs, "ppo/no-news", "ablation", reader_of("sentiment"), range(3))
    own = options.pop("strategies", {})
    return write_results(folder, inputs, entries + baseline_entries(inputs, own), **options)


def test_the_report_draws_every_part_offline_and_shows_markup_as_text(tmp_path, open_report):
    market = simulate_market(2, 220)
    prices, features = (
        table.replace({"ticker": {"SIM2": MARKUP}}) for table in (market.prices, market.features)
    )
    curves = pd.DataFrame({"strategy": "ppo", "seed": 0, "steps": [10, 20], "reward": [0.0, 0.1]})
    curves = curves.assign(validation_sharpe=1.0, share_long=0.4, share_short=0.6)
    # The feature knows the day's move, so that its name reaches a finding too.
    features[MARKUP] = prices["close"] - prices["open"]
    write_report(
        tmp_path,
        prices,
        features,
        market.sessions[[75, -1]],
        strategies={MARKUP: lambda history: [0.5, 0.5]},
        training=TrainingRecord(curves.assign(fold=0)),
        rerun=MARKUP,
        notes=[MARKUP],
    )
    seen = open_report(tmp_path)
    page = seen.page
    assert page.locator(".js-plotly-plot").evaluate_all("all => all.map(each => each.id)") == [
        *("equity", "drawdowns", "months", "attribution", "exposure", "capacity", "costs"),
        *("trades", "positions", "news", "ablation-seeds", "ablation-equity"),
        *("reward", "validation_sharpe", "actions"),
    ]
    for place in (
        ".scope",
        ".note",
        "section .findings",
        "table",
        "pre",
        "#equity",
        "#trades",
        "#news",
    ):
        assert MARKUP in page.locator(place).first.text_content(), place
    assert page.locator("#findings").bounding_box()["y"] < page.locator("h1").bounding_box()["y"]
    assert page.inner_text("h1").startswith("Do not trust this result")
    assert (page.locator("#tag").count(), page.evaluate("window.ran")) == (0, None)
    assert (seen.errors, seen.requests) == ([], [])


def test_a_report_of_17_accounts_lets_the_reader_pick_a_ticker(tmp_path, open_report):
    market = simulate_market(17, 135)
    test, terms = market.sessions[[75, -1]], {"per_ticker": True}
    results = write_report(tmp_path, market.prices, market.features, test, terms=terms)
    seen = open_report(tmp_path)
    seen.page.locator("select").first.select_option("SIM17")
    drawn = seen.page.evaluate("document.getElementById('trades').data")
    closes = market.prices.loc[market.prices["ticker"] == "SIM17", "close"][75:]
    assert drawn[0]["y"] == pytest.approx(closes.tolist(), rel=1e-5)

    means = results.metrics.query("strategy == 'ppo' and account == 'mean'").sort_values("sharpe")
    middle = int(means["seed"].iloc[1])
    buys = pd.read_csv(tmp_path / "trades.csv").query("strategy == 'ppo' and shares > 0")
    buys = buys[buys["seed"] == middle]
    assert drawn[1]["x"] == buys.loc[buys["ticker"] == "SIM17", "date"].astype(str).tolist()
    assert "SIM17" in seen.page.text_content("#news")
    assert seen.page.evaluate("document.body.scrollWidth <= window.innerWidth")
    assert (seen.errors, seen.requests) == ([], [])


def test_merged_intraday_bars_show_their_range_and_make_a_small_report(tmp_path, open_report):
    market = simulate_market(12, 3_600)
    sessions = market.sessions[:120]
    minutes = pd.to_timedelta(range(30), "min")
    stamps = pd.DatetimeIndex(
        [day + minute for day in Clock().opens(sessions) for minute in minutes]
    )
    prices = market.prices.drop(columns="date").assign(timestamp=stamps.repeat(12))
    features = market.features.assign(available_at=prices["timestamp"])
    results = write_report(tmp_path, prices, features, sessions[[2, -1]])
    assert results.equity["date"].iloc[0] == Clock().opens(sessions)[2]
    page = open_report(tmp_path).page
    first, last, *values = hover(page, "equity", 0.5)
    assert pd.Timestamp(last.removeprefix("to ")) - pd.Timestamp(first) == pd.Timedelta(minutes=1)
    equity = results.equity.query("strategy == 'buy-and-hold'").set_index("date")["value"]
    shown = equity[pd.Timestamp(last.removeprefix("to "), tz="America/New_York")] / 100_000 - 1
    assert f"buy-and-hold : {shown:.2%}" in values
    assert "Each point spans 2 bars" in page.inner_text("#section-equity")
    plotly_itself = 5e6
    assert (tmp_path / "report.html").stat().st_size < plotly_itself + 5e6
