import numpy as np
import pandas as pd

from primogpt import ModelCard
from primolab import grade_signal, run_demo, simulate_news
from primolab.demo.headlines import EARLY, LATER
from primolab.demo.market import last_early_day


def test_the_later_wordings_appear_only_after_the_labels():
    news, market = simulate_news(20, 500)
    is_early = news["published_at"].dt.date <= last_early_day(market).date()
    later = [headline for pool in LATER.values() for headline in pool]
    assert not news.loc[is_early, "headline"].isin(later).any()
    assert set(later) <= set(news["headline"])
    tones = {line: tone for tone in EARLY for line in EARLY[tone] + LATER[tone]}
    np.testing.assert_array_equal(news["headline"].map(tones), market.features["sentiment"])


def test_the_reaction_is_strong_and_the_edge_is_weak():
    _, market = simulate_news(seed=1)
    tones = market.features[["ticker", "available_at", "sentiment"]]
    signal = grade_signal(tones, market.prices, universe=market.universe).signal
    correlations = signal.set_index(signal["horizon"].astype(str))["ic"]
    assert 0.35 < correlations["reaction"] < 0.45
    assert 0.015 < correlations["1"] < 0.045


def test_a_folder_in_use_is_left_alone(primo, tmp_path):
    (tmp_path / "prices.csv").write_text("mine")
    assert primo("demo", "--out", tmp_path).status == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_demo_finds_the_signal_in_the_headlines(tmp_path):
    demo = run_demo(tmp_path, seed=13)
    assert demo.tone_correlation > 0.8
    assert demo.grade.answers[0].startswith("Is there a signal? Yes")
    assert demo.sharpe("ppo") >= demo.sharpe("oracle") / 2 > demo.sharpe("ppo/shuffled-news")
    assert demo.results.findings == []
    first_score = pd.Timestamp(pd.read_csv(tmp_path / "features.csv")["available_at"].min())
    assert ModelCard.read(tmp_path / "reader").trained_through < first_score.date()
    for folder in ("run", "grade"):
        assert "headlines are simulated" in (tmp_path / folder / "report.html").read_text()
