from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from primolab import load_study
from primolab.study.ablations import ablate
from primolab.study.inputs import read_inputs
from qtcore.data.timing import Timing
from support.markets import write_study

FEED_BEGINS = 40


@pytest.fixture(scope="module")
def panel(tmp_path_factory):
    """Each score tells the row and the ticker that it belongs to."""
    panel = read_inputs(load_study(write_study(tmp_path_factory.mktemp("market")))).panel
    news = np.stack(np.indices(panel.listed.shape), axis=2).astype(np.float32)
    news[:FEED_BEGINS] = 0
    return replace(panel, news=news, news_names=["row", "ticker"])


def shuffled(panel, seed=0):
    return ablate(panel, "shuffled-news", seed, Timing(), {}).news


def test_shuffled_news_is_a_tickers_own_from_any_earlier_bar_of_the_feed(panel):
    news = shuffled(panel)
    assert not news[: FEED_BEGINS + 1].any()
    drawn, tickers = news[FEED_BEGINS + 1 :].transpose(2, 0, 1)
    rows = np.arange(FEED_BEGINS + 1, len(panel))[:, None]
    assert (tickers == [0, 1]).all()
    assert ((drawn >= FEED_BEGINS) & (drawn < rows)).all()
    assert ((drawn - FEED_BEGINS) / (rows - FEED_BEGINS)).mean() == pytest.approx(0.5, abs=0.05)
    assert (news != shuffled(panel, seed=1)).any()


@settings(max_examples=20, derandomize=True, deadline=None)
@given(known=st.integers(1, 250), seed=st.integers(0, 100))
def test_shuffled_news_is_the_same_whatever_comes_later(panel, known, seed):
    early = shuffled(panel.period(range(known)), seed)
    np.testing.assert_array_equal(early, shuffled(panel, seed)[:known])


def test_a_run_of_the_first_release_keeps_its_permutation_within_each_period(panel):
    parts = {"train": range(1, 200), "test": range(200, 300)}
    news = ablate(panel, "shuffled-news", 0, Timing(conventions="0.1.0"), parts).news
    for rows in parts.values():
        for ticker in range(2):
            before, after = panel.news[rows, ticker].tolist(), news[rows, ticker].tolist()
            assert before != after
            assert sorted(before) == sorted(after)
