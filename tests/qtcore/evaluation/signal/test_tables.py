import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.multitest import multipletests

from qtcore.data.bars import Candles
from qtcore.evaluation.signal.correlation import Score, Target, correlate
from qtcore.evaluation.signal.degeneracy import describe_degenerate
from qtcore.evaluation.signal.long_short import trade_long_short
from qtcore.evaluation.signal.profiles import decay, mean_paths
from qtcore.evaluation.signal.ranks import group_means, group_scores
from qtcore.evaluation.signal.returns import Returns
from qtcore.evaluation.signal.tables import signal_table
from support.signals import known_past, market


def table_of(returns, **features):
    table = signal_table({("file", name): x for name, x in features.items()}, returns, 252)
    return table.set_index(["feature", "horizon"])


def long_form(returns, feature, bars):
    opens = pd.DataFrame(returns.candles.open)
    columns = {"x": pd.DataFrame(feature), "y": opens.shift(-bars) / opens - 1}
    return pd.DataFrame({name: grid.stack() for name, grid in columns.items()}).dropna()


@pytest.mark.parametrize("tickers", [2, 12])
def test_rank_correlations_agree_with_pandas(tickers):
    returns, feature = market(0, days=80, tickers=tickers, ic=0.2)
    feature = np.where(np.random.default_rng(0).random(feature.shape) < 0.8, feature, np.nan).round(
        1
    )
    rows = long_form(returns, feature, 5)
    expected = rows.corr("spearman").loc["x", "y"]
    if tickers > 2:
        expected = rows.groupby(level=0).apply(lambda day: day.corr("spearman").iloc[0, 1]).mean()
    assert table_of(returns, x=feature).loc[("x", "5"), "rank_ic"] == pytest.approx(expected)


@pytest.mark.parametrize("tickers", [11, 23])
def test_returns_by_quantile_agree_with_pandas(tickers):
    returns, feature = market(1, days=60, tickers=tickers)
    rows = long_form(returns, feature, 5)
    rows["fifth"] = rows.groupby(level=0)["x"].transform(lambda x: pd.qcut(x, 5, labels=False))
    rows["y"] -= rows.groupby(level=0)["y"].transform("mean")
    expected = rows.groupby([rows.index.get_level_values(0), "fifth"])["y"].mean().unstack().mean()
    groups = group_scores(feature, returns.in_universe)
    means, _ = group_means(groups, returns.less_mean(returns.forward(5)))
    np.testing.assert_allclose(means, expected)


def test_few_values_and_one_common_value_keep_groups_of_their_own():
    def groups(*values):
        found = group_scores(np.array([values], float), np.ones((1, len(values)), bool))
        return found.names, found.of[0].tolist()

    assert groups(1, -1, 0, 1) == (["-1", "0", "1"], [2, 0, 1, 2])
    assert groups(-2, -1, 0, 0, 0, 1, 2, 3, 4, 5) == (
        ["-2", "-1", "0", "1 to 3", "4 to 5"],
        [0, 1, 2, 2, 2, 3, 3, 3, 4, 4],
    )


def test_p_values_are_corrected_for_the_features_at_each_horizon():
    returns, feature = market(2, days=200, tickers=20, ic=0.05)
    noise = np.random.default_rng(0).standard_normal((2, *feature.shape))
    table = table_of(returns, a=feature, b=noise[0], c=noise[1], constant=0 * feature)
    for _, rows in table.drop("constant").groupby("horizon"):
        expected = multipletests(rows["uncorrected_p_value"], method="holm")[1]
        np.testing.assert_allclose(rows["p_value"], expected)
    assert table.loc["constant", "p_value"].isna().all()


def test_an_echo_of_the_last_move_is_told_from_news():
    random = np.random.default_rng(0)
    news, moves = random.standard_normal((2, 400, 30))
    moves += 0.1 * news
    for day in range(1, 400):
        moves[day] -= 0.2 * moves[day - 1]
    close = np.cumprod(1 + 0.01 * moves, axis=0)
    candles = Candles(close / (1 + 0.01 * moves), close, close, close, close)
    returns = Returns(candles, "next-open", np.ones(close.shape, bool))
    echo = known_past(returns, 1) + 0.01 * random.standard_normal(close.shape)
    table = table_of(returns, echo=echo, news=news).xs("1", level="horizon")
    assert (table["p_value"] < 1e-6).all()
    assert (table["residual_p_value"] < 0.05).to_dict() == {"echo": False, "news": True}
    assert table.loc["echo", "past_correlation"] > 0.6


def test_the_long_short_rule_by_hand():
    opens = np.ones((3, 5))
    opens[1:, 0], opens[2:, 1] = 1.01, 1.02
    returns = Returns(Candles(*[opens] * 5), "next-open", np.ones((3, 5), bool))
    scores = np.array([[1.0, -1, 0, 0, 0], [-1, 1, 0, 0, 0], [0, 0, 0, 0, 0]])
    rule = trade_long_short(Score(scores, returns.in_universe), returns, bars=1, direction=1)
    # It trades 2, 4 and 2, holds 2, 2 and 0, and earns 0.01 and 0.02.
    assert rule == pytest.approx((8 / 4, 300 / 8, np.hypot(100, 200) / 8))


def test_the_path_and_the_decay_show_in_which_bar_the_return_comes():
    returns, _ = market(3, days=300, tickers=40)
    feature = np.sign(np.roll(returns.excess, -2, axis=0))
    paths = mean_paths(group_scores(feature, returns.in_universe), returns)
    assert paths.loc[0].tolist() == [0, 0]
    assert (paths["1"].diff().idxmax(), paths["-1"].diff().idxmin()) == (3, 3)
    score, target = Score.of(feature, returns.in_universe), Target.of(returns.scaled)
    fading = decay(score, target)["ic"]
    assert (fading.idxmax(), fading[1]) == (3, pytest.approx(correlate(score, target).value))


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ([1] * 110, "sentiment is always 1"),
        ([1] * 109 + [0], "sentiment is nearly always 1"),
        (0.4 + np.linspace(0, 0.01, 110), "sentiment is always about 0.4"),
        ([1] * 100 + [0] * 10, None),
        ([0] * 5000 + [1] * 40, None),
        ([1] * 5, None),
    ],
)
def test_degenerate_scores_are_named(values, said):
    news = pd.DataFrame({"sentiment": values, "articles": 1})
    quiet_days = pd.DataFrame({"sentiment": [0] * 50, "articles": 0})
    found = describe_degenerate(pd.concat([news, quiet_days]))
    assert said in found if said else found is None
