from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from primorl.edges.inputs import Input, Reader
from support.exam import exam

READER = Reader(exam("wide").training)
COLUMNS = {column.name: column for column in READER.fit_columns()}


def read(name, half_life=0, scope="own"):
    one = Input(columns=(COLUMNS[name],), mean=0, half_life=half_life, scope=scope)
    return READER.read([one])[READER.panel.first :, :, 0]


def test_memory_is_the_exponential_average_of_the_scores_with_none_on_days_without_news():
    panel, column = READER.panel, COLUMNS["sentiment"]
    scores = (
        panel.news[:, :, panel.news_names.index("sentiment")] - column.mean
    ) / column.deviation
    scores = np.vstack([0 * scores[:1], scores * panel.news.any(axis=2)])
    expected = pd.DataFrame(scores).ewm(halflife=5, adjust=False).mean().to_numpy()
    np.testing.assert_allclose(read("sentiment", 5), expected[panel.first + 1 :], atol=1e-5)


def test_the_amount_of_news_is_an_input():
    assert COLUMNS["amount of news"].mean == pytest.approx(0.25, abs=0.02)


def test_a_standing_leaves_out_what_the_tickers_have_in_common():
    own, relative, market = (read("rsi_14", 0, scope) for scope in ("own", "relative", "market"))
    volatility = READER.risk.volatility[READER.panel.first :]
    np.testing.assert_allclose(relative + market, own, atol=1e-5)
    assert np.ptp(market * volatility, axis=1).max() < 1e-6
    assert relative.mean(axis=1).std() < 0.3 * own.mean(axis=1).std()


def test_scores_that_agree_get_a_tone_which_is_closer_to_their_cause_than_any_of_them():
    assert "tone of the news" not in COLUMNS
    random, panel = np.random.default_rng(0), READER.panel
    cause = random.normal(size=panel.listed.shape)
    news = (cause[..., None] + random.normal(size=panel.news.shape)) * [1, 2, 3, -1, 1, 5, 1]
    reader = Reader(replace(panel, news=news.astype(np.float32)))
    tone = reader.product([reader.fit_columns()[-1]]).values[panel.first :]
    correlation = np.corrcoef(tone.ravel(), cause[panel.first :].ravel())[0, 1]
    assert correlation == pytest.approx((7 / 8) ** 0.5, abs=0.01)
