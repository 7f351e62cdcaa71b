"""Several tries at one test period: which of them could be the best, and whether one is."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from qtcore.arrays import Floats
from qtcore.evaluation import metrics
from qtcore.evaluation.statistics import (
    LEVEL,
    MIN_BARS,
    Sharpes,
    deflated_sharpe,
    holm,
    resample_sharpes,
    sharpe_difference,
)


class Try(NamedTuple):
    """Returns are shaped (accounts, seeds, T), and `interest` (T,) is the risk-free return."""

    name: str
    returns: Floats
    benchmark: Floats
    interest: Floats
    candidates: int = 1  # the strategies that its own was picked from


@dataclass(frozen=True)
class Standing:
    """`runs` has the best first, and each of `pairs` has the better run first."""

    runs: pd.DataFrame
    pairs: pd.DataFrame

    @property
    def confidence_set(self) -> list[str]:
        return self.runs["run"][self.runs["in_confidence_set"]].tolist()

    @property
    def beats_the_rest(self) -> bool:
        """The confidence set knows nothing of seeds, so the paired tests must agree with it."""
        best = self.runs["run"].iloc[0]
        paired = self.pairs["p_value"][self.pairs["run"] == best]
        return self.confidence_set == [best] and bool((paired < LEVEL).all())

    @property
    def beats_its_benchmark(self) -> bool:
        best = self.runs.iloc[0]
        return bool(best["above_benchmark"] > 0 and best["benchmark_p_value"] < LEVEL)

    @property
    def winner(self) -> str | None:
        """A run that merely pays the least in costs beats the rest, but has won nothing."""
        return (
            self.runs["run"].iloc[0] if self.beats_the_rest and self.beats_its_benchmark else None
        )


def weigh_tries(tries: Sequence[Try], periods_per_year: float) -> Standing:
    sharpes = {one.name: _sharpes(one.returns - one.interest, periods_per_year) for one in tries}
    means = {name: float(own.observed.mean()) for name, own in sharpes.items()}
    tries = sorted(tries, key=lambda one: -means[one.name])
    rows = []
    for one in tries:
        benchmark = _sharpes(one.benchmark - one.interest, periods_per_year)
        above = sharpe_difference(sharpes[one.name], benchmark)
        deflated = [
            deflated_sharpe(excess, periods_per_year, list(means.values()))
            for excess in np.concatenate(one.returns - one.interest)
        ]
        rows.append(
            {
                "run": one.name,
                "cumulative_return": metrics.cumulative_return(one.returns).mean(),
                "sharpe": means[one.name],
                "volatility": metrics.volatility(one.returns, periods_per_year).mean(),
                "max_drawdown": metrics.max_drawdown(one.returns).mean(),
                "deflated_sharpe": np.mean(deflated),
                "above_benchmark": above.estimate,
                "benchmark_p_value": min(above.p_value * len(tries) * one.candidates, 1),
            }
        )
    p_values = _confidence_set_p_values(tries)
    runs = pd.DataFrame(rows).assign(set_p_value=p_values, in_confidence_set=p_values > LEVEL)
    return Standing(runs, _pairs({one.name: sharpes[one.name] for one in tries}))


def _sharpes(excess: Floats, periods_per_year: float) -> Sharpes:
    """Each seed's mean over accounts."""
    accounts = [resample_sharpes(seeds, periods_per_year) for seeds in excess]
    observed, resampled, bars = zip(*accounts, strict=True)
    return Sharpes(np.mean(observed, axis=0), np.mean(resampled, axis=0), bars[0])


def _pairs(sharpes: dict[str, Sharpes]) -> pd.DataFrame:
    rows = [
        (run, against, *sharpe_difference(sharpes[run], sharpes[against])[:4])
        for run, against in combinations(sharpes, 2)
    ]
    columns = ["run", "against", "sharpe_difference", "low", "high", "raw_p_value"]
    table = pd.DataFrame(rows, columns=columns)
    table.insert(len(columns) - 1, "p_value", holm(table["raw_p_value"]))
    return table


def _confidence_set_p_values(tries: Sequence[Try]) -> Floats:
    """The model confidence set of Hansen, Lunde and Nason (2011), by Sharpe ratio."""
    from arch.bootstrap import MCS  # it takes over a second to import

    # Equal losses would have a difference without variance, so they enter the test once.
    losses = np.column_stack([_loss(one.returns - one.interest) for one in tries])
    distinct, which = np.unique(losses.round(9), axis=1, return_inverse=True)
    if len(losses) < MIN_BARS or distinct.shape[1] < 2:
        return np.ones(len(tries))
    test = MCS(distinct, LEVEL, block_size=round(len(losses) ** (1 / 3)), seed=0)
    test.compute()
    return test.pvalues["Pvalue"].sort_index().to_numpy()[which.ravel()]


def _loss(excess: Floats) -> Floats:
    """A loss for each bar whose mean is the negative of the mean Sharpe ratio for one bar."""
    deviation = excess.std(axis=-1, keepdims=True)
    scaled = np.divide(excess, deviation, out=np.zeros_like(excess), where=deviation > metrics.FLAT)
    return -scaled.mean(axis=(0, 1))
