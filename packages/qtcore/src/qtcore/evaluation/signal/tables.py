"""Test many features at several horizons, and correct for having tried them all."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from qtcore.arrays import Floats
from qtcore.evaluation.signal.correlation import Score, Target, compare_scores, correlate
from qtcore.evaluation.signal.long_short import trade_long_short
from qtcore.evaluation.signal.ranks import by_bar, centred_ranks, rank_correlation
from qtcore.evaluation.signal.returns import Returns
from qtcore.evaluation.statistics import holm

REACTION = "reaction"
HORIZONS = (1, 5, 20)

# The scores (T, N) of each file and feature, from the first row of the returns, NaN without one.
Features = Mapping[tuple[str, str], Floats]


def signal_table(
    features: Features, returns: Returns, periods_per_year: float, *, ranks: bool = True
) -> pd.DataFrame:
    """One row for each feature and horizon, with the columns of `signal.csv`.

    Without `ranks`, which take most of the time, `rank_ic` is NaN.
    """
    targets, ranker = _targets(returns), _Ranker(returns)
    last_move = Target.of(returns.past[0])
    rows = []
    for (file, feature), raw in features.items():
        score = Score.of(raw, returns.in_universe)
        residual, echo = score.less(returns.past), correlate(score, last_move).value
        for horizon, target in targets.items():
            whole, left = correlate(score, target), correlate(residual, target)
            row: dict[str, Any] = {
                "feature": feature,
                "horizon": horizon,
                "ic": whole.value,
                "rank_ic": ranker.correlate(raw, score, horizon) if ranks else np.nan,
                "t_statistic": whole.t_statistic,
                "p_value": whole.p_value,
                "observations": whole.observations,
                "standard_error": whole.error,
                "uncorrected_p_value": whole.p_value,
                "detectable_ic": whole,
                "past_correlation": echo,
                "residual_ic": left.value,
                "residual_t_statistic": left.t_statistic,
                "residual_p_value": left.p_value,
            }
            if horizon != REACTION:
                rule = trade_long_short(score, returns, target.bars, whole.value)
                row |= rule._replace(turnover=rule.turnover * periods_per_year)._asdict()
            rows.append(row | {"file": file})
    table = pd.DataFrame(rows)
    tests = _families(table, "p_value").transform("count").clip(lower=1)
    table["detectable_ic"] = [
        estimate.detectable(count)
        for estimate, count in zip(table["detectable_ic"], tests, strict=True)
    ]
    table["file"] = table.pop("file")
    return _corrected(table, "p_value", "residual_p_value")


def paired_table(features: Features, returns: Returns) -> pd.DataFrame:
    """Compare each two files' features on the tickers and bars that both have scored."""
    targets, rows = _targets(returns), []
    for ours, theirs in _pairs(list(features)):
        shared = returns.in_universe & np.isfinite(features[ours] + features[theirs])
        scores = [Score.of(features[side], shared) for side in (ours, theirs)]
        for horizon, target in targets.items():
            first, second, gap = compare_scores(scores[0], scores[1], target)
            name = ours[1] if ours[1] == theirs[1] else f"{ours[1]} / {theirs[1]}"
            figures = (first, second, gap.value, gap.t_statistic, gap.p_value, gap.observations)
            rows.append((name, horizon, ours[0], theirs[0], *figures))
    names = ["feature", "horizon", "file", "against", "ic", "against_ic", "difference"]
    table = pd.DataFrame(rows, columns=[*names, "t_statistic", "p_value", "observations"])
    return _corrected(table, "p_value") if rows else table


def plain_returns(returns: Returns) -> dict[str, Floats]:
    """The return over each horizon, neither scaled nor less the mean."""
    return {REACTION: returns.reaction} | {str(bars): returns.forward(bars) for bars in HORIZONS}


def _targets(returns: Returns) -> dict[str, Target]:
    tradable = {str(bars): Target.of(returns.scaled, bars) for bars in HORIZONS}
    return {REACTION: Target.of(returns.scaled_reaction), **tradable}


def _pairs(keys: list[tuple[str, str]]) -> Iterator[tuple[tuple[str, str], tuple[str, str]]]:
    """Features of one name in two files, or the only features of two files."""
    files = [file for file, _ in keys]
    for ours, theirs in combinations(keys, 2):
        alone = files.count(ours[0]) == files.count(theirs[0]) == 1
        if ours[1] == theirs[1] or alone:
            yield ours, theirs


def _families(table: pd.DataFrame, column: str) -> Any:
    """Each horizon asks a question of its own, of all the features."""
    return table[column].groupby(table["horizon"])


def _corrected(table: pd.DataFrame, *columns: str) -> pd.DataFrame:
    for column in columns:
        table[column] = _families(table.dropna(subset=column), column).transform(holm)
    return table


class _Ranker:
    """Rank correlations. A file's features share their rows, so the returns' ranks are kept."""

    def __init__(self, returns: Returns) -> None:
        self.returns = returns
        self.kept: dict[str, tuple[Any, Floats, Floats]] = {}

    def correlate(self, raw: Floats, score: Score, horizon: str) -> float:
        within_bars = by_bar(score.observed)
        observed, plain, ranked = self.kept.get(horizon, (None, raw, raw))
        if not np.array_equal(observed, score.observed):
            plain = plain_returns(self.returns)[horizon]
            if not within_bars:
                plain = self.returns.less_mean(plain)
            ranked = centred_ranks(plain, score.observed & np.isfinite(plain), within_bars)
            self.kept[horizon] = (score.observed, plain, ranked)
        own = centred_ranks(raw, score.observed & np.isfinite(plain), within_bars)
        return rank_correlation(own, ranked, within_bars)
